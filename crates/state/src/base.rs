use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, File, FileType, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use switchback_events::{Cancel, Context, Digest, Error, Result, lock};

use crate::pins::lease;
use crate::scan::{Entry, scan};
use crate::{Project, remove_tree};

/// A private copy of the work tree as it was at one moment. It is kept between runs and updated by difference.
pub struct Base {
    pub project: Project,
    /// The copy. Nothing writes it while this value lives.
    pub tree: PathBuf,
    /// A folder beside the copy, for the holder of this value alone.
    pub workshop: PathBuf,
    /// Dependency folders and very large files. They stay in the live tree, and the copy has an empty stand-in.
    pub shared: Vec<PathBuf>,
    /// All that the copy holds, parents first.
    pub entries: Vec<Pinned>,
    /// What could not be read, and so is missing from the copy.
    pub unreadable: Vec<PathBuf>,
    pub(crate) id: Digest,
    /// The regular files that a patch may change, with their modes.
    files: BTreeMap<String, u32>,
    contents: Mutex<HashMap<String, Arc<[u8]>>>,
    _lease: File,
}

pub struct Pinned {
    pub path: PathBuf,
    pub kind: FileType,
    pub content: Digest,
}

/// What the copy holds for one path.
#[derive(Serialize, Deserialize)]
struct Record {
    /// `None` if the file was so new that it could change again without its times changing.
    stat: Option<Stat>,
    folder: bool,
    content: Digest,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stat {
    inode: u64,
    size: u64,
    mode: u32,
    changed: (i64, i64),
    modified: (i64, i64),
}

impl Stat {
    fn of(m: &Metadata) -> Self {
        let (changed, modified) = ((m.ctime(), m.ctime_nsec()), (m.mtime(), m.mtime_nsec()));
        Self { inode: m.ino(), size: m.len(), mode: m.mode(), changed, modified }
    }
}

type Manifest = HashMap<OsString, Record>;

impl Base {
    /// Pins the project into a free place under `pins`, so that runs side by side never share a copy.
    pub fn pin(project: Project, pins: &Path, cancel: &Cancel) -> Result<Self> {
        let cannot = |cause: io::Error| {
            Error::new(format!("cannot copy the work tree into {}", pins.display()))
                .cause(cause)
                .hint("free some disk space, or set SWITCHBACK_HOME to a folder that you can write")
        };
        let (place, lease) = lease(pins).map_err(cannot)?;
        let (entries, mut unreadable) = scan(&project, cancel)?;
        let manifest = update(&project.root, &place, &entries, cancel).map_err(cannot)?;
        let (mut files, mut pinned, mut shared) = (Vec::new(), Vec::new(), Vec::new());
        for Entry { path, metadata, listed, shared: is_shared } in entries {
            let Some(record) = manifest.get(path.as_os_str()) else {
                unreadable.push(path);
                continue;
            };
            if is_shared {
                shared.push(path.clone());
            } else if let Some(path) = path.to_str().filter(|_| listed && metadata.is_file()) {
                files.push((path.to_owned(), metadata.mode() & 0o777));
            }
            pinned.push(Pinned { path, kind: metadata.file_type(), content: record.content });
        }
        let parts = pinned.iter().map(|it| [it.path.as_os_str().as_encoded_bytes(), &it.content.bytes()].concat());
        Ok(Self {
            project,
            tree: place.join("tree"),
            workshop: place.join("workshop"),
            shared,
            unreadable,
            id: Digest::of([parts.collect::<Vec<_>>().join(&0)]),
            entries: pinned,
            files: files.into_iter().collect(),
            contents: Mutex::default(),
            _lease: lease,
        })
    }

    /// The files that a patch may change: regular, not ignored, and named in UTF-8.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The permission bits of one of [`Base::files`].
    pub fn mode(&self, path: &str) -> Option<u32> {
        self.files.get(path).copied()
    }

