use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_events::{Digest, TestId};
use switchback_hints::{Error, Result};
use switchback_sandbox::Backend;
use switchback_state::{Base, Project, evict, remove_tree};
use switchback_store::{RunEntry, Store};
use switchback_text as text;

use crate::{local_settings, other_versions};

/// The size limit in bytes for the copies and build caches of all projects together. Beyond it, the least recently used
/// are evicted.
const LARGEST_CACHE: u64 = 10 << 30;

/// How long a test is remembered as flaky.
const FLAKY_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

const ELSEWHERE: &str = "set SWITCHBACK_HOME to a folder outside the project that you can write";

/// What `gc` removed.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Collected {
    pub copies: usize,
    pub bytes: u64,
    pub runs: usize,
}

/// A project, and the places outside it where switchback keeps its runs and its copies.
pub struct OpenProject {
    /// The sandbox that runs use.
    pub backend: Backend,
    /// A revision whose `switchback.toml` counts as trusted. It is for CI, where nobody can run `trust`.
    pub trusted_revision: Option<String>,
    /// The paths that tests and agents may not read, besides the user's credentials.
    pub unreadable: Vec<PathBuf>,
    pub paths: Project,
    state: PathBuf,
    cache: PathBuf,
}

impl OpenProject {
    /// The project at or above `dir`.
    pub fn open(dir: &Path) -> Result<Self> {
        let project = switchback_runners::locate_project(dir)?;
        let folder = |name: &str| {
            std::env::var_os(name).filter(|value| !value.is_empty()).and_then(|value| std::path::absolute(value).ok())
        };
        let place = |variable: &str, in_home: &str, part: &str| -> Result<PathBuf> {
            let standard =
                || Some(folder(variable).or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("switchback"));
            let place = folder("SWITCHBACK_HOME").map(|home| home.join(part)).or_else(standard);
            let place = place
                .ok_or_else(|| Error::new("there is no home folder to keep runs in").hint("set SWITCHBACK_HOME"))?;
            Ok(place.join(Digest::of([project.root.as_os_str().as_encoded_bytes()]).to_string()))
        };
        Ok(Self {
            state: place("XDG_STATE_HOME", ".local/state", "state")?,
            cache: place("XDG_CACHE_HOME", ".cache", "cache")?,
            paths: project,
            backend: Backend::Auto,
            trusted_revision: None,
            unreadable: Vec::new(),
        })
    }

    /// The repository root, which the paths in patches are relative to.
    pub fn root(&self) -> &Path {
        &self.paths.root
    }

    /// A folder in which a server keeps this project's sessions.
    pub fn sessions(&self) -> Result<PathBuf> {
        self.prepare(&self.state.join("sessions"))
    }

    /// The run whose id starts with `prefix`, or the latest.
    pub fn find_run(&self, store: &Store, prefix: Option<&str>) -> Result<RunEntry> {
        // The caller is about to show the run, so learn which values to mask first.
        local_settings::learn(&self.paths, &self.paths.entries()?);
        let wanted = prefix.unwrap_or_default().trim().trim_start_matches("switchback/").to_lowercase();
        let mut found = store.runs()?;
        found.retain(|entry| entry.id.starts_with(&wanted));
        let root = self.paths.root.display();
        match (prefix, &found[..]) {
            (None, []) => {
                Err(Error::new(format!("there are no runs in {root}")).hint("start one with `switchback fix`"))
            }
            (Some(prefix), []) => {
                Err(Error::new(format!("there is no run `{prefix}` in {root}")).hint("`switchback runs` lists them"))
            }
            (None, [entry, ..]) | (_, [entry]) => Ok(entry.clone()),
            (Some(prefix), _) => Err(Error::new(format!(
                "`{prefix}` could be {}",
                text::list_truncated(found.iter().map(|entry| &entry.id))
            ))
            .hint("give more of the id")),
        }
    }

    /// The same project and sandbox, as seen from `dir`.
    pub fn reopen_in(&self, dir: &Path) -> Result<Self> {
        Ok(Self { backend: self.backend, trusted_revision: self.trusted_revision.clone(), ..Self::open(dir)? })
    }

