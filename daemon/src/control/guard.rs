//! The call guard, which is one for the whole deployment.

use super::{
    access::{AnyAdmin, GlobalWriter},
    extract::Body,
    reply::{Result, off_runtime, ok},
};
use crate::state::Error;
use aws_lc_rs::digest;
use axum::{Json, response::IntoResponse};
use http::{
    HeaderMap,
    header::{ETAG, IF_MATCH},
};
use serde_json::json;
use std::sync::Arc;
use toolgate_api::{GuardConfig, GuardTest, GuardTestResult, Surface};
use toolgate_policy::{Guard, inherit_surfaces};

pub async fn show(caller: AnyAdmin) -> Result {
    tagged(&caller.snapshot.records.guard)
}

pub async fn save(caller: GlobalWriter, headers: HeaderMap, Body(mut config): Body<GuardConfig>) -> Result {
    let saved = caller.change("guard.save", move |records| {
        if !is_expected(&headers, &version(&records.guard)) {
            let text = "someone else saved the guard after you loaded it. Load it again and repeat your edit";
            return Err(Error::Conflict(text.into()));
        }
        inherit_surfaces(&mut config, &records.guard);
        records.guard = Arc::new(config);
        Ok(records.guard.clone())
    });
    tagged(&*saved.await?)
}

/// Runs nothing, and changes and records nothing.
pub async fn test(caller: AnyAdmin, Body(test): Body<GuardTest>) -> Result {
    off_runtime(move || {
        let guard = match test.config {
            Some(mut draft) => {
                // A draft is tested as it would be saved.
                inherit_surfaces(&mut draft, &caller.snapshot.records.guard);
                Arc::new(Guard::compile(&draft)?)
            }
            None => caller.snapshot.guard.clone(),
        };
        let arguments = if test.arguments.is_null() { json!({}) } else { test.arguments };
        let surface = test.surface.unwrap_or(Surface::Mcp);
        let seen_as = name_for_guard(&test.tool_name, surface, &arguments).filter(|it| *it != test.tool_name);
        let found =
            guard.check(surface, seen_as.as_ref().unwrap_or(&test.tool_name), || &arguments, &arguments.to_string());
        ok(GuardTestResult { blocked: found.is_some(), found, seen_as, warnings: guard.warnings() })
    })
    .await
}

/// The first of the names that rules see, as in the gate. A record shows another.
fn name_for_guard(typed: &str, surface: Surface, arguments: &serde_json::Value) -> Option<String> {
    let server = (surface == Surface::Builtin && !typed.contains(':')).then(|| toolgate_api::BUILTIN_SERVER.into());
    let (rules, arguments) = (toolgate_policy::Rulebook::default(), Some(arguments.clone()));
    let asked =
        rules.asked(&toolgate_api::Question { tool: typed.into(), server, arguments, ..Default::default() }).ok()?;
    rules.rule_on("", &asked.callee, Default::default()).names.into_iter().next().filter(|_| surface != Surface::Model)
}

fn tagged(config: &GuardConfig) -> Result {
    Ok(([(ETAG, format!("\"{}\"", version(config)))], Json(config)).into_response())
}

/// Of the content, so that it outlasts restarts and changes to anything else.
fn version(config: &GuardConfig) -> String {
    hex::encode(digest::digest(&digest::SHA256, json!(config).to_string().as_bytes()))
}

/// A shell strips a tag's quotes, so they are optional.
fn is_expected(headers: &HeaderMap, version: &str) -> bool {
    let mut tags = headers.get_all(IF_MATCH).iter().flat_map(|line| line.to_str().unwrap_or_default().split(','));
    !headers.contains_key(IF_MATCH) || tags.any(|tag| ["*", version].contains(&tag.trim().trim_matches('"')))
}
