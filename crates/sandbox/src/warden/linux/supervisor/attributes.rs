//! Lets a command change modes, owners, times and extended attributes only where it may write.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_long;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::SystemCall;

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
enum Naming {
    Descriptor,
    Path,
    /// A path, whose last part is not followed if it is a link.
    Link,
    /// A directory's descriptor and a path relative to it. The number is the index of the `AT_` flags argument, if any.
    At(Option<usize>),
}

const CALLS: &[(c_long, Naming)] = &[
    (libc::SYS_fchmod, Naming::Descriptor),
    (libc::SYS_fchmodat, Naming::At(None)),
    (libc::SYS_fchown, Naming::Descriptor),
    (libc::SYS_fchownat, Naming::At(Some(4))),
    (libc::SYS_utimensat, Naming::At(Some(3))),
    (libc::SYS_setxattr, Naming::Path),
    (libc::SYS_lsetxattr, Naming::Link),
    (libc::SYS_fsetxattr, Naming::Descriptor),
    (libc::SYS_removexattr, Naming::Path),
    (libc::SYS_lremovexattr, Naming::Link),
    (libc::SYS_fremovexattr, Naming::Descriptor),
    // `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr`, whose numbers are the same on every machine.
    (452, Naming::At(Some(3))),
    (463, Naming::At(Some(2))),
    (466, Naming::At(Some(2))),
    (469, Naming::At(Some(4))),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, Naming)] = &[
    (libc::SYS_chmod, Naming::Path),
    (libc::SYS_chown, Naming::Path),
    (libc::SYS_lchown, Naming::Link),
    (libc::SYS_utime, Naming::Path),
    (libc::SYS_utimes, Naming::Path),
    (libc::SYS_futimesat, Naming::At(None)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, Naming)] = &[];

pub(super) fn calls() -> impl Iterator<Item = c_long> {
    CALLS.iter().chain(OLDER_CALLS).map(|(number, _)| *number)
}

pub(super) struct Attributes {
    writable: Vec<PathBuf>,
}

impl Attributes {
    pub(super) fn within(writable: &[OsString]) -> Self {
        let paths = writable.iter().filter_map(|path| Path::new(path).canonicalize().ok());
        // A device such as `/dev/null` may be written to, but its attributes must not be changed.
        Self { writable: paths.filter(|path| path.is_dir() || path.is_file()).collect() }
    }

    pub(super) fn check(&self, call: &SystemCall) -> Result<(), Errno> {
        let (path, follows_link) = named_file(call)?;
        let flags = if follows_link { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
        let file = rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?;
        let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).or(Err(Errno::ACCESS))?;
        let is_nameless = real.is_relative() || rustix::fs::fstat(&file)?.st_nlink == 0;
        if is_nameless || self.writable.iter().any(|folder| real.starts_with(folder)) {
            Ok(())
        } else {
            Err(Errno::ACCESS)
        }
    }
}

/// A path by which the warden reaches the call's file, and whether a link there is followed.
fn named_file(call: &SystemCall) -> Result<(PathBuf, bool), Errno> {
    let (_, naming) = CALLS.iter().chain(OLDER_CALLS).find(|(number, _)| *number == call.number).ok_or(Errno::NOSYS)?;
    let [first, second, ..] = call.args;
    let current = PathBuf::from(format!("/proc/{}/cwd", call.thread));
    match *naming {
        Naming::Descriptor => Ok((call.descriptor(first).into(), true)),
        Naming::Path => Ok((current.join(path_at(call, first)?), true)),
        Naming::Link => Ok((current.join(path_at(call, first)?), false)),
        Naming::At(flags) => {
            let folder = if first as i32 == libc::AT_FDCWD { current } else { call.descriptor(first).into() };
            let path = if second == 0 { PathBuf::new() } else { path_at(call, second)? };
            if path.as_os_str().is_empty() {
                return Ok((folder, true));
            }
            let flags = flags.map_or(0, |index| call.args[index] as i32);
            Ok((folder.join(path), flags & libc::AT_SYMLINK_NOFOLLOW == 0))
        }
    }
}

fn path_at(call: &SystemCall, address: u64) -> Result<PathBuf, Errno> {
    let bytes = call.read(address, libc::PATH_MAX as usize)?;
    let end = bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?;
    let path = Path::new(OsStr::from_bytes(&bytes[..end]));
    // These paths differ for each process, so resolve them for the caller. The C library itself changes modes through
    // them.
    for (own, part) in [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")] {
        if let Ok(rest) = path.strip_prefix(own) {
            return Ok(Path::new("/proc").join(call.thread.to_string()).join(part).join(rest));
        }
    }
    Ok(path.to_owned())
}
