//! The part of a cell that is built once: its namespaces, a read-only root, and a private `/proc` and `/dev`.

use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{Signal, WaitOptions, getegid, geteuid};
use rustix::thread::{CapabilitySet, UnshareFlags};
use switchback_error::{Context, Result};

use crate::protocol::CHANNEL_DIR;

/// A mount point for the warden's own use.
pub(super) const HIDDEN: &str = "/dev/.warden";

/// A file or folder that stays reachable after other mounts cover it. Its name has no character that mount options
/// treat specially.
pub(super) struct Handle(OwnedFd);

impl Handle {
    pub(super) fn open(path: impl AsRef<Path>) -> Result<Self> {
        let fd = rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        fd.map(Self).context(format_args!("cannot open {}", path.as_ref().display()))
    }

    pub(super) fn name(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    pub(super) fn path(&self) -> PathBuf {
        self.name().into()
    }
}

/// Moves into new namespaces. The process that returns is the first in its PID namespace, so when it exits, all the
/// others are killed. Unless `apart` is set, it keeps the host's network.
pub(super) fn enter(apart: bool) -> Result<()> {
    let uid = geteuid().as_raw();
    let gid = getegid().as_raw();
    // SAFETY: the descriptor table is not unshared, and the warden has one thread.
    let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
    unshare(UnshareFlags::NEWUSER).context("cannot create a user namespace")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .context("cannot map the user into its namespace")?;
    let network = if apart { UnshareFlags::NEWNET } else { UnshareFlags::empty() };
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID | network | UnshareFlags::NEWIPC)
        .context("cannot create the mount, PID, network and IPC namespaces")?;
    // SAFETY: the warden has one thread, so the child may run any code.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()).context("cannot start the first process of the namespace"),
        0 => {}
        _ => std::process::exit(i32::from(rustix::process::wait(WaitOptions::empty()).is_err())),
    }
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).context("cannot follow the parent's death")?;
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE).context("cannot make mounts private")
}

/// Makes the host's file system read-only, replaces `/proc` and `/dev`, and drops the capabilities of future commands.
pub(super) fn seal(channel_dir: &Handle, apart: bool) -> Result<()> {
    set_read_only("/", true).context("cannot make the file system read-only")?;
    let plain = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "/proc", "proc", plain, None).context("cannot mount a private /proc")?;
    if apart {
        loopback_up().context("cannot bring up the loopback interface")?;
        // The network namespace outlives a state, so disable TIME_WAIT to free closed ports at once. Best effort.
        let _ = fs::write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
    }
    // Root can write these paths without any capability, so make them read-only.
    for path in ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"].map(|name| Path::new("/proc").join(name)) {
        if path.exists() {
            bind_read_only(&path, &path).context(format_args!("cannot protect {}", path.display()))?;
        }
    }
    devices(channel_dir).context("cannot build a private /dev")?;
    // The warden keeps its capabilities. What it executes gets none, even as root, and can never gain one.
    for capability in 0..64 {
        match rustix::thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << capability)) {
            Err(rustix::io::Errno::INVAL) if capability > 0 => break,
            result => result.context("cannot drop capabilities")?,
        }
    }
    rustix::thread::set_no_new_privs(true).context("cannot forbid new privileges")
}

/// Builds a private `/dev` with only the harmless devices, since a device stays writable on a read-only mount.
fn devices(channel_dir: &Handle) -> io::Result<()> {
    let host = Handle::open("/dev").map_err(io::Error::other)?;
    mount("tmpfs", "/dev", "tmpfs", MountFlags::NOSUID, c"mode=755")?;
    for name in ["null", "zero", "full", "random", "urandom", "tty"] {
        let source = host.path().join(name);
        let target = Path::new("/dev").join(name);
        if source.exists() {
            fs::File::create(&target)?;
            mount_bind(source, target)?;
        }
    }
    for (name, target) in [("fd", "fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")] {
        std::os::unix::fs::symlink(Path::new("/proc/self").join(target), Path::new("/dev").join(name))?;
    }
    for folder in ["/dev/pts", "/dev/shm", CHANNEL_DIR, HIDDEN] {
        fs::create_dir(folder)?;
    }
    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")?;
    std::os::unix::fs::symlink("pts/ptmx", "/dev/ptmx")?;
    mount_bind(channel_dir.path(), CHANNEL_DIR)?;
    set_read_only("/dev", true)
}

pub(super) fn bind_read_only(source: &Path, target: &Path) -> io::Result<()> {
    mount_bind(source, target)?;
    set_read_only(target, true)
}

/// Sets or clears the read-only flag of a mount and of all below it.
pub(super) fn set_read_only(path: impl AsRef<Path>, read_only: bool) -> io::Result<()> {
    let path = CString::new(path.as_ref().as_os_str().as_bytes())?;
    let (attr_set, attr_clr) = if read_only { (libc::MOUNT_ATTR_RDONLY, 0) } else { (0, libc::MOUNT_ATTR_RDONLY) };
    let attr = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    // SAFETY: both pointers are valid for the call, and the size is that of the structure.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &attr,
            size_of_val(&attr),
        )
    })
}

fn loopback_up() -> io::Result<()> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data, valid when zeroed, and is what this request reads.
    check(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()
    })
}

fn check(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
