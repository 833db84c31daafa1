//! The packaged config shows every key that the daemon knows, in a form that it accepts.
#![cfg(test)]

use std::{collections::BTreeSet, process::Command};

const CONFFILE: &str = include_str!("../../packaging/toolgate.toml");

/// What `--check` complains of, if anything.
fn complaint(config: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_toolgated")).arg("--check").arg("--config").arg(file.path()).output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

/// An unknown key's error lists the known ones.
fn known_keys(header: &str) -> BTreeSet<String> {
    let complaint = complaint(&format!("{header}\nunknown = 1"));
    complaint.split_once("expected").unwrap().1.split('`').skip(1).step_by(2).map(Into::into).collect()
}

/// Prose has a space after its `#`, and a key has none.
fn uncommented() -> toml::Table {
    let lines = CONFFILE.lines().filter(|line| *line != "#" && !line.starts_with("# "));
    lines.map(|line| line.trim_start_matches('#')).collect::<Vec<_>>().join("\n").parse().unwrap()
}

#[test]
fn it_shows_every_key() {
    let shown = uncommented();
    assert_eq!(shown.keys().cloned().collect::<BTreeSet<_>>(), known_keys(""));
    // The keys of [prices] are models.
    for (name, section) in
        shown.iter().filter(|(name, _)| *name != "prices").filter_map(|(name, value)| Some((name, value.as_table()?)))
    {
        assert_eq!(section.keys().cloned().collect::<BTreeSet<_>>(), known_keys(&format!("[{name}]")), "[{name}]");
    }
}

#[test]
fn it_is_valid_as_shipped_and_with_its_keys_uncommented() {
    assert_eq!(complaint(CONFFILE), "");
    let mut shown = uncommented();
    // Its files do not exist here.
    shown.remove("ca");
    shown["approvals"].as_table_mut().unwrap().remove("webhook_secret_file");
    assert_eq!(complaint(&shown.to_string()), "");
}
