//! Templates for policies, over the names that common agents and servers use. None is exhaustive.

mod coding;
pub mod places;
mod untrusted;

use toolgate_api::{Action, Conditions, Policy, Preset};

const NETWORK: &str = "local:fetch yabanin:web_fetch yabanin:http_* yabanin:dns_lookup \
    web_* WebFetch WebSearch webfetch websearch google_web_search google_search google_maps search_web \
    browse* puppeteer_* playwright_* fetch* http_* dns_lookup open_url download_* curl wget remote_mcp";

const NETWORK_READS: &str = "yabanin:web_fetch yabanin:http_get yabanin:http_head yabanin:dns_lookup \
    web_fetch web_search WebFetch WebSearch webfetch websearch google_web_search fetch http_get http_head \
    browser_navigate browser_navigate_back browser_snapshot browser_take_screenshot browser_wait_for";

const NETWORK_WRITES: &str = "yabanin:http_post yabanin:http_put yabanin:http_patch yabanin:http_delete \
    http_post http_put http_patch http_delete post_* put_* send_* upload_* publish_* submit_* browser_*";

const SHELLS: &str = "local:shell Bash PowerShell bash shell shell_command local_shell exec_command unified_exec \
    write_stdin run_shell_command run_terminal_cmd run_in_terminal run_command execute_command execute_bash terminal";

pub fn presets() -> Vec<Preset> {
    use Action::{Allow, Deny};
    vec![
        preset(
            "network-off",
            "Deny tools that look like they reach the network, built-in and vendor-run ones too",
            &[(Deny, NETWORK)],
        ),
        preset(
            "network-readonly",
            "Allow network tools that read, and deny those that look like they write",
            &[(Allow, NETWORK_READS), (Deny, NETWORK_WRITES)],
        ),
        preset(
            "internal-only",
            "Deny every tool except the built-in web_fetch",
            &[(Deny, "*"), (Allow, "yabanin:web_fetch")],
        ),
        no_shell(),
        coding::coding(),
        untrusted::untrusted_input(),
    ]
}

fn no_shell() -> Preset {
    let mut preset = preset("no-shell", "Deny the shell tools of the common agents", &[(Action::Deny, SHELLS)]);
    // Codex's `exec` is a script, which also edits files. Any other `exec` that is given a command is a shell.
    preset.policies.extend([("no-shell.exec", "command"), ("no-shell.exec-cmd", "cmd")].map(|(name, field)| {
        let when = Conditions { arguments: vec![format!("{field} matches .")], ..Conditions::default() };
        Policy { when, ..Policy::new(name, Action::Deny, "exec") }
    }));
    preset
}

/// A row's name is how applying a preset again knows it, so the names must stay as they are.
fn preset(name: &str, description: &str, groups: &[(Action, &str)]) -> Preset {
    let row = |action, tool: &str| {
        Policy::new(format!("{name}.{}", tool.replace(':', ".").replace('*', "all")), action, tool)
    };
    let rows = groups.iter().flat_map(|&(action, tools)| tools.split_whitespace().map(move |tool| row(action, tool)));
    Preset { name: name.into(), description: description.into(), policies: rows.collect() }
}
