//! Where a repository has what makes `git` run commands. `git` itself is not asked, since asking could run them.

use std::fs;
use std::path::{Path, PathBuf};
use toolgate_policy::places::GIT_SETTINGS;

/// Of submodules inside submodules.
const MAX_DEPTH: usize = 8;

fn named_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(Some(file).filter(|it| it.is_file())?).ok()?;
    file.parent()?.join(text.trim().strip_prefix(prefix)?).canonicalize().ok()
}

fn setting(config: &Path, key: &str) -> Vec<String> {
    let text = config.is_file().then(|| fs::read_to_string(config).ok()).flatten().unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, it)| it.trim().trim_matches('"').into())
        .collect()
}

/// The repository of a worktree or a submodule, if that names this workspace in turn.
pub fn folder_elsewhere(workspace: &Path) -> Option<PathBuf> {
    let own = named_in(&workspace.join(".git"), "gitdir: ")?;
    if named_in(&own.join("gitdir"), "") == Some(workspace.join(".git")) {
        return named_in(&own.join("commondir"), "").filter(|common| own.parent() == Some(&common.join("worktrees")));
    }
    let is_ours = |tree: &String| own.join(tree).canonicalize().is_ok_and(|tree| tree == workspace);
    // One inside the workspace could have been written by an earlier run, and needs nothing.
    setting(&own.join("config"), "worktree").iter().any(is_ours).then_some(own)
}

/// For a folder that may be a working tree, or a repository itself.
pub fn settings(root: &Path) -> Vec<PathBuf> {
    let mut all = Vec::new();
    let is_repository = root.join("HEAD").is_file() && root.join("objects").is_dir();
    let repository =
        if is_repository { root.into() } else { named_in(&root.join(".git"), "gitdir: ").unwrap_or(root.join(".git")) };
    all.extend(root.join(".git").is_file().then(|| root.join(".git")));
    add(&repository, 0, &mut all);
    all.extend(setting(&repository.join("config"), "hooksPath").iter().map(|path| root.join(path)));
    all.extend(
        setting(&repository.join("config"), "path")
            .iter()
            .filter(|it| !it.starts_with('~'))
            .map(|path| repository.join(path)),
    );
    all
}

fn add(repository: &Path, depth: usize, all: &mut Vec<PathBuf>) {
    // A submodule's name may have slashes, so a folder on the way to one is no repository.
    let inside = |folder: PathBuf| {
        folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).filter(|it| it.is_dir())
    };
    if depth > 0 && !repository.join("HEAD").exists() {
        return inside(repository.into()).filter(|_| depth < MAX_DEPTH).for_each(|it| add(&it, depth + 1, all));
    }
    all.extend(GIT_SETTINGS.iter().map(|path| repository.join(path.trim_start_matches(".git/"))));
    let trees = setting(&repository.join("config"), "worktree");
    all.extend(trees.iter().filter(|_| depth > 0).map(|tree| repository.join(tree).join(".git")));
    all.extend(repository.join("gitdir").exists().then(|| repository.join("gitdir")));
    let nested = inside(repository.join("modules")).chain(inside(repository.join("worktrees")));
    nested.filter(|_| depth < MAX_DEPTH).for_each(|it| add(&it, depth + 1, all));
}
