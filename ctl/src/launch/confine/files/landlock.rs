//! The second layer. It also holds for a file that is reached by a descriptor from outside, which no mount covers.

use anyhow::Result;
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// The run's own.
const ALWAYS: [&str; 3] = ["/dev", "/proc", "/run"];

/// Does nothing on a kernel without Landlock, or with its first version, which refuses every rename between folders.
pub fn allow_writing_only(places: &[PathBuf]) -> Result<()> {
    let has_renames = Ruleset::default();
    let has_renames = landlock::Compatible::set_compatibility(has_renames, landlock::CompatLevel::HardRequirement);
    if has_renames.handle_access(AccessFs::Refer).is_err() {
        return Ok(());
    }
    let writes = AccessFs::from_write(ABI::V3);
    let is_file = |path: &&Path| path.metadata().is_ok_and(|it| it.is_file() || it.file_type().is_char_device());
    let outputs = ["/proc/self/fd/1", "/proc/self/fd/2"].map(Path::new).into_iter().filter(is_file);
    let places = places.iter().map(PathBuf::as_path).chain(ALWAYS.map(Path::new)).chain(outputs);
    Ruleset::default()
        .handle_access(writes)?
        .create()?
        .add_rules(path_beneath_rules(places, writes))?
        .restrict_self()?;
    Ok(())
}
