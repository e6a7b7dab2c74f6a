use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::{Context, SystemError};
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_state::State;

use crate::cache::{self, CacheLayer};
use crate::cell::Cell;
use crate::error::Result;
use crate::process::Launch;
use crate::protocol::{CHANNEL_DIR, WardenReply, WardenRequest};
use crate::service::RunningService;
use crate::{Backend, Cache, Command, Dialogue, Output, Process, Sandbox, SandboxError, Snapshot, saved_builds};

/// One state, mounted. Commands run in it one after another, and each sees what the earlier ones wrote.
pub struct View<'a> {
    pub(crate) sandbox: &'a Sandbox,
    /// Present until the view is dropped.
    cell: Option<Cell>,
    state: State,
    cache: Option<Cache>,
    keeping: Option<CacheLayer>,
    /// Environment variables that this view's commands get beyond the sandbox's.
    env: Vec<(OsString, OsString)>,
    /// The data that the services start with.
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) services: Vec<RunningService>,
    /// The locks on the ports that the view shares with others.
    pub(crate) turn: Vec<File>,
}

impl<'a> View<'a> {
    /// The name, in [`View::channel_dir`], of a pipe whose lines reach [`Process::next`].
    pub const CHANNEL: &'static str = "channel";

    pub(crate) fn new(
        sandbox: &'a Sandbox,
        cell: Cell,
        state: State,
        cache: Option<Cache>,
        keeping: Option<CacheLayer>,
    ) -> Self {
        Self {
            sandbox,
            cell: Some(cell),
            state,
            cache,
            keeping,
            env: Vec::new(),
            snapshot: None,
            services: Vec::new(),
            turn: Vec::new(),
        }
    }

    /// Where commands find the top of the repository.
    pub fn root(&self) -> &Path {
        self.cell
            .as_ref()
            .and_then(|cell| cell.slot.as_ref())
            .map_or(&self.sandbox.base.project.root, |slot| &slot.root)
    }

    /// The directory in which commands find the channel and the helper files.
    pub fn channel_dir(&self) -> PathBuf {
        let own = self.cell.as_ref().filter(|cell| cell.slot.is_some()).and_then(|cell| cell.channel_dir.as_ref());
        own.map_or(CHANNEL_DIR.into(), |channel_dir| channel_dir.dir.clone())
    }

    /// Puts a file in [`View::channel_dir`].
    pub fn post(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let channel_dir = self.cell()?.channel_dir.as_ref().ok_or_else(|| SystemError::new("this view has no port"))?;
        // Some file systems flush a file that is truncated and written again, but not a new one.
        let _ = std::fs::remove_file(channel_dir.dir.join(name));
        Ok(std::fs::write(channel_dir.dir.join(name), content)
            .context(format_args!("cannot write in {}", channel_dir.dir.display()))?)
    }

    /// Sets an environment variable for every later command of this view.
    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    /// Makes the pipes of a [`Dialogue`].
    pub fn open_dialogue(&mut self) -> Result<Dialogue> {
        let root = self.root().to_string_lossy().into_owned();
        let channel_dir = self.cell()?.channel_dir.as_ref().ok_or_else(|| SystemError::new("this view has no port"))?;
        Ok(Dialogue::open(&channel_dir.dir.join(Dialogue::FOLDER), root).context("cannot make a pipe")?)
    }

