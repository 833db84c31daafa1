//! The agents' and the vendors' own tools, and which of their arguments say what they do.

use super::Reading::{self, Editor, Fetch, Globs, List, Patch, Prompt, Read, Script, Search, Shell, WebSearch, Write};

const fn shell(lines: &'static [&'static str]) -> Reading<'static> {
    Shell { lines, lasting: false }
}

/// Where a shell tool is told to start.
pub const DIRECTORIES: &[&str] = &["workdir", "dir_path", "directory", "working_directory", "cwd"];

/// Several agents share some names. Every field that is present is read, in each of its spellings, so `file_path` is
/// also `filePath`.
pub const TOOLS: &[(&str, Reading)] = &[
    // Claude Code
    ("Bash", Shell { lines: &["command"], lasting: true }),
    ("Monitor", shell(&["command"])),
    ("Read", Read(FILE)),
    ("Grep", Search),
    ("Glob", List),
    ("LS", List),
    ("Write", Write(FILE)),
    ("Edit", Write(FILE)),
    ("MultiEdit", Write(FILE)),
    ("NotebookEdit", Write(&["notebook_path"])),
    ("WebFetch", Fetch(&["url"])),
    ("WebSearch", WebSearch(&[])),
    // Codex
    ("exec", Script),
    ("exec_command", shell(&["cmd"])),
    ("write_stdin", shell(&["chars"])),
    ("view_image", Read(FILE)),
    // Also opencode's, and OpenAI's `apply_patch_call`.
    ("apply_patch", Patch),
    ("web__run", WebSearch(&["open.ref_id", "find.ref_id", "screenshot.ref_id"])),
    // Gemini CLI
    ("run_shell_command", shell(&["command"])),
    ("read_file", Read(FILE)),
    ("read_many_files", Globs(&["include", "paths"])),
    ("list_directory", List),
    ("grep_search", Search),
    ("search_file_content", Search),
    // Also opencode's.
    ("glob", List),
    ("write_file", Write(FILE)),
    ("replace", Write(FILE)),
    ("web_fetch", Prompt),
    ("google_web_search", WebSearch(&[])),
    // opencode, whose `bash` is also Anthropic's
    ("bash", shell(&["command"])),
    ("read", Read(FILE)),
    ("grep", Search),
    ("write", Write(FILE)),
    ("edit", Write(FILE)),
    ("webfetch", Fetch(&["url"])),
    ("websearch", WebSearch(&[])),
    // OpenAI's `shell_call` and `local_shell_call`, and older versions of Codex
    ("shell", shell(&["command", "commands"])),
    ("local_shell", shell(&["command"])),
    ("shell_command", shell(&["command"])),
    // Anthropic's text editor
    ("str_replace_based_edit_tool", Editor),
    ("str_replace_editor", Editor),
];

pub const FILE: &[&str] = &["file_path", "path", "absolute_path"];
pub const FOLDER: &[&str] = &["path", "dir_path"];
