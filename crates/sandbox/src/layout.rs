//! Decides which of the host's directories a view replaces, and with what.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use switchback_state::Base;

use crate::protocol::{Mount, MountSource};
use crate::{SandboxSettings, secrets};

/// The mounts of a view. Any path that is not listed is visible and read-only.
pub(crate) fn mounts(base: &Base, settings: &SandboxSettings) -> Vec<Mount> {
    let root = &base.project.root;
    let mut mounts: BTreeMap<PathBuf, MountSource> = BTreeMap::new();
    let mut add = |path: &Path, source: MountSource| {
        let Some(path) = path.canonicalize().ok().filter(|path| path.parent().is_some() && !path.starts_with(root))
        else {
            return;
        };
        let covered = || mounts.iter().any(|(above, source)| *source == MountSource::Live && path.starts_with(above));
        let needed = match source {
            MountSource::Live => !covered(),
            MountSource::Hidden => !root.starts_with(&path),
            _ => true,
        };
        if needed {
            mounts.insert(path, source);
        }
    };
    // Most of the host's sockets are in /run.
    for path in ["/run", "/dev/shm"].iter() {
        add(Path::new(path), MountSource::Fresh);
    }
    let scratch = ["/tmp".into(), "/var/tmp".into(), std::env::temp_dir()].into_iter().chain(std::env::home_dir());
    let caches = ["XDG_CACHE_HOME", "CARGO_HOME", "UV_CACHE_DIR", "GRADLE_USER_HOME"]
        .iter()
        .filter_map(std::env::var_os)
        .map(PathBuf::from);
    for path in scratch.chain(caches).chain(base.project.git_dir.clone()) {
        add(&path, MountSource::Live);
    }
    for path in settings.build_dirs.iter() {
        add(path, MountSource::Cached);
    }
    for path in secrets::files().iter().chain(&settings.unreadable) {
        add(path, MountSource::Hidden);
    }

    mounts.insert(root.clone(), MountSource::Pinned(base.tree.clone().into()));
    for path in base.shared.iter().filter(|path| !settings.rebuilt.contains(path)) {
        mounts.insert(root.join(path), if path.ends_with(".git") { MountSource::Live } else { MountSource::Cached });
    }
    let hidden = Vec::from_iter(
        settings.hidden.iter().filter_map(|path| path.canonicalize().ok()).filter(|path| !root.starts_with(path)),
    );
    mounts.retain(|target, _| !hidden.iter().any(|path| target.starts_with(path)));
    let outermost = hidden.iter().filter(|path| !hidden.iter().any(|above| above != *path && path.starts_with(above)));
    mounts.extend(outermost.map(|path| (path.clone(), MountSource::Hidden)));
    mounts.into_iter().map(|(target, source)| Mount { target: target.into(), source }).collect()
}