    /// Records `seen` as flaky, and returns all the tests that are known to be flaky in this project.
    pub fn remember_flaky(&self, seen: &[TestId]) -> Result<Vec<String>> {
        let path = self.prepare(&self.state)?.join("flaky.json");
        // Each is kept with the time at which it was last seen.
        let mut known: BTreeMap<String, SystemTime> =
            std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        known.retain(|_, time| time.elapsed().unwrap_or_default() < FLAKY_FOR);
        known.extend(seen.iter().map(|id| (id.to_string(), SystemTime::now())));
        if !seen.is_empty() {
            std::fs::write(&path, serde_json::json!(known).to_string())
                .context(format_args!("cannot write {}", path.display()))?;
        }
        Ok(known.into_keys().collect())
    }

    /// The file that lists the versions of `switchback.toml` which the user has trusted.
    pub fn trust_list(&self) -> Result<PathBuf> {
        Ok(self.prepare(&self.state)?.join("trusted"))
    }

    /// The folder for a run's plan and design doc.
    pub fn run_dir(&self, run: &str) -> Result<PathBuf> {
        self.prepare(&self.state.join("files").join(run))
    }

    /// The folder for one batch's clone, and by default its results. A batch does not pin the folder that it is
    /// started in, so that may be the home folder.
    pub fn batch_dir(&self, name: Digest) -> Result<PathBuf> {
        create(&self.state.join("batches").join(name.to_string()))
    }

    /// Returns the paths that could reveal versions of the project other than `base`: git's history, earlier runs, and
    /// other copies.
    pub fn other_versions(&self, base: &Base) -> Vec<PathBuf> {
        let copies = self.cache.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let others = copies.filter(|copy| copy.canonicalize().is_ok_and(|real| !base.tree.starts_with(real)));
        let git = base
            .shared
            .iter()
            .filter(|path| path.ends_with(".git"))
            .map(|path| self.paths.root.join(path))
            .chain(self.paths.git_dir.clone());
        let related = self.paths.git_dir.iter().flat_map(|_| other_versions::places(self.root(), self.root()));
        others.chain(git).chain(related).chain([self.state.clone(), base.cache_dir.clone()]).collect()
    }

    /// Hides `places`, and this project's earlier runs, from its tests and agents.
    pub fn conceal(&mut self, places: Vec<PathBuf>) {
        self.unreadable = places;
        self.unreadable.push(self.state.clone());
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.prepare(&self.state)?)?)
    }

    /// Removes the idle copies and build caches of every project, and with `keep_runs` this project's older runs.
    pub fn gc(&self, keep_runs: Option<usize>) -> Result<Collected> {
        let freed = evict(self.cache.parent().unwrap_or(&self.cache), 0).context("cannot remove a cached copy")?;
        let runs = match keep_runs {
            Some(keep) => self.store()?.forget_all_but(keep)?,
            None => 0,
        };
        if runs > 0 {
            let kept = self.store()?.runs()?;
            let shelves = self.state.join("files").read_dir();
            let forgotten = shelves
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| kept.iter().all(|run| entry.file_name() != *run.id));
            for entry in forgotten {
                remove_tree(&entry.path()).context("cannot remove a run's files")?;
            }
        }
        Ok(Collected { copies: freed.copies, bytes: freed.bytes, runs })
    }

    pub fn pin(&self, cancel: &Cancel) -> Result<Arc<Base>> {
        let pins = self.prepare(&self.cache)?;
        let base = Base::pin(self.paths.clone(), &pins, cancel)?;
        local_settings::learn(&self.paths, &base.entries);
        // Measuring the cache takes a while, so it is done once an hour. A run does not depend on it.
        let stamp = pins.with_file_name("measured");
        if !stamp
            .metadata()
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() < 3600))
        {
            let _ = std::fs::write(stamp, b"\n").and_then(|()| evict(pins.parent().unwrap_or(&pins), LARGEST_CACHE));
        }
        Ok(Arc::new(base))
    }

    /// Creates one of switchback's own folders. It must be outside the work tree, or pinning would copy it.
    fn prepare(&self, dir: &Path) -> Result<PathBuf> {
        let existing = dir.ancestors().find_map(|dir| dir.canonicalize().ok());
        if existing.is_some_and(|existing| existing.starts_with(&self.paths.root)) {
            return Err(Error::new(format!("switchback's own folder {} would be inside the work tree", dir.display()))
                .hint(ELSEWHERE));
        }
        create(dir)
    }
}

/// Creates a folder that only the user can access, since it holds their code.
fn create(dir: &Path) -> Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir).and_then(|()| dir.canonicalize());
    made.map_err(|cause| Error::new(format!("cannot create {}", dir.display())).cause(cause).hint(ELSEWHERE))
}
