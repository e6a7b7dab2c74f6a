//! The protocol between switchback and a warden: length-prefixed messages over a socket pair.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, SystemTime};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use switchback_error::SystemError;
use switchback_events::RepoPathBuf;

use crate::{Exit, Limits};

/// The path at which a cell's `ChannelDir` directory appears inside its namespaces.
pub(crate) const CHANNEL_DIR: &str = "/dev/switchback";

/// The first message to a warden.
#[derive(Serialize, Deserialize)]
pub(crate) enum WardenSetup {
    /// Commands may do anything that the user may.
    Unconfined,
    /// Commands run in namespaces. The warden answers with a listening socket for each of the layout's host ports.
    Overlay(MountLayout, Limits),
    /// Commands are confined without namespaces. The last field lists the host's ports that they may reach.
    Portable(AllowedPaths, Limits, Vec<u16>),
}

/// The paths that commands may access when there are no namespaces to confine them.
#[derive(Serialize, Deserialize)]
pub(crate) struct AllowedPaths {
    pub(crate) writable: Vec<OsString>,
    /// Paths that commands may not even read.
    pub(crate) hidden: Vec<OsString>,
    /// Whether the host's network, sockets and processes are out of reach.
    pub(crate) apart: bool,
    /// The warden removes this folder when it ends.
    pub(crate) temporary: OsString,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MountLayout {
    /// The mounts, with parents before children.
    pub(crate) mounts: Vec<Mount>,
    /// The folder that holds kept caches.
    pub(crate) work: OsString,
    /// The folder shown at [`CHANNEL_DIR`].
    pub(crate) channel_dir: OsString,
    pub(crate) host_ports: Vec<u16>,
    /// Whether the host's network and sockets are out of reach.
    pub(crate) apart: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) target: OsString,
    pub(crate) source: MountSource,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum MountSource {
    /// The pinned base, under a state's edits and a cache.
    Pinned(OsString),
    /// The host's directory at the target, with the build cache layered over it.
    Cached,
    /// The host's directory or file at the target. Writes to a directory are discarded; a file is read-only.
    Live,
    /// A writable directory that holds only the symbolic links from the host's directory.
    Fresh,
    /// An empty, read-only folder or file.
    Hidden,
    /// The host's own directory. Writes to it persist.
    Writable,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum WardenRequest {
    /// Show a state. Answered by `Done`.
    Enter(ViewContents),
    /// Start a command on the three descriptors sent with this message. Answered by `Started`.
    Spawn(Program),
    /// Like `Spawn`, for a process that is not watched and that outlives later commands.
    SpawnService(Program),
    /// Answered by `Ended`.
    EndedServices,
    /// End every service. Answered by `Done`.
    StopServices { gently: bool },
    /// Copy all that was written in the view into this folder of the work folder. Answered by `Done`.
    Snapshot { name: String },
    /// Watch a parked process again, as if it had just been started.
    Resume { pid: i32 },
    /// Stop watching, and exempt every process that is alive now from later stops. Answered by `Done`.
    Park,
    /// Kill every process but the services, or only those that are not parked. Answered by `Stopped`.
    Stop { parked_too: bool },
    /// Start recording the files that are opened in these directories under `root`. Answered by `Done`.
    Watch { root: OsString, folders: Vec<OsString> },
    /// Stop recording opened files. Answered by `Opened`.
    Unwatch,
    /// End the view. Answered by `Written`.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Program {
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) dir: OsString,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ViewContents {
    pub(crate) files: Vec<ViewFile>,
    /// Names of caches in the work folder, newest first.
    pub(crate) caches: Vec<String>,
    /// The name of a new cache that receives the view's writes, instead of scratch space.
    pub(crate) keep: Option<String>,
    /// The name of a snapshot in the work folder, to lay over the caches.
    pub(crate) snapshot: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ViewFile {
    pub(crate) path: RepoPathBuf,
    /// The file's bytes and mode. `None` if the state has no such file.
    pub(crate) content: Option<(Vec<u8>, u32)>,
    pub(crate) stamp: SystemTime,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum WardenReply {
    Done,
    Failed(SystemError),
    Started {
        pid: i32,
    },
    /// CPU time of the watched processes so far. Sent every few milliseconds.
    Usage(Duration),
    Exited(Exit),
    Stopped {
        parked_alive: bool,
    },
    /// Files and folders of the base that were written, replaced or removed.
    Written(Vec<RepoPathBuf>),
    /// `None` if some opens may have been missed.
    Opened(Option<Vec<RepoPathBuf>>),
    /// The services that have ended by themselves, by their pids.
    Ended(Vec<(i32, Exit)>),
}

pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let frame = [&(body.len() as u64).to_le_bytes()[..], &body].concat();
    let mut sent = 0;
    if !fds.is_empty() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(64))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(fds));
        let flags = rustix::net::SendFlags::empty();
        sent =
            rustix::io::retry_on_intr(|| rustix::net::sendmsg(socket, &[IoSlice::new(&frame)], &mut control, flags))?;
    }
    socket.write_all(&frame[sent..])
}

pub(crate) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 8];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(64))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = rustix::net::RecvFlags::empty();
    let got = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut control, flags)
    })?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            fds.extend(received);
        }
    }
    for fd in &fds {
        rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?;
    }
    socket.read_exact(&mut length[got.bytes..])?;
    let mut body = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, fds))
}
