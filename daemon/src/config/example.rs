//! A valid line for a key, to show beside an error. It comes from the packaged config, which has every key.

const CONFFILE: &str = include_str!("../../../packaging/toolgate.toml");

/// `path` is `section.key`, or a key at the top.
pub fn line_for(path: &str) -> Option<&'static str> {
    let (section, key) = path.split_once('.').unwrap_or(("", path));
    let from_section = if section.is_empty() { CONFFILE } else { CONFFILE.split_once(&format!("\n[{section}]\n"))?.1 };
    let lines = from_section.lines().take_while(|line| !line.starts_with('['));
    lines.map(|line| line.trim_start_matches('#')).find(|line| line.split_once(" = ").is_some_and(|(at, _)| at == key))
}
