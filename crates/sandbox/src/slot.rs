//! The portable back end: a copy of the tree at a stable path. It is kept between runs, and reset by replacing only the
//! files that differ.

mod reset;
#[cfg_attr(not(target_os = "linux"), path = "slot/no_writes.rs")]
mod writes;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use switchback_events::{Digest, RepoPathBuf};
use switchback_state::{Base, Stat, remove_tree};

use self::reset::Contents;
use self::writes::Writes;
use crate::protocol::AllowedPaths;
use crate::workspace_links;
use crate::{Backend, Dialogue, SandboxSettings, View, gradle_home, guest, neighbours, secrets};

/// Folders under the home folder that programs expect to write in.
const WRITTEN_AT_HOME: &[&str] = &[".config", ".local", ".local/share", ".local/state"];
/// The name of the ledger's file. Change it whenever the layout of a slot changes.
const LEDGER: &str = "ledger-4";
const CACHES: &[&str] = &["__pycache__", "node_modules", "target", "venv"];

pub(crate) struct Slot {
    pub(crate) root: PathBuf,
    base: Arc<Base>,
    /// The directory that holds the copy and its build output.
    dir: PathBuf,
    /// The temporary directory, emptied for each state. Its path is short, since tests put sockets in it.
    pub(crate) temporary: PathBuf,
    /// See [`SandboxSettings`].
    open: bool,
    guest: bool,
    unreadable: Vec<PathBuf>,
    /// Whether commands get a throw-away home directory.
    has_own_home: bool,
    /// What a copy of the base holds.
    contents: Contents,
    /// Where the state that was shown last differs from the base. `None` until one is shown.
    differing: Option<BTreeSet<PathBuf>>,
    writes: Option<Writes>,
    ledger: HashMap<OsString, Placed>,
}

/// A ledger entry: the content that was put at a path, and its metadata at that time.
#[derive(Serialize, Deserialize)]
struct Placed {
    content: Digest,
    look: Appearance,
    stamp: SystemTime,
}

/// The metadata that shows whether a path has changed: `Ok` with a file's `Stat`, or `Err` with a directory's mode. A
/// directory does not count as changed when its contents do.
type Appearance = Result<Stat, u32>;

fn look(stat: Stat) -> Appearance {
    if stat.is_dir() { Err(stat.mode) } else { Ok(stat) }
}

impl Slot {
    pub(crate) fn open(base: &Arc<Base>, number: usize, settings: &SandboxSettings) -> io::Result<Self> {
        let &SandboxSettings { open, guest, backend, .. } = settings;
        let dir = base.cache_dir.join(if guest { "guest-slots" } else { "slots" }).join(number.to_string());
        // The ledger is on disk only while the slot is not in use, so a slot left by a killed process is rebuilt.
        let ledger = fs::read(dir.join(LEDGER)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        remove_tree(&if ledger.is_some() { dir.join(LEDGER) } else { dir.clone() })?;
        let root = neighbours::place_of_copy(&dir.join("tree"), &base.project.root);
        for folder in [&root, &dir.join("site"), &dir.join("bytecode")] {
            fs::create_dir_all(folder)?;
        }
        if !guest {
            neighbours::link(&dir.join("tree"), &root, &base.project.root)?;
        }
        fs::write(dir.join("site/sitecustomize.py"), include_str!("sitecustomize.py"))?;
        if ledger.is_none() {
            // The sources are placed after this copy, so they are newer than the build, and only dependencies are
            // reused.
            copy_build(&dir.with_file_name("seed"), &dir.join("build"))?;
        }
        if !guest {
            gradle_home::link_into(&dir.join("build/gradle"))?;
        }
        let temporary = tempfile::Builder::new().prefix("switchback-").tempdir()?.keep().canonicalize()?;
        let mut links = workspace_links::for_copy(base, &root);
        let rebuilt = settings.rebuilt.iter().filter(|path| base.shared.contains(path));
        links.extend(rebuilt.map(|path| (path.clone(), None)));
        let ledger = ledger.unwrap_or_default();
        let unreadable = settings.unreadable.clone();
        let has_own_home = !open || guest && backend == Backend::Portable;
        Ok(Self {
            root,
            base: base.clone(),
            dir,
            temporary,
            open,
            guest,
            unreadable,
            has_own_home,
            contents: reset::contents(base, links),
            differing: None,
            writes: None,
            ledger,
        })
    }

    pub(crate) fn allowed_paths(&self, channel_dir: &Path) -> AllowedPaths {
        let devices = ["null", "zero", "full", "tty", "ptmx", "pts", "shm"].map(|name| Path::new("/dev").join(name));
        let mut writable = vec![
            self.root.clone(),
            self.temporary.clone(),
            channel_dir.join(View::CHANNEL),
            channel_dir.join(Dialogue::FOLDER),
        ];
        writable.extend(["build", "bytecode"].map(|name| self.dir.join(name)).into_iter().chain(devices));
        let mut hidden: Vec<OsString> = secrets::files()
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| !self.base.project.root.starts_with(path))
            .map(Into::into)
            .collect();
        if self.open {
            hidden.clear();
        }
        if self.open && !self.guest {
            let project = &self.base.project;
            let kept: Vec<_> = [&project.root].into_iter().chain(&project.git_dir).map(Into::into).collect();
            writable.extend(all_but(&kept));
        }
        AllowedPaths {
            writable: writable.into_iter().map(Into::into).collect(),
            hidden,
            apart: !self.open,
            temporary: self.temporary.clone().into(),
        }
    }

