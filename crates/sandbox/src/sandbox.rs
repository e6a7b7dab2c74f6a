use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use switchback_error::{Context, Problem, Reason, SystemError};
use switchback_events::Digest;
use switchback_state::{Base, State, remove_tree};

use crate::cell::{Cell, ChannelDir};
use crate::error::Result;
use crate::protocol::{Mount, MountLayout, ViewContents, WardenRequest, WardenSetup};
use crate::slot::Slot;
use crate::{Cache, Limits, SandboxError, Service, Snapshot, View, cache, guest, layout, secrets};

/// Makes views of the states of one base.
pub struct Sandbox {
    pub(crate) base: Arc<Base>,
    pub(crate) settings: SandboxSettings,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) idle: Mutex<Vec<Cell>>,
    pub(crate) dir: PathBuf,
    /// A time that is no earlier than the modification time of any file in the base.
    pub(crate) pinned: SystemTime,
    pub(crate) hidden_variables: Vec<String>,
    serial: AtomicUsize,
    slots: AtomicUsize,
}

/// How views are made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The overlay if the system allows it, else the portable one.
    #[default]
    Auto,
    /// Namespaces and an overlay mount at the repository's own path.
    Overlay,
    /// Copies of the tree, with what confinement the system gives.
    Portable,
}

#[derive(Debug, Clone, Default)]
pub struct SandboxSettings {
    pub backend: Backend,
    /// Why `Auto` became `Portable`, if it did.
    pub refusal: Option<Problem>,
    /// Ports of the host's loopback that commands may reach.
    pub host_ports: Vec<u16>,
    /// The servers that [`View::start_services`] starts.
    pub services: Vec<Service>,
    /// Whether commands run almost as they would outside, for comparison: they can do all that the user can, except
    /// write the work tree. Unless `guest` is set, this needs the portable back end.
    pub open: bool,
    /// Whether the sandbox is for outside agents; used with `open`. Commands can then write only their copy of the tree
    /// and a throw-away home directory.
    pub guest: bool,
    pub limits: Limits,
    /// Environment variables that are passed to commands even though they look secret.
    pub pass_env: Vec<String>,
    /// Files and directories that commands see as empty. This needs the overlay back end.
    pub hidden: Vec<PathBuf>,
    /// Files and directories that commands cannot read. They are protected as well as the back end protects credential
    /// files.
    pub unreadable: Vec<PathBuf>,
    /// Shared directories that start empty in a view, because a build recreates them.
    pub rebuilt: Vec<PathBuf>,
    /// Build folders outside the repository.
    pub build_dirs: Vec<PathBuf>,
    /// Executable files that commands find in [`View::channel_dir`], as `(name, content)`.
    pub helpers: Vec<(&'static str, &'static str)>,
}

impl Sandbox {
    /// Makes a sandbox, and tries one overlay view so that a kernel that refuses any step is detected here. A base can
    /// have only one sandbox at a time, plus one for guests.
    pub fn new(base: Arc<Base>, mut settings: SandboxSettings) -> Result<Self> {
        let unreadable = settings.unreadable.iter().filter_map(|path| path.canonicalize().ok());
        let is_needed = |path: &PathBuf| base.project.root.starts_with(path) || base.cache_dir.starts_with(path);
        settings.unreadable = unreadable.filter(|path| !is_needed(path)).collect();
        let dir = base.cache_dir.join(if settings.guest { "guest-views" } else { "views" });
        remove_tree(&dir).context("cannot remove what a killed run left behind")?;
        std::fs::create_dir_all(&base.cache_dir).context("cannot make a folder beside the copy")?;
        let (env, hidden_variables) = secrets::split_environment(&settings);
        let mounts = layout::mounts(&base, &settings);
        let pinned = SystemTime::now();

        let mut sandbox = Self {
            base,
            settings,
            env,
            mounts,
            idle: Default::default(),
            dir,
            pinned,
            hidden_variables,
            serial: Default::default(),
            slots: Default::default(),
        };
        let asked = match sandbox.settings.backend {
            asked if sandbox.settings.hidden.is_empty() => asked,
            Backend::Portable => {
                return Err(SandboxError::CannotHideFiles);
            }
            _ => Backend::Overlay,
        };
        if asked == Backend::Portable {
            return Ok(sandbox);
        }
        sandbox.settings.backend = Backend::Overlay;
        match can_hold_layers(&sandbox.base)
            .and_then(|()| sandbox.view(&State::of(sandbox.base.clone()), None).map(drop))
        {
            Ok(()) => {}
            Err(error) if asked == Backend::Auto => {
                sandbox.settings.backend = Backend::Portable;
                sandbox.settings.refusal = Some(Problem::of(&error));
            }
            Err(error) => {
                return Err(SandboxError::OverlayRefused(Reason::new(Problem::of(&error))));
            }
        }
        Ok(sandbox)
    }

    /// The settings as they were given, except that `backend` is the one in use.
    pub fn settings(&self) -> &SandboxSettings {
        &self.settings
    }

    /// A hash of the environment and settings: what a command's result may depend on, besides its state.
    /// It has every variable's name, and the value if `value_counts` holds for that name.
    pub fn fingerprint(&self, value_counts: impl Fn(&OsStr) -> bool) -> Digest {
        let steady = self.env.iter().filter(|(name, _)| is_steady(name));
        let mut env: Vec<_> = steady.map(|(name, value)| (name, value_counts(name).then_some(value))).collect();
        env.sort();
        Digest::of([format!("{env:?} {:?}", self.settings)])
    }

