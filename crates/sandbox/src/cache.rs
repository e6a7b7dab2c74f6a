use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_state::{State, disk_usage, remove_tree};

use crate::protocol::{ViewContents, ViewFile};

/// The build output of one state, which views of that state and of its descendants reuse.
#[derive(Clone)]
pub struct Cache(pub(crate) Arc<CacheLayer>);

impl Cache {
    /// The state that was built.
    pub fn state(&self) -> &State {
        &self.0.state
    }

    /// The cache's size on disk, not counting its parent caches.
    pub fn bytes(&self) -> u64 {
        disk_usage(&self.0.dir)
    }
}

pub(crate) struct CacheLayer {
    pub(crate) name: String,
    pub(crate) dir: PathBuf,
    pub(crate) parent: Option<Cache>,
    pub(crate) state: State,
    /// The modification time given to each file that differed from the base in this build or in an earlier one.
    pub(crate) files: Vec<(RepoPathBuf, SystemTime)>,
    /// The latest modification time of any source file that went into this layer or its parents.
    pub(crate) latest: SystemTime,
}

impl Drop for CacheLayer {
    fn drop(&mut self) {
        // A failure is harmless: the sandbox's whole directory is removed later.
        let _ = remove_tree(&self.dir);
    }
}

/// The files to lay over the base so that it shows `state`, with modification times that cannot mislead a build tool.
///
/// Cargo rebuilds what is newer than its last build, and CPython reuses bytecode when size and whole second match. So a
/// file that differs from *the cache's* state, even by going back to the base, gets a time that is later than the build
/// and in a second of its own.
pub(crate) fn view_contents(state: &State, cache: Option<&Cache>, pinned: SystemTime) -> ViewContents {
    let layer = cache.map(|cache| &*cache.0);
    let fresh = SystemTime::now().max(layer.map_or(pinned, |layer| layer.latest) + Duration::from_secs(1));
    let base = State::of(state.base().clone());
    let differing = state.differences(layer.map_or(&base, |layer| &layer.state));
    let same = layer.iter().flat_map(|layer| &layer.files).filter(|(path, _)| !differing.contains(path.as_path()));
    let files = differing.iter().map(|path| (*path, fresh)).chain(same.map(|(path, stamp)| (path.as_path(), *stamp)));
    let files = files.filter(|(path, _)| !state.is_in_absent_folder(path.as_ref()));
    let files = files.chain(state.absent_folders().map(|folder| (folder, fresh)));
    let file =
        |(path, stamp): (&RepoPath, SystemTime)| ViewFile { path: path.to_owned(), content: state.file(path), stamp };
    let lineage = std::iter::successors(cache, |cache| cache.0.parent.as_ref());
    ViewContents {
        files: files.map(file).collect(),
        caches: lineage.map(|cache| cache.0.name.clone()).collect(),
        keep: None,
        snapshot: None,
    }
}

/// Removes everything but build output from an upper layer, so that nothing a test wrote reaches another state.
pub(crate) fn prune(upper: &Path, shown_at: &Path, is_output: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    if is_output(shown_at) {
        return Ok(());
    }
    if !upper.symlink_metadata()?.is_dir() {
        return fs::remove_file(upper);
    }
    fs::set_permissions(upper, Permissions::from_mode(0o755))?;
    // A directory that was removed and recreated is marked opaque, and would keep hiding the base's version.
    let _ = rustix::fs::removexattr(upper, "user.overlay.opaque");
    for entry in fs::read_dir(upper)? {
        let entry = entry?;
        let shown_at = shown_at.join(entry.file_name());
        prune(&entry.path(), &shown_at, is_output)?;
        if !is_output(&shown_at) {
            let _ = fs::remove_dir(entry.path()); // If nothing in it was kept.
        }
    }
    Ok(())
}