    /// Rewrites a command's arguments and environment to point at the copy instead of the original tree.
    pub(crate) fn redirect(&self, argv: &mut [OsString], env: &mut Vec<(OsString, OsString)>) {
        let original = &self.base.project.root;
        for word in argv {
            let inside = Path::new(word).strip_prefix(original).ok();
            if let Some(inside) = inside.filter(|path| !self.base.shared.iter().any(|shared| path.starts_with(shared)))
            {
                *word = self.root.join(inside).into();
            }
        }
        let mut python_path = self.dir.join("site").into_os_string();
        for (_, theirs) in env.iter().filter(|(name, _)| name == "PYTHONPATH") {
            python_path.extend([":".as_ref(), theirs.as_os_str()]);
        }
        let mut forced = vec![
            ("SWITCHBACK_ORIGINAL", original.clone()),
            ("SWITCHBACK_COPY", self.root.clone()),
            ("PYTHONPATH", python_path.into()),
            ("PYTHONPYCACHEPREFIX", self.dir.join("bytecode")),
            ("CARGO_TARGET_DIR", self.dir.join("build")),
            ("CARGO_BUILD_BUILD_DIR", self.dir.join("build")),
            ("GOCACHE", self.dir.join("build/go")),
            ("TMPDIR", self.temporary.join("tmp")),
        ];
        if self.has_own_home {
            let home = self.temporary.join("home");
            forced.extend(guest::home::variables(&home).filter(|_| self.guest));
            forced.extend([
                ("XDG_CACHE_HOME", home.join(".cache")),
                ("UV_CACHE_DIR", home.join(".cache/uv")),
                ("HOME", home.clone()),
            ]);
            forced.extend(gradle_home::variables(self.dir.join("build/gradle")));
            // Cargo rebuilds a dependency whose path has changed, so these two keep their real paths.
            let is_set = |name: &str| env.iter().any(|(known, _)| known == name);
            let real = |(name, folder): (&'static str, &str)| {
                Some((name, std::env::home_dir()?.join(folder))).filter(|_| !is_set(name))
            };
            forced.extend([("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")].into_iter().filter_map(real));
        }
        env.retain(|(name, _)| forced.iter().all(|(forced, _)| name != forced));
        env.extend(forced.into_iter().map(|(name, value)| (name.into(), value.into())));
    }

