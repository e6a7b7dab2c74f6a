//! Where other versions of a repository's files can be read. A fix that is being graded must not be copied from there.

use std::path::{Path, PathBuf};

use crate::git;

/// Lists the git folder of the repository at `dir`, and the tracked files of its work trees. It does the same for each
/// local repository that this one fetches from or borrows objects from. The files of the work tree `own` are left out,
/// but its history is not.
pub fn places(dir: &Path, own: &Path) -> Vec<PathBuf> {
    let mut places = Vec::new();
    let mut pending = vec![dir.to_owned()];
    while let Some(repository) = pending.pop() {
        let named = git::lines(&repository, &["rev-parse", "--git-common-dir"]).pop();
        let Some(history) = named.and_then(|path| repository.join(path).canonicalize().ok()) else { continue };
        if places.contains(&history) {
            continue;
        }
        let values = |args: &[&str], label: &str| -> Vec<PathBuf> {
            let lines = git::lines(&repository, args);
            lines.iter().filter_map(|line| line.strip_prefix(label)).map(PathBuf::from).collect()
        };
        for tree in values(&["worktree", "list", "--porcelain"], "worktree ") {
            // Leave out untracked files, since the tests may need a virtual environment there.
            if tree != own && tree != history {
                places.extend(git::paths(&tree, &["ls-tree", "-z", "--name-only", "HEAD"]));
            }
        }
        pending.extend(values(&["count-objects", "--verbose"], "alternate: "));
        for remote in git::lines(&repository, &["config", "--get-regexp", r"^remote\..*\.url$"]) {
            let address = remote.split_once(' ').map_or("", |(_, address)| address);
            pending.push(repository.join(address.trim_start_matches("file://")));
        }
        pending.retain(|path| path.is_dir());
        places.push(history);
    }
    // A tracked link may lead anywhere.
    places.retain(|path| !path.is_symlink());
    places
}
