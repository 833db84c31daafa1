//! Names what a workspace already holds that runs with no call to judge.

use super::git;
use crate::terminal::output;
use serde_json::Value;
use std::{fs, os::unix::fs::PermissionsExt, path::Path};
use toolgate_policy::places::PROJECT_SETTINGS;

const MAX_NAMED: usize = 20;
const MAX_BYTES: u64 = 1 << 20;

pub fn name_those_in(workspace: &Path) {
    let shown = |path: &Path| path.strip_prefix(workspace).unwrap_or(path).display().to_string();
    let files_in = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_hook = |file: &Path| {
        file.extension().is_none()
            && file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let mut found: Vec<_> = git::settings(workspace)
        .iter()
        .flat_map(|it| files_in(it))
        .filter(|it| is_hook(it))
        .map(|it| shown(&it))
        .collect();
    for path in PROJECT_SETTINGS.iter().map(|path| workspace.join(path)) {
        if path.ends_with("plugin") || path.ends_with("plugins") {
            found.extend(files_in(&path).map(|plugin| shown(&plugin)));
        }
        let file =
            if path.ends_with(".codex") { vec![path.join("config.toml"), path.join("hooks.json")] } else { vec![path] };
        for file in file.iter().filter(|it| it.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES)) {
            let text = fs::read_to_string(file).unwrap_or_default();
            let mut commands = Vec::new();
            match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
                Ok(json) => commands_in(&json, &mut commands),
                Err(_) => commands.extend(
                    text.lines()
                        .map(str::trim)
                        .filter(|it| it.trim_start_matches('"').starts_with("command"))
                        .map(Into::into),
                ),
            }
            found.extend(commands.iter().map(|command| format!("{}: {command:.120}", shown(file))));
        }
    }
    if !found.is_empty() {
        output::note("note: the workspace has hooks or MCP commands. They run confined, but with no call to judge:");
        found.iter().take(MAX_NAMED).for_each(|line| output::note(output::safe(&format!("  {line}"))));
        (found.len() > MAX_NAMED).then(|| output::note(format!("  and {} more", found.len() - MAX_NAMED)));
    }
}

fn commands_in(json: &Value, found: &mut Vec<String>) {
    let words = |key: &str| json[key].as_array().into_iter().flatten().chain([&json[key]]).filter_map(Value::as_str);
    if words("command").next().is_some() {
        found.push(words("command").chain(words("args")).collect::<Vec<_>>().join(" "));
    }
    let members = json.as_object().into_iter().flat_map(|members| members.values());
    members.chain(json.as_array().into_iter().flatten()).for_each(|inner| commands_in(inner, found));
}