    /// Recreates the temporary directory, and a home directory made of links to the real one.
    fn reset_home_and_temp(&self) -> io::Result<()> {
        let home = self.temporary.join("home");
        let hidden = secrets::files();
        for folder in [&home, &self.temporary.join("tmp")] {
            remove_tree(folder)?;
            fs::create_dir(folder)?;
        }
        if self.guest {
            return if self.has_own_home { guest::home::populate(&home, &self.unreadable) } else { Ok(()) };
        }
        // Cargo offers tests this folder to write in, and what one state's tests wrote must not reach another's.
        remove_tree(&self.dir.join("build/tmp"))?;
        fs::create_dir_all(self.dir.join("build/tmp"))?;
        for folder in WRITTEN_AT_HOME.iter().chain(&[".cache"]) {
            fs::create_dir(home.join(folder))?;
        }
        for (real, folder) in std::env::home_dir()
            .iter()
            .flat_map(|real| WRITTEN_AT_HOME.iter().chain(&[""]).map(move |folder| (real, folder)))
        {
            for entry in real
                .join(folder)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| !hidden.contains(&entry.path()))
            {
                // This fails for the directories that were just created, which is intended.
                let _ = symlink(entry.path(), home.join(folder).join(entry.file_name()));
            }
        }
        Ok(())
    }

    pub(crate) fn name(&self) -> &std::ffi::OsStr {
        self.dir.file_name().unwrap_or_default()
    }

    pub(crate) fn is_as_placed(&self, path: &Path, metadata: &fs::Metadata) -> bool {
        self.ledger.get(path.as_os_str()).is_some_and(|placed| placed.look == look(Stat::from(metadata)))
    }

    /// Removes the Python bytecode of the files in the copy.
    pub(crate) fn forget_bytecode(&self) -> io::Result<()> {
        remove_tree(&self.dir.join("bytecode").join(self.root.strip_prefix("/").unwrap_or(&self.root)))
    }

    /// The new or changed regular files, with their contents. New hidden files, caches and very large files are left
    /// out.
    pub(crate) fn made(&self) -> io::Result<Vec<(RepoPathBuf, Vec<u8>)>> {
        const LARGEST: u64 = 2 << 20;
        let mut files = Vec::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.root.join(&folder))? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                let metadata = entry.metadata()?;
                let path = folder.join(&name);
                let is_litter = name.starts_with('.') || CACHES.contains(&&*name);
                match self.ledger.get(path.as_os_str()) {
                    None if is_litter => {}
                    _ if self.base.shared.contains(&path) => {}
                    _ if metadata.is_dir() => folders.push(path),
                    Some(placed) if placed.look == look(Stat::from(&metadata)) => {}
                    _ if !metadata.is_file() => {}
                    None if metadata.len() > LARGEST => {}
                    _ => files.push((RepoPathBuf::from_std_lossy(&path), fs::read(entry.path())?)),
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Saves this slot's build as the seed for new slots, unless there already is a seed.
    pub(crate) fn share_build(&self) -> io::Result<()> {
        let seed = self.dir.with_file_name("seed");
        let partial = self.dir.with_file_name("seed.partial");
        if seed.exists() {
            return Ok(());
        }
        remove_tree(&partial)?;
        copy_build(&self.dir.join("build"), &partial)?;
        fs::rename(partial, seed)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Remove the temporary directory here, since a warden in namespaces cannot.
        let _ = remove_tree(&self.temporary);
        // Without a ledger the next run makes a new copy.
        let _ = postcard::to_stdvec(&self.ledger).map(|bytes| fs::write(self.dir.join(LEDGER), bytes));
    }
}

/// Paths that together cover the whole file system except `left_out`. Landlock has only allow rules, so to exclude a
/// path, each of its siblings and its ancestors' siblings has to be listed.
pub(crate) fn all_but(left_out: &[OsString]) -> Vec<PathBuf> {
    let mut named = Vec::new();
    let mut open = vec![PathBuf::from("/")];
    while let Some(path) = open.pop() {
        if !left_out.iter().any(|out| Path::new(out).starts_with(&path)) {
            named.push(path);
        } else if !left_out.iter().any(|out| path == *out) {
            // A rule on a link would be a rule on what it points to.
            open.extend(
                path.read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path())
                    .filter(|path| !path.is_symlink()),
            );
        }
    }
    named
}

/// Copies a directory tree, keeping modification times. A missing `from` counts as empty.
fn copy_build(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in from.read_dir().into_iter().flatten() {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let to = to.join(entry.file_name());
        if metadata.is_dir() {
            copy_build(&entry.path(), &to)?;
        } else if metadata.is_file() {
            reflink_copy::reflink_or_copy(entry.path(), &to)?;
            File::open(to)?.set_modified(metadata.modified()?)?;
        }
    }
    Ok(())
}
