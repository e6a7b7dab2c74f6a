//! The part of a cell that changes with each state: its overlays.
//!
//! Each overlay is mounted out of sight and then bind-mounted into place. An overlay is reused if it was not written to
//! and its layers are the same, so a step usually mounts just one.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, XattrFlags};
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};
use switchback_error::{Context, Result};
use switchback_events::RepoPathBuf;

use super::namespaces::{self, Handle, bind_read_only, set_read_only};
use crate::Limits;
use crate::protocol::{MountLayout, MountSource, ViewContents};
use crate::saved_builds::copy_tree;
use crate::snapshot::place_of;

pub(crate) struct Mounts {
    /// The mount points, with parents before children.
    places: Vec<MountPoint>,
    work: Handle,
    scratch: Handle,
    /// A counter for naming directories in `scratch`. The kernel may hold on to an old one, so no name is reused.
    serial: usize,
    /// The name of the snapshot that the overlays have, and the folder of its copy in `scratch`.
    snapshot: Option<(String, PathBuf)>,
}

struct MountPoint {
    target: PathBuf,
    source: Handle,
    kind: MountKind,
    attached: bool,
    overlay: Option<Overlay>,
}

#[derive(Clone, Copy, PartialEq)]
enum MountKind {
    ReadOnly,
    Writable,
    Scratch,
    /// An overlay with cached layers. The number names its subdirectory in each cache.
    Cached(usize),
    Repository(usize),
}

struct Overlay {
    /// The directory that holds the mount point, the edits and, unless it is kept, the upper layer.
    dir: String,
    /// The directory that holds `upper` and `work`.
    writes: String,
    caches: Vec<String>,
    /// Whether the overlay has edits or is being kept as a cache, and so can serve only one state.
    single_use: bool,
}

impl Mounts {
    pub(crate) fn new(layout: &MountLayout, limits: &Limits) -> Result<Self> {
        namespaces::enter(layout.apart)?;
        let host_mounts = mount_points().context("cannot list the mounts")?;
        let work = Handle::open(&layout.work)?;
        let channel_dir = Handle::open(&layout.channel_dir)?;
        let live = |mount: &crate::protocol::Mount| match &mount.source {
            MountSource::Pinned(tree) => Handle::open(tree),
            _ => Handle::open(&mount.target),
        };
        let sources: Vec<_> = layout.mounts.iter().map(live).collect();
        namespaces::seal(&channel_dir, layout.apart)?;
        let (work, scratch) = private_folders(&work, limits).context("cannot set up scratch space")?;
        let mut mounts = Self { places: Vec::new(), work, scratch, serial: 0, snapshot: None };
        let empty_folder = mounts.folder().context("cannot write scratch space")?;
        let empty_file = mounts.scratch.path().join("empty");
        File::create(&empty_file).context("cannot write scratch space")?;
        for (number, (mount, source)) in layout.mounts.iter().zip(sources).enumerate() {
            // Only the repository has to be there; the host may remove anything else at any time.
            let source = match (source, &mount.source) {
                (Err(error), MountSource::Pinned(_)) => return Err(error),
                (Err(_), _) => continue,
                (Ok(source), _) => source,
            };
            let target = PathBuf::from(&mount.target);
            let is_folder = source.path().is_dir();
            let result = match mount.source {
                MountSource::Pinned(_) => mounts.add(target, source, MountKind::Repository(number)),
                MountSource::Hidden => {
                    let empty = Handle::open(if is_folder { Path::new(&empty_folder) } else { &empty_file })?;
                    mounts.add(target, empty, MountKind::ReadOnly)
                }
                MountSource::Writable => mounts.add(target, source, MountKind::Writable),
                MountSource::Fresh => mounts.add_skeleton(target, &source, None),
                MountSource::Cached if is_folder => {
                    mounts.add_live(target, source, MountKind::Cached(number), &host_mounts)
                }
                MountSource::Cached | MountSource::Live => {
                    mounts.add_live(target, source, MountKind::Scratch, &host_mounts)
                }
            };
            result.context(format_args!("cannot prepare {}", mount.target.display()))?;
        }
        // Where two mount points share a target, the one that the layout lists later wins.
        mounts.places.reverse();
        mounts.places.sort_by(|a, b| a.target.cmp(&b.target));
        mounts.places.dedup_by(|a, b| a.target == b.target);
        Ok(mounts)
    }

    fn add(&mut self, target: PathBuf, source: Handle, kind: MountKind) -> io::Result<()> {
        self.places.push(MountPoint { target, source, kind, attached: false, overlay: None });
        Ok(())
    }

