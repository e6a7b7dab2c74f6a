//! Uses inotify to record which files commands open, whatever language they are written in.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use switchback_events::RepoPathBuf;

pub(in crate::warden) struct Opens {
    inotify: OwnedFd,
    folders: HashMap<i32, OsString>,
    seen: BTreeSet<RepoPathBuf>,
    has_missed_some: bool,
}

impl Opens {
    /// Starts watching those of `folders` that exist. They are relative to `root`. `None` if the system does not allow
    /// so many watches.
    pub(in crate::warden) fn watch(root: &Path, folders: Vec<OsString>) -> Option<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let mut watched = HashMap::new();
        for folder in folders {
            match inotify::add_watch(&inotify, root.join(&folder), WatchFlags::OPEN) {
                Ok(watch) => _ = watched.insert(watch, folder),
                Err(Errno::NOSPC | Errno::NOMEM) => return None,
                Err(_) => {}
            }
        }
        Some(Self { folders: watched, inotify, seen: BTreeSet::new(), has_missed_some: false })
    }

    /// The kernel's queue is short, so call this often.
    pub(in crate::warden) fn read_events(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 1 << 14];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        for _ in 0..20_000 {
            let Ok(event) = events.next() else { break };
            self.has_missed_some |= event.events().contains(ReadFlags::QUEUE_OVERFLOW) || self.seen.len() >= 100_000;
            let name = event.file_name().filter(|_| !event.events().contains(ReadFlags::ISDIR));
            if let Some((name, folder)) = name.zip(self.folders.get(&event.wd())).filter(|_| !self.has_missed_some) {
                self.seen.insert(RepoPathBuf::from_std_lossy(&Path::new(folder).join(&*name.to_string_lossy())));
            }
        }
    }

    /// The files that were opened. `None` if there were too many to record.
    pub(in crate::warden) fn finish(mut self) -> Option<Vec<RepoPathBuf>> {
        self.read_events();
        (!self.has_missed_some).then(|| self.seen.into_iter().collect())
    }
}
