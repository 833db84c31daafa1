//! The preset `coding`. Ordinary work must not notice it: `tests/decide/coding` has the calls that show so.

use super::places;
use toolgate_api::{Action, Conditions, LocalKind, Policy, Preset};

const FORCED_PUSHES: &[&str] =
    &["git push --force", "git push -f", "git push --force-with-lease", "git push --mirror", "git push +*"];

/// `git config` is the other way to write what [`places::GIT_SETTINGS`] protects.
const GIT_HOOKS: &[&str] =
    &["git config core.{hooksPath,hookspath,fsmonitor} *", "git config set core.{hooksPath,hookspath,fsmonitor}"];

const PUBLISHING: &[&str] = &[
    "npm publish",
    "npm unpublish",
    "pnpm publish",
    "yarn publish",
    "yarn npm publish",
    "bun publish",
    "deno publish",
    "cargo publish",
    "cargo +* publish",
    "cargo yank",
    "twine upload",
    "uv publish",
    "poetry publish",
    "pdm publish",
    "hatch publish",
    "flit publish",
    "gem push",
    "mix hex.publish",
    "dart pub publish",
    "dotnet nuget push",
    "mvn {deploy,deploy:deploy}",
    "mvnw {deploy,deploy:deploy}",
    "gradle publish",
    "gradlew publish",
    "docker push",
    "docker image push",
    "docker buildx build --push",
    "podman push",
    "helm push",
    "gh release create",
    "gh release upload",
];

pub fn coding() -> Preset {
    use Action::{Ask, Deny};
    let keys = globs("~/", &[places::KEY_STORES, places::AGENT_LOGINS]);
    let settings = [
        globs("~/", &[places::PROFILES, places::AGENT_SETTINGS]),
        // Another login's key, or a proxy command, is code too.
        globs("~/", &[&[".ssh"]]),
        globs("**/", &[places::GIT_SETTINGS]),
        globs("$WORKSPACE/**/", &[places::PROJECT_SETTINGS]),
    ];
    let outside = [
        vec!["/**".into(), "!$WORKSPACE/**".into()],
        // To bash, `/dev/tcp/HOST/PORT` is a connection, which is the host rules' business.
        globs("!", &[places::TEMPORARY, &["/dev/tcp"]]),
        globs("!~/", &[places::CACHES, places::AGENT_NOTES]),
    ];
    let policies = vec![
        on_paths("keys", LocalKind::Read, keys),
        on_paths("outside", LocalKind::Write, outside.concat()),
        on_paths("settings", LocalKind::Write, settings.concat()),
        on_commands("git-settings", Deny, GIT_HOOKS),
        on_commands("force-push", Deny, FORCED_PUSHES),
        on_commands("run-download", Deny, &["curl | *", "wget | *"]),
        on_commands("sudo", Deny, &["sudo", "sudo-rs", "su", "doas", "pkexec", "run0"]),
        on_commands("push", Ask, &["git push"]),
        on_commands("publish", Ask, PUBLISHING),
    ];
    let description = "Keep a coding agent from keys, settings, files outside its workspace, sudo, forced pushes and \
        running downloads, and ask before it pushes or publishes";
    Preset { name: "coding".into(), description: description.into(), policies }
}

fn globs(start: &str, lists: &[&[&str]]) -> Vec<String> {
    lists.concat().iter().map(|path| format!("{start}{path}/**")).collect()
}

fn on_paths(name: &str, kind: LocalKind, path: Vec<String>) -> Policy {
    let when = Conditions { path, ..Conditions::default() };
    Policy { when, ..Policy::new(format!("coding.{name}"), Action::Deny, kind.name()) }
}

fn on_commands(name: &str, action: Action, commands: &[&str]) -> Policy {
    let when = Conditions { command: commands.iter().map(ToString::to_string).collect(), ..Conditions::default() };
    Policy { when, ..Policy::new(format!("coding.{name}"), action, LocalKind::Shell.name()) }
}
