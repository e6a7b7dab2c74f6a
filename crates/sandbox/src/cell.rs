//! Switchback's side of the connection to one warden.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use rustix::fs::{Mode, OFlags};
use switchback_error::{Context, Reason};
use switchback_state::State;

use crate::error::Result;
use crate::process::Pipes;
use crate::protocol::{WardenReply, WardenRequest, WardenSetup, receive, send};
use crate::relay::Relay;
use crate::slot::Slot;
use crate::{Dialogue, SandboxError, View, warden};

pub(crate) struct Cell {
    pub(crate) socket: UnixStream,
    pub(crate) channel_dir: Option<ChannelDir>,
    /// The cell's copy of the tree, on the portable back end.
    pub(crate) slot: Option<Slot>,
    pub(crate) parked: HashMap<String, Pipes>,
    /// Whether communication with the warden has failed. If so, the cell must not be used again.
    pub(crate) broken: bool,
    has_overlays: bool,
    warden: Child,
    relays: Vec<Relay>,
}

/// A directory that a cell's commands can read. It holds the helper files, and a named pipe for their results.
pub(crate) struct ChannelDir {
    pub(crate) dir: PathBuf,
    pub(crate) channel: File,
}

impl ChannelDir {
    pub(crate) fn create(dir: &Path, helpers: &[(&str, &str)]) -> io::Result<Self> {
        fs::create_dir_all(dir.join(Dialogue::FOLDER))?;
        for (name, content) in helpers {
            fs::create_dir_all(dir.join(name).with_file_name(""))?;
            fs::write(dir.join(name), content)?;
            fs::set_permissions(dir.join(name), fs::Permissions::from_mode(0o755))?;
        }
        Ok(Self { dir: dir.to_owned(), channel: named_pipe(&dir.join(View::CHANNEL))? })
    }
}

/// Makes a named pipe, and opens it without blocking.
pub(crate) fn named_pipe(path: &Path) -> io::Result<File> {
    let name = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the name outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // Open it for writing too, so that the pipe does not reach end-of-file when a command closes it.
    Ok(rustix::fs::open(path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

impl Cell {
    pub(crate) fn start(setup: &WardenSetup, channel_dir: Option<ChannelDir>, slot: Option<Slot>) -> Result<Self> {
        let spawn = || -> io::Result<_> {
            let (ours, theirs) = UnixStream::pair()?;
            // Referring to the entry point keeps the linker from dropping it.
            std::hint::black_box(&warden::ENTRY);
            let mut command = std::process::Command::new(warden::own_executable()?);
            std::os::unix::process::CommandExt::arg0(&mut command, "switchback-warden");
            command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
            command.env(warden::MARK, "1").current_dir("/");
            let warden = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            send(&ours, setup, &[])?;
            Ok((ours, warden))
        };
        let (socket, warden) = spawn().context("cannot start the sandbox's helper process")?;
        let has_overlays = matches!(setup, WardenSetup::Overlay(..));
        let parked = HashMap::new();
        let mut cell =
            Self { socket, channel_dir, slot, parked, broken: false, has_overlays, warden, relays: Vec::new() };
        match receive(&cell.socket).map_err(|cause| cell.lost(cause))? {
            (WardenReply::Failed(error), _) => return Err(error.into()),
            (_, listeners) => cell.relays = listeners.into_iter().map(Relay::start).collect(),
        }
        Ok(cell)
    }

    /// Makes the cell show `state`: updates its slot, if it has one, and sends `enter` if its warden has overlays.
    pub(crate) fn show(&mut self, state: &State, enter: &WardenRequest) -> Result<()> {
        if let Some(slot) = &mut self.slot {
            slot.show(state).map_err(|cause| SandboxError::CannotCopyState(Reason::new(cause)))?;
        }
        if self.has_overlays {
            self.ask(enter, &[])?;
        }
        Ok(())
    }

    pub(crate) fn tell(&mut self, request: &WardenRequest, fds: &[BorrowedFd<'_>]) -> Result<()> {
        send(&self.socket, request, fds).map_err(|cause| self.lost(cause))
    }

    pub(crate) fn listen(&mut self) -> Result<WardenReply> {
        receive(&self.socket).map(|(reply, _)| reply).map_err(|cause| self.lost(cause))
    }

    pub(crate) fn ask(&mut self, request: &WardenRequest, fds: &[BorrowedFd<'_>]) -> Result<WardenReply> {
        self.tell(request, fds)?;
        // Skip any pending reports about a process that is no longer of interest.
        loop {
            match self.listen()? {
                WardenReply::Usage(_) | WardenReply::Exited(_) => {}
                WardenReply::Failed(error) => return Err(error.into()),
                reply => return Ok(reply),
            }
        }
    }

    fn lost(&mut self, cause: io::Error) -> SandboxError {
        self.broken = true;
        SandboxError::HelperDied(Reason::new(cause))
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        // When its socket closes, the warden kills all of its processes and exits.
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        let _ = self.warden.wait();
    }
}
