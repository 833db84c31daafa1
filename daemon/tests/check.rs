//! `toolgated --check`. Being an integration test, this also makes `cargo test` build the binary for `tests/e2e`.

use std::process::Command;

#[test]
fn check_names_what_is_wrong_and_creates_nothing() {
    for (config, complaint) in [
        ("", None),
        ("\u{feff}[audit]\r\non_full = \"continue\"\r\nmax_size = \"2 GiB\"\r\nmax_age = \"30d\"\r\n", None),
        ("[proxy]\nlisen = \"127.0.0.1:0\"", Some("proxy.lisen")),
        ("[audit]\non_full = \"drop\"", Some("audit.on_full")),
        ("[audit]\nmax_size = 10", Some("max_size")),
        ("[egress]\nextra_ca_files = [\"absent.pem\"]", Some("absent.pem")),
        ("[proxy", Some("line 1")),
    ] {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("toolgate.toml"), config).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolgated"));
        command.args(["--check", "--config", "toolgate.toml"]).current_dir(&dir).env_clear().env("HOME", dir.path());
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(complaint.is_some().into()), "{config}: {stderr}");
        assert!(stderr.contains(complaint.unwrap_or_default()), "{config}: {stderr}");
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }
}
