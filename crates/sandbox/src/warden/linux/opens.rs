//! Uses inotify to record which files commands open, whatever language they are written in.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use switchback_events::RepoPathBuf;

pub(in crate::warden) struct Opens {
    inotify: OwnedFd,
    folders: HashMap<i32, OsString>,
    seen: BTreeSet<RepoPathBuf>,
}

impl Opens {
    /// Starts watching `folders`, which are relative to `root`. Any beyond the system's limit on watches are not
    /// watched.
    pub(in crate::warden) fn watch(root: &Path, folders: Vec<OsString>) -> Option<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let watch =
            |folder: OsString| Some((inotify::add_watch(&inotify, root.join(&folder), WatchFlags::OPEN).ok()?, folder));
        Some(Self { folders: folders.into_iter().filter_map(watch).collect(), inotify, seen: BTreeSet::new() })
    }

    /// Reads pending events, and returns all the files opened so far. The kernel's queue is short, so call this often.
    pub(in crate::warden) fn seen(&mut self) -> &BTreeSet<RepoPathBuf> {
        let mut buffer = [MaybeUninit::uninit(); 1 << 14];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        for _ in 0..20_000 {
            let Ok(event) = events.next() else { break };
            let name = event.file_name().filter(|_| !event.events().contains(ReadFlags::ISDIR));
            if let Some((name, folder)) = name.zip(self.folders.get(&event.wd())).filter(|_| self.seen.len() < 100_000)
            {
                self.seen.insert(RepoPathBuf::from_std_lossy(&Path::new(folder).join(&*name.to_string_lossy())));
            }
        }
        &self.seen
    }
}