    fn add_live(&mut self, target: PathBuf, source: Handle, kind: MountKind, mounts: &[PathBuf]) -> io::Result<()> {
        if !source.path().is_dir() {
            self.add(target, source, MountKind::ReadOnly)
        } else if mounts.iter().any(|mount| mount.starts_with(&target) && *mount != target) {
            self.add_skeleton(target, &source, Some(mounts))
        } else {
            self.add(target, source, kind)
        }
    }

    /// Mounts a stand-in for a directory that has mounts below it, which the kernel refuses as an overlay layer. The
    /// stand-in has the directory's symbolic links and, if `mounts` is given, each other child mounted separately.
    fn add_skeleton(&mut self, target: PathBuf, source: &Handle, mounts: Option<&[PathBuf]>) -> io::Result<()> {
        let skeleton = PathBuf::from(self.folder()?);
        self.add(target.clone(), Handle::open(&skeleton).map_err(io::Error::other)?, MountKind::Scratch)?;
        for entry in fs::read_dir(source.path()).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let kind = entry.file_type()?;
            if let Ok(link) = fs::read_link(entry.path()) {
                std::os::unix::fs::symlink(link, skeleton.join(&name))?;
            } else if let (Some(mounts), Ok(child)) = (mounts, Handle::open(entry.path())) {
                match (kind.is_dir(), kind.is_file()) {
                    (true, _) => fs::create_dir(skeleton.join(&name))?,
                    (_, true) => drop(File::create(skeleton.join(&name))?),
                    _ => continue,
                }
                self.add_live(target.join(name), child, MountKind::Scratch, mounts)?;
            }
        }
        Ok(())
    }

    fn folder(&mut self) -> io::Result<String> {
        self.serial += 1;
        let folder = format!("{}/{}", self.scratch.name(), self.serial);
        fs::create_dir(&folder).map(|()| folder)
    }

    pub(crate) fn enter(&mut self, contents: &ViewContents) -> Result<()> {
        let has_other_snapshot = self.snapshot.as_ref().map(|(name, _)| name) != contents.snapshot.as_ref();
        self.retire(|place, overlay| match place.kind {
            _ if has_other_snapshot => true,
            MountKind::Repository(_) if !contents.files.is_empty() => true,
            MountKind::Repository(_) | MountKind::Cached(_) => {
                contents.keep.is_some() || overlay.caches != contents.caches
            }
            _ => false,
        })?;
        if has_other_snapshot {
            self.load(contents.snapshot.as_ref()).context("cannot put the services' data back")?;
        }
        for index in 0..self.places.len() {
            if !self.places[index].attached {
                let result = self.attach(index, contents);
                let place = &self.places[index];
                match result {
                    // Some file systems cannot be an overlay layer. Such a directory is not essential, so leave it
                    // read-only.
                    Err(_)
                        if place.kind == MountKind::Scratch
                            && place.overlay.is_none()
                            && place.target != Path::new("/tmp") =>
                    {
                        self.places[index].kind = MountKind::ReadOnly;
                        let _ = self.attach(index, contents);
                    }
                    result => result.context(format_args!("cannot mount an overlay on {}", place.target.display()))?,
                }
            }
        }
        Ok(())
    }

    /// Copies a snapshot into scratch space. The work folder may be inside the home or the temporary folder, and the
    /// kernel refuses a layer that is inside another.
    fn load(&mut self, name: Option<&String>) -> io::Result<()> {
        if let Some((_, old)) = self.snapshot.take() {
            fs::remove_dir_all(old)?;
        }
        if let Some(name) = name {
            let copy = PathBuf::from(self.folder()?);
            copy_tree(&self.work.path().join(name), &copy, &|_, _| true)?;
            self.snapshot = Some((name.clone(), copy));
        }
        Ok(())
    }

    /// Copies what has been written in the view into the snapshot `name`.
    pub(crate) fn save(&self, name: &str) -> Result<()> {
        for place in &self.places {
            let Some(overlay) = &place.overlay else { continue };
            let upper = Path::new(&overlay.writes).join("upper");
            if fs::read_dir(&upper).is_ok_and(|mut entries| entries.next().is_some()) {
                copy_tree(&upper, &place_of(&self.work.path().join(name), &place.target), &|_, _| true)
                    .context("cannot keep the services' data")?;
            }
        }
        Ok(())
    }

    /// The folders where services put their Unix sockets. An overlay shows none of the host's as a socket.
    pub(crate) fn socket_folders(&self) -> Vec<&Path> {
        let is_usual = |place: &&MountPoint| {
            matches!(place.kind, MountKind::Repository(_)) || place.target == *"/run" || place.target == *"/tmp"
        };
        let overlaid = self.places.iter().filter(|place| place.overlay.is_some());
        overlaid.filter(is_usual).map(|place| place.target.as_path()).collect()
    }

    /// Unmounts the overlays that were written, serve one state only, or are `unfit`.
    fn retire(&mut self, unfit: impl Fn(&MountPoint, &Overlay) -> bool) -> Result<()> {
        let written = |overlay: &Overlay| {
            fs::read_dir(format!("{}/upper", overlay.writes)).map_or(true, |mut entries| entries.next().is_some())
        };
        let mut detached: Option<PathBuf> = None;
        for place in &mut self.places {
            let stale = place
                .overlay
                .as_ref()
                .is_some_and(|overlay| overlay.single_use || unfit(place, overlay) || written(overlay));
            let mut retire = || -> io::Result<()> {
                // Unmounting a directory also unmounts everything below it.
                if detached.as_ref().is_some_and(|above| place.target.starts_with(above)) {
                    place.attached = false;
                } else if stale && std::mem::take(&mut place.attached) {
                    unmount(&place.target, UnmountFlags::DETACH)?;
                    detached = Some(place.target.clone());
                }
                if let Some(overlay) = place.overlay.take_if(|_| stale) {
                    unmount(format!("{}/merged", overlay.dir), UnmountFlags::DETACH)?;
                    if overlay.writes != overlay.dir {
                        fs::remove_dir_all(format!("{}/work", overlay.writes))?;
                    }
                    fs::remove_dir_all(overlay.dir)?;
                }
                Ok(())
            };
            retire().context("cannot discard a view")?;
        }
        Ok(())
    }

    fn attach(&mut self, index: usize, contents: &ViewContents) -> io::Result<()> {
        if !matches!(self.places[index].kind, MountKind::ReadOnly | MountKind::Writable)
            && self.places[index].overlay.is_none()
        {
            let dir = self.folder()?;
            self.places[index].overlay = Some(self.mount_overlay(&self.places[index], dir, contents)?);
        }
        let place = &mut self.places[index];
        match &place.overlay {
            Some(overlay) => {
                fs::create_dir_all(&place.target)?;
                mount_bind(format!("{}/merged", overlay.dir), &place.target)?;
            }
            None if place.kind == MountKind::Writable => {
                fs::create_dir_all(&place.target)?;
                mount_bind(place.source.path(), &place.target)?;
                set_read_only(&place.target, false)?;
            }
            None if place.target.exists() => bind_read_only(&place.source.path(), &place.target)?,
            None => {}
        }
        place.attached = true;
        Ok(())
    }

    fn mount_overlay(&self, place: &MountPoint, dir: String, contents: &ViewContents) -> io::Result<Overlay> {
        let mut layers = Vec::new();
        let mut writes = dir.clone();
        if matches!(place.kind, MountKind::Repository(_)) && !contents.files.is_empty() {
            layers.push(format!("{dir}/edits"));
            write_edits(Path::new(&layers[0]), contents)?;
        }
        let edited = !layers.is_empty();
        let data = self.snapshot.as_ref().and_then(|(_, copy)| Handle::open(place_of(copy, &place.target)).ok());
        layers.splice(..0, data.as_ref().map(Handle::name));
        if let MountKind::Repository(number) | MountKind::Cached(number) = place.kind {
            let layer = |cache: &String| format!("{}/{cache}/{number}", self.work.name());
            layers.extend(contents.caches.iter().map(|cache| layer(cache) + "/upper"));
            writes = contents.keep.as_ref().map_or(writes, layer);
        }
        layers.push(place.source.name());
        let merged = format!("{dir}/merged");
        let upper = format!("{writes}/upper");
        let work = format!("{writes}/work");
        for folder in [&merged, &upper, &work] {
            fs::create_dir_all(folder)?;
        }
        // An overlay's root takes the mode of its upper layer, and programs check the modes of /tmp and the home
        // directory.
        fs::set_permissions(&upper, fs::Permissions::from_mode(place.source.path().metadata()?.mode() | 0o700))?;
        let options = format!("lowerdir={},upperdir={upper},workdir={work},userxattr,volatile", layers.join(":"));
        mount("overlay", merged, "overlay", MountFlags::empty(), CString::new(options)?.as_c_str())?;
        Ok(Overlay { single_use: edited || writes != dir, dir, writes, caches: contents.caches.clone() })
    }

    /// Ends a view, and lists the paths of the base that were changed in it.
    pub(crate) fn leave(&mut self) -> Result<Vec<RepoPathBuf>> {
        let mut written = Vec::new();
        for place in self.places.iter().filter(|place| matches!(place.kind, MountKind::Repository(_))) {
            if let Some(overlay) = &place.overlay {
                let upper = Path::new(&overlay.writes).join("upper");
                list_written(&upper, &place.source.path(), Path::new(""), &mut written)
                    .context("cannot inspect a view")?;
            }
        }
        // A kept layer must be unmounted before it is pruned. Other overlays can wait for the next state.
        if self.places.iter().flat_map(|place| &place.overlay).any(|overlay| overlay.writes != overlay.dir) {
            self.retire(|_, _| false)?;
        }
        Ok(written)
    }

    pub(crate) fn is_full(&self) -> bool {
        rustix::fs::statvfs(self.scratch.path())
            .is_ok_and(|space| space.f_bavail == 0 || space.f_ffree == 0 && space.f_files > 0)
    }
}

