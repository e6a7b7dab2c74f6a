//! Names the cache of a suite's results after all that they depend on, besides the state.

use std::ffi::OsStr;
use std::path::PathBuf;

use switchback_events::Digest;
use switchback_languages::Language;
use switchback_state::Stat;

use super::Suite;
use crate::{ResultCache, installed};

/// The version of the cached results' format. Change it whenever that format changes.
const LAYOUT: u32 = 3;
/// The variable that names a folder for the results, which CI saves and restores.
const FOLDER_VARIABLE: &str = "SWITCHBACK_RESULTS";
/// The starts of the variables by which CI services and their hosts tell one job from the next. Their values count only
/// if the project's code names them.
const JOB_VARIABLES: &[&str] = &[
    "GITHUB_",
    "RUNNER_",
    "ACTIONS_",
    "CI_",
    "GITLAB_",
    "CIRCLE_",
    "BUILDKITE_",
    "HOSTNAME",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SYSTEMD_EXEC_PID",
];

impl Suite {
    /// Opens the cache of results for these commands, environments and dependencies, and for the given `situation`.
    ///
    /// A folder that moves between machines cannot go by the times of files, so it goes by sizes and versions.
    pub fn results(&self, situation: Digest) -> ResultCache {
        let base = self.base.base();
        let shared_folder = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let is_shared = shared_folder.is_some();
        let mut setting = format!("{LAYOUT} {} {:?}", env!("CARGO_PKG_VERSION"), self.build.steps);
        setting += &format!("{:?} {:?}", self.focus, self.also.read());
        for spec in self.specs.iter().chain([self.runner.spec()]) {
            let find = |program| which::which_in(program, spec.var("PATH"), base.project.root.join(&spec.dir)).ok();
            let path = spec.argv.first().and_then(find).and_then(|path| path.canonicalize().ok());
            let stat = path.as_deref().and_then(Stat::at);
            let size = stat.as_ref().map(|stat| stat.size);
            setting += &format!("{spec:?} {path:?} {size:?} {:?}", stat.filter(|_| !is_shared));
        }
        let is_of_job = |name: &OsStr| JOB_VARIABLES.iter().any(|start| name.to_string_lossy().starts_with(start));
        let is_in_code = |name: &OsStr| {
            let mut sources = self.base.files().filter(|path| Language::of(path).is_some());
            let finder = memchr::memmem::Finder::new(name.as_encoded_bytes());
            sources.any(|path| finder.find(&self.base.read(path).unwrap_or_default()).is_some())
        };
        let sandbox = self.sandbox.fingerprint(|name| !is_shared || !is_of_job(name) || is_in_code(name));
        let dependencies = if is_shared { installed::versions(base) } else { base.dependencies() };
        let name = Digest::of([situation, Digest::of([setting]), sandbox, dependencies].map(Digest::bytes));
        // Old files in the cache's folder are removed, so it must not be one that the user keeps other things in.
        let folder = shared_folder.map_or(base.cache_dir.join("results"), |folder| folder.join("switchback-results"));
        ResultCache::open(&folder, name)
    }
}
