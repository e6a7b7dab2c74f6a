//! Which folders of the host a view replaces, and with what.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use switchback_state::Base;

use crate::protocol::{Mount, Source};
use crate::{Settings, secrets};

/// All that is not named here is visible and read-only.
pub(crate) fn mounts(base: &Base, settings: &Settings) -> Vec<Mount> {
    let root = &base.project.root;
    let mut mounts: BTreeMap<PathBuf, Source> = BTreeMap::new();
    let mut add = |path: &Path, source: Source| {
        let Some(path) = path.canonicalize().ok().filter(|path| path.parent().is_some() && !path.starts_with(root))
        else {
            return;
        };
        let covered = || mounts.iter().any(|(above, it)| *it == Source::Live && path.starts_with(above));
        let needed = match source {
            Source::Live => !covered(),
            Source::Hidden => !root.starts_with(&path),
            _ => true,
        };
        if needed {
            mounts.insert(path, source);
        }
    };
    // Most of the host's sockets are in /run.
    ["/run", "/dev/shm"].iter().for_each(|path| add(Path::new(path), Source::Fresh));
    let scratch = ["/tmp".into(), "/var/tmp".into(), std::env::temp_dir()].into_iter().chain(std::env::home_dir());
    let caches =
        ["XDG_CACHE_HOME", "CARGO_HOME", "UV_CACHE_DIR"].iter().filter_map(std::env::var_os).map(PathBuf::from);
    scratch.chain(caches).chain(base.project.git_dir.clone()).for_each(|path| add(&path, Source::Live));
    settings.build_dirs.iter().for_each(|path| add(path, Source::Cached));
    secrets::files().iter().chain(&settings.unreadable).for_each(|path| add(path, Source::Hidden));

    mounts.insert(root.clone(), Source::Pinned(base.tree.clone().into()));
    for path in base.shared.iter().filter(|path| !settings.rebuilt.contains(path)) {
        mounts.insert(root.join(path), if path.ends_with(".git") { Source::Live } else { Source::Cached });
    }
    let hidden = Vec::from_iter(
        settings.hidden.iter().filter_map(|it| it.canonicalize().ok()).filter(|it| !root.starts_with(it)),
    );
    mounts.retain(|target, _| !hidden.iter().any(|it| target.starts_with(it)));
    let outermost = hidden.iter().filter(|it| !hidden.iter().any(|above| above != *it && it.starts_with(above)));
    mounts.extend(outermost.map(|it| (it.clone(), Source::Hidden)));
    mounts.into_iter().map(|(target, source)| Mount { target: target.into(), source }).collect()
}
