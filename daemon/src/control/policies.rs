//! Tool policies, presets and `explain`.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, created, no_content, off_runtime, ok},
};
use crate::state::Error;
use toolgate_api::{ANONYMOUS_AGENT, Explanation, Policy, PolicyPatch, Preset, PresetApplied, Question};
use toolgate_policy::{check_policy, presets};

pub async fn list(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.org.records.policies.values().collect::<Vec<_>>())).await
}

pub async fn show(caller: OrgReader, Name(name): Name) -> Result {
    ok(caller.org.records.policies.find(&name)?)
}

pub async fn add(caller: OrgWriter, Body(policy): Body<Policy>) -> Result {
    check_policy(&policy)?;
    created(caller.change("policy.add", move |org| org.policies.add_row(&policy.name.clone(), policy)).await?.0)
}

pub async fn update(caller: OrgWriter, Name(name): Name, Body(patch): Body<PolicyPatch>) -> Result {
    let updated = caller.change("policy.set", move |org| {
        let old = org.policies.find(&name)?.value.clone();
        let policy = Policy {
            name: old.name,
            subject: patch.subject.unwrap_or(old.subject),
            tool: patch.tool.unwrap_or(old.tool),
            action: patch.action.unwrap_or(old.action),
            priority: patch.priority.unwrap_or(old.priority),
            enabled: patch.enabled.unwrap_or(old.enabled),
            limit: patch.limit.unwrap_or(old.limit),
            class: patch.class.unwrap_or(old.class),
        };
        check_policy(&policy)?;
        org.policies.put_row(&name, policy)
    });
    ok(updated.await?.0)
}

pub async fn remove(caller: OrgWriter, Name(name): Name) -> Result {
    caller.change("policy.remove", move |org| org.policies.remove(&name)).await?;
    no_content()
}

pub async fn list_presets(_: OrgReader) -> Result {
    ok(presets())
}

pub async fn apply_preset(caller: OrgWriter, Name(name): Name) -> Result {
    let preset = preset_named(&name)?;
    let applied = caller.change("preset.apply", move |org| {
        let mut applied = PresetApplied { preset: name, created: 0, skipped_existing: 0 };
        for policy in preset.policies {
            if org.policies.get(&policy.name).is_some() {
                applied.skipped_existing += 1;
            } else {
                org.policies.add_row(&policy.name.clone(), policy)?;
                applied.created += 1;
            }
        }
        Ok(applied)
    });
    ok(applied.await?.0)
}

/// Its policies are known by their names, so edited ones go too.
pub async fn remove_preset(caller: OrgWriter, Name(name): Name) -> Result {
    let preset = preset_named(&name)?;
    let removed = caller.change("preset.remove", move |org| {
        let removed = preset.policies.iter().filter(|policy| org.policies.remove(&policy.name).is_ok()).count();
        let absent = || Error::NotFound(format!("this org has no policy of the preset {name:?}"));
        if removed > 0 { Ok(()) } else { Err(absent()) }
    });
    removed.await?;
    no_content()
}

fn preset_named(name: &str) -> Result<Preset> {
    presets().into_iter().find(|preset| preset.name == name).ok_or_else(|| {
        let known = presets().into_iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ");
        Error::NotFound(format!("there is no preset named {name:?}. The presets are {known}"))
    })
}

pub async fn explain(caller: OrgReader, Body(question): Body<Question>) -> Result {
    off_runtime(move || {
        let org = &caller.org;
        let callee = org.rulebook.callee_of(&question)?;
        let hints = caller.daemon.gate.hints(org, &caller.name, &callee);
        let agent = question.agent.as_deref().unwrap_or(ANONYMOUS_AGENT);
        ok(Explanation { mode: org.mode, ..org.rulebook.explain(agent, &callee, hints) })
    })
    .await
}
