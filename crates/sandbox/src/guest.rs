//! The sandbox for outside agents. An agent can use the network and read what the user can, but nothing that it writes
//! outside its copy of the tree persists.
//!
//! With namespaces, the home and temporary directories are under overlays. Without them, Landlock or Seatbelt confines
//! the agent to its copy and to a [`home`] that is made for it.

pub(crate) mod home;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::protocol::{AllowedPaths, Mount, MountSource};
use crate::{Backend, Sandbox, SandboxError, SandboxSettings, warden};

impl Sandbox {
    /// Makes a sandbox of the same base for outside agents. Fails if this system cannot confine their writes.
    pub fn for_agents(&self) -> Result<Self> {
        let settings = SandboxSettings {
            backend: if self.settings.backend == Backend::Portable { Backend::Portable } else { Backend::Auto },
            open: true,
            guest: true,
            limits: self.settings.limits.clone(),
            unreadable: self.settings.unreadable.clone(),
            ..SandboxSettings::default()
        };
        let agent_sandbox = Self::new(self.base.clone(), settings)?;
        if agent_sandbox.settings.backend == Backend::Portable && !warden::restrictions().writing {
            return Err(SandboxError::CannotConfineAgents);
        }
        Ok(agent_sandbox)
    }
}

/// The mounts that replace the host's directories in an agent's namespace, parents first. `channel_dir` and the
/// directories that `allowed_paths` makes writable are mounted from the host as they are.
pub(crate) fn mounts(allowed: &AllowedPaths, channel_dir: &Path) -> Vec<Mount> {
    let mut scratch = vec!["/tmp".into(), "/var/tmp".into(), std::env::temp_dir()];
    scratch.extend(std::env::home_dir());
    let variables =
        home::VARIABLES.iter().map(|(name, _)| *name).chain(["XDG_CACHE_HOME", "CARGO_HOME", "UV_CACHE_DIR"]);
    scratch.extend(variables.filter_map(std::env::var_os).map(PathBuf::from));
    let scratch = outermost(scratch.iter().map(PathBuf::as_path));
    let hidden = outermost(allowed.hidden.iter().map(Path::new));
    let own = outermost(allowed.writable.iter().map(Path::new).chain([channel_dir]));

    let mut mounts = BTreeMap::from([(PathBuf::from("/dev/shm"), MountSource::Fresh)]);
    mounts.extend(scratch.into_iter().map(|path| (path, MountSource::Live)));
    mounts.extend(hidden.into_iter().map(|path| (path, MountSource::Hidden)));
    // The namespace has devices of its own.
    let devices = Path::new("/dev");
    let own = own.into_iter().filter(|path| path.parent() != Some(devices));
    mounts.extend(own.map(|path| (path, MountSource::Writable)));
    mounts.into_iter().map(|(target, source)| Mount { target: target.into(), source }).collect()
}

/// The `paths` that exist and are not inside another one, with symbolic links resolved.
fn outermost<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
    paths.retain(|path| path.parent().is_some());
    paths.sort();
    paths.dedup_by(|path, above| path.starts_with(above));
    paths
}
