//! Uses inotify to learn which paths of a copy may have changed, so that a reset need not look at the others.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// One copy takes at most this part of the user's watches, which editors need too.
const SHARE_OF_WATCHES: usize = 8;

pub(super) struct Writes {
    inotify: OwnedFd,
    watched: HashMap<i32, PathBuf>,
    touched: BTreeSet<PathBuf>,
    /// Whether some path could not be watched.
    has_gap: bool,
}

impl Writes {
    /// `None` if the system cannot spare the watches for so many paths.
    pub(super) fn new(paths: usize) -> Option<Self> {
        let limit: usize =
            std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?.trim().parse().ok()?;
        let inotify =
            (paths < limit / SHARE_OF_WATCHES).then(|| inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK));
        Some(Self { inotify: inotify?.ok()?, watched: HashMap::new(), touched: BTreeSet::new(), has_gap: false })
    }

    /// A file needs a watch of its own: its folder hears nothing of a write through a hard link.
    pub(super) fn watch(&mut self, root: &Path, path: &Path, is_folder: bool) {
        let events = if is_folder {
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE
        } else {
            // A write through a memory map shows only when the file is closed.
            WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE
        };
        match inotify::add_watch(&self.inotify, root.join(path), events | WatchFlags::ATTRIB | WatchFlags::DONT_FOLLOW)
        {
            Ok(watch) => _ = self.watched.insert(watch, path.to_owned()),
            Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(_) => self.has_gap = true,
        }
    }

    /// The paths at or below which something may have changed since [`Writes::forget`]. The empty path is the root.
    pub(super) fn touched(&mut self) -> &BTreeSet<PathBuf> {
        let mut buffer = [MaybeUninit::uninit(); 1 << 14];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        loop {
            let event = match events.next() {
                Ok(event) => event,
                Err(Errno::INTR) => continue,
                Err(error) => {
                    self.has_gap |= error != Errno::AGAIN;
                    break;
                }
            };
            // An overflow of the kernel's queue belongs to no watch, and so touches the root.
            let mut path = self.watched.get(&event.wd()).cloned().unwrap_or_default();
            path.extend(event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())));
            self.touched.insert(path);
            if event.events().contains(ReadFlags::IGNORED) {
                self.watched.remove(&event.wd());
            }
        }
        self.touched.extend(self.has_gap.then(PathBuf::new));
        &self.touched
    }

    pub(super) fn forget(&mut self) {
        self.touched();
        self.touched.clear();
    }
}
