//! `untrusted-input`: what a run has read on the web may have given it orders, so it asks before anything goes out.

use super::{NETWORK_WRITES, preset};
use toolgate_api::{Action, Conditions, Policy, Preset};

const NAME: &str = "untrusted-input";
const LABEL: &str = "web";

/// A vendor's own search is left out: agents declare it in every request, whether or not the model uses it.
const READING_TOOLS: &str = "local:fetch yabanin:web_fetch yabanin:http_* fetch* browse* puppeteer_* playwright_* \
    open_url download_* search_web brave_* tavily* get_issue* issue_read get_pull_request* pull_request_read";
const READING_COMMANDS: [&str; 9] =
    ["curl", "wget", "lynx", "w3m", "http", "https", "gh issue view", "gh pr view", "gh api"];

const SENDING_TOOLS: &str = "a2a:* push_* create_issue create_pull_request create_or_update_file add_issue_comment \
    issue_write merge_pull_request";
const SENDING_COMMANDS: [&str; 38] = [
    "git push",
    "git send-email",
    "gh pr create",
    "gh pr comment",
    "gh pr review",
    "gh pr merge",
    "gh pr edit",
    "gh issue create",
    "gh issue comment",
    "gh issue edit",
    "gh gist create",
    "gh release create",
    "gh release upload",
    "gh api --method",
    "gh api -X",
    "gh api -f",
    "gh api -F",
    "npm publish",
    "cargo publish",
    "twine upload",
    "docker push",
    "curl -d",
    "curl --data",
    "curl --data-binary",
    "curl --data-raw",
    "curl --data-urlencode",
    "curl --json",
    "curl -F",
    "curl --form",
    "curl -T",
    "curl --upload-file",
    "wget --post-data",
    "wget --post-file",
    "scp",
    "sftp",
    "nc",
    "sendmail",
    "mail",
];

pub fn untrusted_input() -> Preset {
    let description = "Once a run has read the web, ask before it pushes, posts or sends";
    // A browser's tools mostly read, and each of them marks.
    let writes = NETWORK_WRITES.replace("browser_*", "");
    let groups = [(Action::Watch, READING_TOOLS), (Action::Ask, &writes), (Action::Ask, SENDING_TOOLS)];
    let mut preset = preset(NAME, description, &groups);
    for (name, action, commands) in
        [("reads", Action::Watch, &READING_COMMANDS[..]), ("sends", Action::Ask, &SENDING_COMMANDS)]
    {
        let when = Conditions { command: commands.iter().map(|&it| it.into()).collect(), ..Conditions::default() };
        preset.policies.push(Policy { when, ..Policy::new(format!("{NAME}.shell-{name}"), action, "local:shell") });
    }
    for policy in &mut preset.policies {
        let labels = if policy.action == Action::Watch { &mut policy.marks } else { &mut policy.when.after };
        labels.push(LABEL.into());
    }
    preset
}