/// Returns handles to a writable mount of the work directory and to scratch space, in that order. Both are mounted at
/// one path and then covered, so only the handles can reach them.
fn private_folders(work: &Handle, limits: &Limits) -> io::Result<(Handle, Handle)> {
    let open = |path: &Path| Handle::open(path).map_err(io::Error::other);
    let hidden = PathBuf::from(namespaces::HIDDEN);
    mount_bind(work.path(), &hidden)?;
    set_read_only(&hidden, false)?;
    let work = open(&hidden)?;
    let size = limits.scratch;
    let tmpfs = CString::new(format!("size={size},nr_inodes={}", (size / 4096).max(4096)))?;
    mount("tmpfs", &hidden, "tmpfs", MountFlags::empty(), tmpfs.as_c_str())?;
    let mut scratch = open(&hidden)?;
    // Before Linux 6.6 a tmpfs cannot hold the attributes that an overlay needs, so scratch space is on disk.
    if rustix::fs::setxattr(&hidden, "user.probe", b"", XattrFlags::empty()).is_err() {
        scratch = open(&tempfile::tempdir_in(work.path())?.keep())?;
    }
    mount("tmpfs", &hidden, "tmpfs", MountFlags::RDONLY, None)?;
    Ok((work, scratch))
}

fn write_edits(layer: &Path, contents: &ViewContents) -> io::Result<()> {
    for file in &contents.files {
        let path = layer.join(&file.path);
        fs::create_dir_all(path.parent().unwrap_or(layer))?;
        let Some((content, mode)) = &file.content else {
            rustix::fs::mknodat(CWD, &path, FileType::CharacterDevice, Mode::empty(), 0)?; // A whiteout.
            continue;
        };
        let mut handle = File::create(&path)?;
        handle.write_all(content)?;
        handle.set_permissions(fs::Permissions::from_mode(*mode))?;
        handle.set_modified(file.stamp)?;
    }
    Ok(())
}

