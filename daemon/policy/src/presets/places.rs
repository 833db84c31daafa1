//! The files that a coding agent should leave alone, and those that it needs. Each entry is a file, or a folder with all
//! that is in it. None is a glob, so that a mount can stand for one as well as a rule.

/// Under the home: keys, tokens and passwords.
pub const KEY_STORES: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".netrc",
    ".password-store",
    ".local/share/keyrings",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/glab-cli",
    ".aws",
    ".azure",
    ".config/gcloud",
    ".kube",
    ".docker/config.json",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".npmrc",
    ".pypirc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".pgpass",
    ".my.cnf",
    ".mozilla",
    ".config/mozilla",
    ".config/google-chrome",
    ".config/chromium",
    ".config/microsoft-edge",
    ".config/BraveSoftware",
];

/// Under the home: the agents' own logins. An agent's program must read its own, but none of its tools has to.
pub const AGENT_LOGINS: &[&str] =
    &[".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".local/share/opencode/auth.json"];

/// Under the home: what a later shell, login or `git` runs.
pub const PROFILES: &[&str] = &[
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".zshenv",
    ".zprofile",
    ".zshrc",
    ".zlogin",
    ".config/fish",
    ".config/autostart",
    ".config/environment.d",
    ".config/systemd",
    ".gitconfig",
    ".config/git",
];

/// Under the home: what makes an agent run commands.
pub const AGENT_SETTINGS: &[&str] = &[
    ".claude.json",
    ".claude/settings.json",
    ".claude/shell-snapshots",
    ".claude/skills",
    ".claude/plugins",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".config/opencode",
];

/// Under the home: where an agent's tools keep plans and memory.
pub const AGENT_NOTES: &[&str] = &[
    ".claude/projects",
    ".claude/plans",
    ".codex/memories",
    ".gemini/tmp",
    ".gemini/GEMINI.md",
    ".local/share/opencode/plans",
];

/// Under the home.
pub const CACHES: &[&str] = &[".cache"];

/// Under the home: where package managers download to. Each has settings or programs too, so only a mount opens them.
pub const PACKAGE_CACHES: &[&str] =
    &[".npm", ".cargo", ".rustup", ".bun", ".yarn", ".local/share/pnpm", ".local/share/uv", "go/pkg", ".m2", ".gradle"];

/// Of the whole host, for a command that runs as root.
pub const HOST_KEYS: &[&str] = &["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssl/private", "/etc/credstore"];

/// Where an agent keeps its state. The paths are under the home, and a folder's ends in `/`.
pub struct AgentState {
    pub program: &'static str,
    /// It must be able to write these.
    pub writes: &'static [&'static str],
    /// Among those: its transcripts, memory and login.
    pub lasts: &'static [&'static str],
    /// Among those again: programs and repositories.
    pub code: &'static [&'static str],
}

pub const AGENT_STATES: &[AgentState] = &[
    AgentState {
        program: "claude",
        writes: &[".claude/", ".claude.json"],
        lasts: &[
            ".claude/projects/",
            ".claude/plans/",
            ".claude/file-history/",
            ".claude/history.jsonl",
            ".claude/.credentials.json",
        ],
        code: &[],
    },
    AgentState {
        program: "codex",
        writes: &[".codex/"],
        lasts: &[".codex/sessions/", ".codex/memories/", ".codex/history.jsonl", ".codex/auth.json"],
        code: &[".codex/memories/.git/"],
    },
    AgentState {
        program: "gemini",
        writes: &[".gemini/"],
        lasts: &[".gemini/tmp/", ".gemini/GEMINI.md", ".gemini/oauth_creds.json"],
        code: &[".gemini/tmp/bin/"],
    },
    AgentState {
        program: "opencode",
        writes: &[".config/opencode/"],
        lasts: &[".local/share/opencode/", ".local/state/opencode/"],
        code: &[".local/share/opencode/bin/", ".local/share/opencode/snapshot/"],
    },
];

pub const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];

/// In a repository: what makes `git` run commands.
pub const GIT_SETTINGS: &[&str] = &[".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir"];

/// In a project: what makes an agent run commands.
pub const PROJECT_SETTINGS: &[&str] = &[
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/skills",
    ".mcp.json",
    ".codex",
    ".gemini/settings.json",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/plugin",
    ".opencode/plugins",
];
