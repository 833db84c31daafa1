//! Changing a tool policy, presets and `explain`.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, no_content, off_runtime, ok},
    rules, warnings,
};
use crate::state::{Error, Policies, RuleKind};
use toolgate_api::{Explanation, Policy, PolicyPatch, Preset, PresetApplied, Question};
use toolgate_policy::{check_policy, presets};

pub async fn update(caller: OrgWriter, Name(name): Name, Body(patch): Body<PolicyPatch>) -> Result {
    let updated = caller.change(Policies::SET, move |org| {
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
            when: patch.when.map_or(old.when, Option::unwrap_or_default),
            marks: patch.marks.unwrap_or(old.marks),
        };
        check_policy(&policy)?;
        org.policies.put_row(&name, policy)
    });
    ok(rules::saved(&caller, updated.await?.0).await?)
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
        let (name, org, snapshot) = (&caller.name, &mut caller.org.clone(), &caller.snapshot);
        if let Some(draft) = &question.draft {
            let stored = org.records.policies.get(&draft.name).map(|row| &row.value);
            std::sync::Arc::make_mut(&mut org.rulebook).change_policy(stored, Some(draft))?;
        }
        let asked = org.rulebook.asked(&question)?;
        let unknown_agent = warnings::unknown_agent(&org.records, &asked.agent);
        let warnings = unknown_agent.into_iter().chain(org.rulebook.warnings_about_question(&question)).collect();
        ok(Explanation { warnings, ..caller.daemon.gate.explain(snapshot, name, org, asked) })
    })
    .await
}

pub async fn unmapped_tools(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.daemon.gate.unmapped_tools(&caller.name, &caller.org))).await
}