    pub fn start(&mut self, command: &Command, cancel: &Cancel) -> Result<Process<'_>> {
        let launch = self.launch(cancel);
        Process::start(self.cell()?, command, None, &launch)
    }

    /// Starts a command on standard streams that the caller provides.
    pub fn start_on(&mut self, command: &Command, stdio: [OwnedFd; 3], cancel: &Cancel) -> Result<Process<'_>> {
        let launch = self.launch(cancel);
        Process::start(self.cell()?, command, Some(stdio), &launch)
    }

    pub(crate) fn spawn_service(&mut self, command: &Command) -> Result<(i32, File)> {
        let cancel = Cancel::default();
        self.launch(&cancel).spawn_service(self.cell()?, command)
    }

    /// Runs a command to its end.
    pub fn run(&mut self, command: &Command, timeout: Duration, cancel: &Cancel) -> Result<Output> {
        self.start(command, cancel)?.wait(timeout, &mut drop)
    }

    /// Shows the state `other` while `work` runs, and then resets the view to its own state.
    pub fn showing<T, E: From<SandboxError>>(
        &mut self,
        other: &State,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        self.show(other)?;
        let result = work(self)?;
        Ok(self.show(&self.state.clone()).map(|()| result)?)
    }

    /// Runs `work`, and returns its result with the files that were opened meanwhile in the state's directories and in
    /// `more_folders`. Those are `None` if the system cannot list them all.
    pub fn watching<T, E: From<SandboxError>>(
        &mut self,
        more_folders: &[PathBuf],
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<(T, Option<Vec<RepoPathBuf>>), E> {
        let own = self.state.files().map(|path| path.folder().as_std_path());
        let folders: BTreeSet<_> = own.chain(more_folders.iter().map(PathBuf::as_path)).map(Into::into).collect();
        let request = WardenRequest::Watch { root: self.root().into(), folders: folders.into_iter().collect() };
        self.cell()?.ask(&request, &[])?;
        let result = work(self);
        match self.cell()?.ask(&WardenRequest::Unwatch, &[])? {
            WardenReply::Opened(paths) => Ok((result?, paths)),
            reply => {
                Err(SandboxError::from(SystemError::new(format!("the sandbox answered {reply:?} when a watch ended")))
                    .into())
            }
        }
    }

    fn show(&mut self, state: &State) -> Result<()> {
        let contents = cache::view_contents(state, self.cache.as_ref(), self.sandbox.pinned);
        self.cell()?.show(state, &WardenRequest::Enter(contents))
    }

    pub fn has_parked(&self, name: &str) -> bool {
        self.cell.as_ref().is_some_and(|cell| cell.parked.contains_key(name))
    }

    /// Resumes the process that was parked under `name`. It sees this view's files once it changes directory.
    pub fn resume(&mut self, name: &str, cancel: &Cancel) -> Result<Process<'_>> {
        let launch = self.launch(cancel);
        let cell = self.cell()?;
        let pipes =
            cell.parked.remove(name).ok_or_else(|| SystemError::new(format!("no process `{name}` is parked")))?;
        Process::resume(cell, pipes, &launch)
    }

    /// Ends the view, and lists the files and folders of the base that its commands wrote, replaced or removed.
    pub fn close(mut self) -> Result<Vec<RepoPathBuf>> {
        self.leave()
    }

    /// Lists the same paths as [`View::close`], without consuming the view. A view that is to be kept cannot run
    /// anything afterwards.
    pub fn written(&mut self) -> Result<Vec<RepoPathBuf>> {
        self.leave()
    }

    /// On the portable back end, saves everything that commands have written as the build of this view's state.
    pub fn save_build(&mut self) -> Result<()> {
        let store = self.sandbox.dir.join("builds");
        let state = self.state.id();
        let Some(slot) = &self.cell()?.slot else { return Ok(()) };
        Ok(saved_builds::save(slot, &store, state).context("cannot keep a build")?)
    }

    /// Puts back what [`View::save_build`] set aside for `built`, and returns whether there was such a build.
    pub fn restore_build(&mut self, built: &State) -> Result<bool> {
        let store = self.sandbox.dir.join("builds");
        let Some(slot) = &self.cell()?.slot else { return Ok(false) };
        Ok(saved_builds::restore(slot, &store, built.id()).context("cannot put a build back")?)
    }

    /// Removes the Python bytecode that earlier views have left for the project, on the portable back end.
    pub fn forget_bytecode(&mut self) -> Result<()> {
        let Some(slot) = &self.cell()?.slot else { return Ok(()) };
        Ok(slot.forget_bytecode().context("cannot remove old bytecode")?)
    }

    /// The files that a guest has written or added, with their contents.
    pub fn made(&mut self) -> Result<Vec<(RepoPathBuf, Vec<u8>)>> {
        let slot = self.cell()?.slot.as_ref().ok_or_else(|| SystemError::new("this is not a guest's view"))?;
        Ok(slot.made().context("cannot read what the agent wrote")?)
    }

    /// The files of the state that a guest has removed.
    pub fn removed(&mut self) -> Result<Vec<RepoPathBuf>> {
        let state = self.state.clone();
        let slot = self.cell()?.slot.as_ref().ok_or_else(|| SystemError::new("this is not a guest's view"))?;
        Ok(state
            .files()
            .filter(|path| slot.root.join(path).symlink_metadata().is_err())
            .map(RepoPath::to_owned)
            .collect())
    }

    /// Ends a [`Sandbox::view_to_keep`], and keeps what was written at the paths that `is_output` accepts.
    pub fn keep(mut self, is_output: &dyn Fn(&Path) -> bool) -> Result<Cache> {
        self.leave()?;
        let layer = self.keeping.take().ok_or_else(|| SystemError::new("this view was not made to be kept"))?;
        if let Some(slot) = &self.cell()?.slot {
            slot.share_build().context("cannot keep a build cache")?;
        }
        for (number, mount) in self.sandbox.mounts.iter().enumerate() {
            let upper = layer.dir.join(number.to_string()).join("upper");
            if upper.exists() {
                cache::prune(&upper, Path::new(&mount.target), is_output).context("cannot keep a build cache")?;
            }
        }
        Ok(Cache(Arc::new(layer)))
    }

    fn leave(&mut self) -> Result<Vec<RepoPathBuf>> {
        if let Some(slot) = &mut self.cell()?.slot {
            return Ok(slot.written());
        }
        match self.cell()?.ask(&WardenRequest::Leave, &[])? {
            WardenReply::Written(paths) => Ok(paths),
            reply => Err(SystemError::new(format!("the sandbox answered {reply:?} when a view ended")).into()),
        }
    }

    pub(crate) fn cell(&mut self) -> Result<&mut Cell> {
        Ok(self.cell.as_mut().ok_or_else(|| SystemError::new("the view has ended"))?)
    }

    fn launch<'b>(&self, cancel: &'b Cancel) -> Launch<'b>
    where
        'a: 'b,
    {
        let limits = &self.sandbox.settings.limits;
        Launch { env: &self.sandbox.env, view_env: self.env.clone(), output_limit: limits.output, cancel }
    }
}

impl Drop for View<'_> {
    fn drop(&mut self) {
        // Without namespaces, a server that is killed leaves its shared memory behind. An error marks the cell as broken.
        let _ = self.stop_services(self.sandbox.settings.backend == Backend::Portable);
        // A cell that still has an abandoned cache mounted must be dropped before that cache is, so it is not reused.
        let reusable = self.cell.take().filter(|cell| !cell.broken && self.keeping.is_none());
        self.sandbox.idle.lock().extend(reusable);
    }
}
