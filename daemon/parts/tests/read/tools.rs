use crate::{check, parts, shown};
use serde_json::json;
use toolgate_parts::{Kind, Tool};

#[test]
fn each_agents_tools_are_read_by_their_own_fields() {
    let rows = [
        (r#"Bash {"command": "a", "description": "b"}"#, "shell: a"),
        (r#"Monitor {"command": "a"}"#, "shell: a"),
        (r#"Monitor {"ws": {"url": "wss://a/"}}"#, "shell: fetch wss://a/"),
        (r#"Read {"file_path": " /a/../b "}"#, "read: read /b"),
        (r#"Grep {"pattern": "a", "path": "~"}"#, "read: read ~ and below"),
        (r#"Grep {"pattern": "a"}"#, "read: read . and below"),
        (r#"Glob {"pattern": "/a/b/**/*.c", "path": "d"}"#, "read: read /a/b"),
        (r#"Write {"file_path": "a"}"#, "write: write a"),
        (r#"Edit {"file_path": "a"}"#, "write: write a"),
        (r#"NotebookEdit {"notebook_path": "a"}"#, "write: write a"),
        (r#"WebFetch {"url": "https://a/"}"#, "fetch: fetch https://a/"),
        (r#"WebSearch {"query": "a"}"#, "fetch: fetch nothing"),
        (r#"exec_command {"cmd": ">a", "workdir": "/b"}"#, "shell: write /b/a"),
        (r#"write_stdin {"session_id": 1, "chars": "a\n"}"#, "shell: a"),
        (r#"write_stdin {"session_id": 1, "chars": ""}"#, "shell: "),
        (r#"write_stdin {"session_id": 1}"#, "shell: "),
        (r#"exec_command {"cmd": "a", "shell": "/bin/bash"}"#, "shell: a"),
        (r#"exec_command {"cmd": "a", "shell": "./bash"}"#, "shell: ./bash; a"),
        (r#"shell {"command": ["a"], "env": {"B": "c"}}"#, "shell: env B=c; B=c; a"),
        (r#"shell {"command": ["a"], "env": {}}"#, "shell: a"),
        (r#"view_image {"path": "a"}"#, "read: read a"),
        (
            r#"apply_patch "*** Update File: a\r\n *** Move to: ../b\n+*** Add File: c\n*** Delete File: /d""#,
            "write: write a; write ../b; write /d",
        ),
        (r#"web__run {"open": [{"ref_id": "https://a/"}]}"#, "fetch: fetch https://a/"),
        (
            r#"web__run {"open": [{"ref_id": "https://a/"}], "search_query": [{}]}"#,
            "fetch: fetch nothing; fetch https://a/",
        ),
        (r#"web__run {"open": [{"ref_id": "turn0search0"}]}"#, "fetch: fetch nothing"),
        (r#"run_shell_command {"command": ">a", "dir_path": "b"}"#, "shell: write b/a"),
        (r#"read_file {"file_path": "a"}"#, "read: read a"),
        (r#"read_many_files {"include": ["a/**", "~/b"]}"#, "read: read a and below; read ~/b and below"),
        (r#"list_directory {"dir_path": "a"}"#, "read: read a"),
        (r#"grep_search {"pattern": "a", "dir_path": "b"}"#, "read: read b and below"),
        (r#"glob {"pattern": "*", "dir_path": "a"}"#, "read: read a"),
        (r#"write_file {"file_path": "a"}"#, "write: write a"),
        (r#"replace {"file_path": "a"}"#, "write: write a"),
        (r#"web_fetch {"prompt": "Compare https://a/b, (http://c)."}"#, "fetch: fetch https://a/b; fetch http://c"),
        (r#"google_web_search {"query": "a"}"#, "fetch: fetch nothing"),
        (r#"bash {"command": ">a", "workdir": "b"}"#, "shell: write b/a"),
        (r#"bash {"restart": true}"#, "shell: "),
        (r#"read {"filePath": "a"}"#, "read: read a"),
        (r#"grep {"pattern": "a", "path": "b"}"#, "read: read b and below"),
        (r#"write {"filePath": "a"}"#, "write: write a"),
        (r#"edit {"filePath": "a"}"#, "write: write a"),
        (r#"apply_patch {"patchText": "*** Add File: a"}"#, "write: write a"),
        (r#"webfetch {"url": "https://a/"}"#, "fetch: fetch https://a/"),
        (r#"shell {"commands": ["a", "b c"]}"#, "shell: a; b c"),
        (r#"shell {"command": ["bash", "-lc", "a; b"], "working_directory": null}"#, "shell: bash -lc 'a; b'; a; b"),
        (r#"shell {"command": ["a", "$(b)", ">c"]}"#, "shell: a $(b) >c"),
        (r#"shell {"command": ["apply_patch", "*** Add File:a"]}"#, "shell: apply_patch '*** Add File:a'; write a"),
        (r#"shell_command {"command": "a"}"#, "shell: a"),
        (r#"apply_patch {"type": "delete_file", "path": "a"}"#, "write: write a"),
        (r#"str_replace_based_edit_tool {"command": "view", "path": "a"}"#, "read: read a"),
        (r#"str_replace_editor {"command": "create", "path": "a"}"#, "write: write a"),
        // Whichever spelling the agent takes, it has been judged.
        (r#"Bash {"command": "a", "COMMAND": "b"}"#, "shell: a; b"),
        (r#"str_replace_editor {"command": "view", "Command": "create", "path": "a"}"#, "write: write a"),
        (r#"exec_command {"cmd": "a", "workdir": "b", "work_dir": "c"}"#, "shell: Argument"),
        (r#"Bash {"command": 1}"#, "shell: Argument"),
        (r#"Bash "a""#, "shell: Argument"),
        (r#"Write {"content": "a"}"#, "write: Argument"),
        (r#"apply_patch "--- a/b""#, "write: Syntax"),
    ];
    check(&rows, |row| {
        let (tool, arguments) = row.split_once(' ').unwrap();
        let parts = parts(tool, arguments.parse().unwrap());
        format!("{}: {}", parts.kind.unwrap().name().trim_start_matches("local:"), shown(&parts.list))
    });
}

#[test]
fn a_mapped_tool_is_read_by_its_field() {
    let arguments = json!({"job": {"steps": [{"run": "a | b"}, {"run": ["c", "d"]}]}, "to": ["/e", "f"]});
    let read = |kind, field| shown(&Tool::mapped(kind, field).parts(&arguments).list);
    assert_eq!(read(Kind::Shell, "job.steps.run"), "a; b; c d");
    assert_eq!(read(Kind::Write, "to"), "write /e; write f");
    assert_eq!(read(Kind::Fetch, "to"), "fetch /e; fetch f");
    assert_eq!(read(Kind::Read, "from"), "Argument");
}

#[test]
fn no_name_is_in_the_table_twice() {
    let names: std::collections::HashSet<_> = Tool::builtin_names().collect();
    assert_eq!(names.len(), Tool::builtin_names().count());
}