    /// The content of one of [`Base::files`].
    pub fn read(&self, path: &str) -> Option<Arc<[u8]>> {
        self.mode(path)?;
        if let Some(content) = lock(&self.contents).get(path) {
            return Some(content.clone());
        }
        let content: Arc<[u8]> = fs::read(self.tree.join(path)).ok()?.into();
        lock(&self.contents).insert(path.to_owned(), content.clone());
        Some(content)
    }

    /// Makes every file newer than anything in a shared build folder. The next build then compiles the pinned
    /// sources, and what the user builds later in the live tree is never taken for them.
    pub fn restamp(&self) -> Result<()> {
        let now = SystemTime::now();
        let stamp = |entry: &Pinned| File::open(self.tree.join(&entry.path))?.set_modified(now);
        self.entries
            .iter()
            .filter(|entry| entry.kind.is_file())
            .try_for_each(stamp)
            .context("cannot set the times of the pinned files")
    }
}

/// Brings the copy in line with `entries`. The manifest is absent while the two disagree, so a kill costs a new copy.
fn update(root: &Path, place: &Path, entries: &[Entry], cancel: &Cancel) -> io::Result<Manifest> {
    let (tree, manifest_path) = (place.join("tree"), place.join("manifest"));
    let stored = fs::read(&manifest_path).ok().and_then(|bytes| postcard::from_bytes::<Manifest>(&bytes).ok());
    let intact = stored.is_some() && tree.is_dir();
    let mut old = stored.filter(|_| intact).unwrap_or_default();
    let (mut new, mut missing) = (Manifest::with_capacity(entries.len()), Vec::new());
    for entry in entries {
        let current = |record: &Record| match entry.metadata.is_dir() {
            true => record.folder,
            false => record.stat == Some(Stat::of(&entry.metadata)),
        };
        match old.remove_entry(entry.path.as_os_str()) {
            Some((path, record)) if current(&record) => drop(new.insert(path, record)),
            _ => missing.push(entry),
        }
    }
    if intact && old.is_empty() && missing.is_empty() {
        return Ok(new);
    }
    remove_tree(&manifest_path)?;
    if !intact {
        remove_tree(&tree)?;
        fs::create_dir(&tree)?;
    }
    old.keys().try_for_each(|path| remove_tree(&tree.join(path)))?;
    let settled =
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(Duration::from_secs(2));
    for entry in missing {
        if cancel.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let target = tree.join(&entry.path);
        remove_tree(&target)?;
        match copy(&root.join(&entry.path), &target, entry) {
            Ok(content) => {
                let stat = (entry.metadata.ctime() < settled.as_secs() as i64).then(|| Stat::of(&entry.metadata));
                new.insert(entry.path.clone().into(), Record { stat, folder: entry.metadata.is_dir(), content });
            }
            Err(error) if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    fs::write(place.join("manifest.new"), postcard::to_stdvec(&new).map_err(io::Error::other)?)?;
    fs::rename(place.join("manifest.new"), manifest_path)?;
    Ok(new)
}

/// Copies one entry and hashes the copy, which, unlike the original, cannot change meanwhile.
fn copy(source: &Path, target: &Path, entry: &Entry) -> io::Result<Digest> {
    if entry.metadata.is_dir() {
        fs::create_dir(target)?;
        return Ok(Digest::of(["folder"]));
    }
    if entry.metadata.is_symlink() {
        let link = fs::read_link(source)?;
        std::os::unix::fs::symlink(&link, target)?;
        return Ok(Digest::of([b"link", link.as_os_str().as_encoded_bytes()]));
    }
    if entry.shared {
        File::create(target)?;
        return Ok(Digest::of([entry.metadata.len().to_le_bytes(), entry.metadata.mtime().to_le_bytes()]));
    }
    reflink_copy::reflink_or_copy(source, target)?;
    let mode = entry.metadata.mode() & 0o777 | 0o400;
    fs::set_permissions(target, Permissions::from_mode(mode))?;
    let file = File::open(target)?;
    // A clone keeps the original's time on some systems, and the copy must not look older than any build of it.
    file.set_modified(SystemTime::now())?;
    let hash = blake3::Hasher::new().update_reader(file)?.finalize();
    Ok(Digest::of([&mode.to_le_bytes()[..], hash.as_bytes()]))
}
