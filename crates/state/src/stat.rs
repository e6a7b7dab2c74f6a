use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The metadata of a file or folder. It changes whenever the file is written, or the folder's entries change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub mode: u32,
    pub size: u64,
    pub modified: (i64, i64),
    changed: (i64, i64),
    inode: u64,
}

impl From<&Metadata> for Stat {
    fn from(m: &Metadata) -> Self {
        let changed = (m.ctime(), m.ctime_nsec());
        let modified = (m.mtime(), m.mtime_nsec());
        Self { mode: m.mode(), size: m.len(), modified, changed, inode: m.ino() }
    }
}

impl Stat {
    /// Reads the metadata at `path`, without following a symbolic link.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::from)
    }

    /// [`Stat::at`] for many paths under `root`, on several cores.
    pub fn each(root: &Path, paths: &[&Path]) -> Vec<Option<Self>> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        let look = |share: &[&Path]| share.iter().map(|path| Self::at(&root.join(path))).collect::<Vec<_>>();
        std::thread::scope(|scope| {
            let shares = paths.chunks(paths.len().div_ceil(cores).max(500));
            let running: Vec<_> = shares.map(|share| (share.len(), scope.spawn(move || look(share)))).collect();
            running.into_iter().flat_map(|(count, share)| share.join().unwrap_or_else(|_| vec![None; count])).collect()
        })
    }

    /// The part of the mode that tells a file from a folder or a link.
    pub(crate) fn kind(&self) -> u32 {
        self.mode & 0o170_000
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == 0o040_000
    }

    pub fn is_file(&self) -> bool {
        self.kind() == 0o100_000
    }

    pub fn is_symlink(&self) -> bool {
        self.kind() == 0o120_000
    }

    /// Whether a change after the time `seen` is certain to show in the metadata. File timestamps are coarse: some file
    /// systems have a resolution of 2 s.
    pub(crate) fn is_reliable_after(&self, seen: SystemTime) -> bool {
        let (seconds, nanos) = self.changed;
        let tick = Duration::from_millis(if nanos == 0 { 2000 } else { 50 });
        let changed = Duration::new(seconds.max(0) as u64, nanos as u32) + tick;
        seen.duration_since(UNIX_EPOCH).is_ok_and(|seen| changed < seen)
    }
}