/// Adds to `written` each path of the base that the upper layer hides, even if a test wrote the old bytes back.
fn list_written(upper: &Path, base: &Path, folder: &Path, written: &mut Vec<RepoPathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(upper.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        if base.join(&path).symlink_metadata().is_err() {
            continue;
        }
        let replaced = || rustix::fs::getxattr(entry.path(), "user.overlay.opaque", &mut [0u8; 1]).is_ok();
        if entry.file_type()?.is_dir() && !replaced() {
            list_written(upper, base, &path, written)?;
        } else {
            written.push(RepoPathBuf::from_std_lossy(&path));
        }
    }
    Ok(())
}

fn mount_points() -> io::Result<Vec<PathBuf>> {
    let unescape = |field: &[u8]| {
        let mut parts = field.split(|&b| b == b'\\');
        let mut path = parts.next().unwrap_or_default().to_vec();
        for (octal, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
            path.push(octal.iter().fold(0u8, |byte, digit| byte.wrapping_mul(8) | digit & 7));
            path.extend(rest);
        }
        PathBuf::from(OsString::from_vec(path))
    };
    let table = fs::read("/proc/self/mountinfo")?;
    Ok(table.split(|&b| b == b'\n').filter_map(|line| line.split(|&b| b == b' ').nth(4)).map(unescape).collect())
}