    /// Shows `state` at the repository's own path. `cache` must be of that state or of an ancestor. No process of
    /// an earlier view is alive in it.
    pub fn view(&self, state: &State, cache: Option<&Cache>) -> Result<View<'_>> {
        self.enter(state, cache, cache::view_contents(state, cache, self.pinned), false)
    }

    /// Like [`Sandbox::view`], for services that start with the data of `snapshot`.
    pub fn view_with_snapshot(&self, state: &State, cache: &Cache, snapshot: &Snapshot) -> Result<View<'_>> {
        let name = Some(snapshot.name().to_owned());
        let contents = ViewContents { snapshot: name, ..cache::view_contents(state, Some(cache), self.pinned) };
        let mut view = self.enter(state, Some(cache), contents, false)?;
        view.snapshot = Some(snapshot.clone());
        Ok(view)
    }

    /// A view in which processes that earlier views parked may still be alive.
    pub fn view_with_parked(&self, state: &State, cache: Option<&Cache>) -> Result<View<'_>> {
        self.enter(state, cache, cache::view_contents(state, cache, self.pinned), true)
    }

    /// A view to build in. Call [`View::keep`] afterwards to turn its output into a cache.
    pub fn view_to_keep(&self, state: &State, cache: Option<&Cache>) -> Result<View<'_>> {
        let keep = Some(self.new_name("cache"));
        let contents = ViewContents { keep, ..cache::view_contents(state, cache, self.pinned) };
        // A file's modification time may be up to a second in the future. Wait for it, or the build would always look
        // stale.
        let ahead = contents.files.iter().filter_map(|file| file.stamp.duration_since(SystemTime::now()).ok()).max();
        if let Some(time) = ahead {
            std::thread::sleep(time + Duration::from_millis(20));
        }
        self.enter(state, cache, contents, false)
    }

    fn enter(&self, state: &State, cache: Option<&Cache>, contents: ViewContents, parked: bool) -> Result<View<'_>> {
        let layer = contents.keep.clone().map(|name| {
            let files: Vec<_> = contents.files.iter().map(|file| (file.path.clone(), file.stamp)).collect();
            let latest =
                files.iter().map(|(_, stamp)| *stamp).fold(cache.map_or(self.pinned, |cache| cache.0.latest), Ord::max);
            cache::CacheLayer {
                dir: self.dir.join(&name),
                name,
                parent: cache.cloned(),
                state: state.clone(),
                files,
                latest,
            }
        });
        let request = WardenRequest::Enter(contents);
        let used = {
            let mut idle = self.idle.lock();
            let best = idle.iter().rposition(|cell| cell.parked.is_empty() != parked);
            best.or(idle.len().checked_sub(1).filter(|_| parked)).map(|index| idle.remove(index))
        };
        // A test can leave a cell impossible to reset. That must not end the run, so start a new cell.
        let cell = match used.and_then(|mut cell| cell.show(state, &request).is_ok().then_some(cell)) {
            Some(cell) => cell,
            None => {
                let mut cell = self.new_cell()?;
                cell.show(state, &request)?;
                cell
            }
        };
        Ok(View::new(self, cell, state.clone(), cache.cloned(), layer))
    }

    /// A name that nothing in the sandbox's folder has had.
    pub(crate) fn new_name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.serial.fetch_add(1, Ordering::Relaxed))
    }

    fn new_cell(&self) -> Result<Cell> {
        let dir = self.dir.join(self.new_name("port"));
        let channel_dir = ChannelDir::create(&dir, &self.settings.helpers)
            .context(format_args!("cannot write in {}", dir.display()))?;
        let limits = self.settings.limits.clone();
        let host_ports = self.settings.host_ports.clone();
        let layout = |mounts| MountLayout {
            mounts,
            work: self.dir.clone().into(),
            channel_dir: dir.clone().into(),
            host_ports: host_ports.clone(),
            apart: !self.settings.guest,
        };
        if self.settings.backend == Backend::Overlay && !self.settings.guest {
            return Cell::start(&WardenSetup::Overlay(layout(self.mounts.clone()), limits), Some(channel_dir), None);
        }
        let slot = Slot::open(&self.base, self.slots.fetch_add(1, Ordering::Relaxed), &self.settings);
        let slot = slot.context(format_args!("cannot make a copy of the tree in {}", self.base.cache_dir.display()))?;
        let mut allowed = slot.allowed_paths(&dir);
        allowed.hidden.extend(self.settings.unreadable.iter().map(Into::into));
        let setup = match self.settings.backend {
            Backend::Overlay => WardenSetup::Overlay(layout(guest::mounts(&allowed, &dir)), limits),
            _ => WardenSetup::Portable(allowed, limits, host_ports),
        };
        Cell::start(&setup, Some(channel_dir), Some(slot))
    }
}

/// Fails if build caches would be on an overlay, as in a container's own file system. The kernel writes no layer there.
fn can_hold_layers(base: &Base) -> Result<()> {
    const OVERLAY_MAGIC: u32 = 0x794c_7630;
    if rustix::fs::statfs(&base.cache_dir).is_ok_and(|system| u32::try_from(system.f_type) == Ok(OVERLAY_MAGIC)) {
        let dir = base.cache_dir.display();
        return Err(
            SystemError::new(format!("{dir} is on an overlay; set SWITCHBACK_HOME to a folder on a volume")).into()
        );
    }
    Ok(())
}

/// Whether an environment variable is stable, unlike those that a shell changes from one command to the next.
pub fn is_steady(name: &OsStr) -> bool {
    !["_", "OLDPWD", "PWD", "SHLVL"].iter().any(|known| name == *known)
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.idle.lock().clear();
        let _ = remove_tree(&self.dir);
    }
}
