//! Finds a project's suites, tries each, and writes them into a new `switchback.toml`.

mod candidates;
mod file;
mod services;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_hints::{Error, Result};
use switchback_sandbox::Sandbox;
use switchback_settings::{Config, FILE, ServiceTable};
use switchback_state::{State, write_atomically};

use self::trial::Trial;
use crate::Workspace;

/// The options of `switchback init`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct InitOptions {
    /// The test command, if it is not to be detected.
    pub command: Vec<String>,
    /// Replace the file if there is one.
    pub force: bool,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Initialized {
    pub path: PathBuf,
    /// False if the file already existed, in which case no suite was tried.
    pub written: bool,
    pub suites: Vec<TriedSuite>,
    /// What the user should know, a sentence each.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct TriedSuite {
    /// The suite's folder, relative to the folder of `switchback.toml`.
    pub dir: String,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The command that makes what the tests load. It is empty if that is left to be detected.
    pub build: Vec<String>,
    /// The `[[service]]` tables that it needs.
    pub(crate) services: Vec<ServiceTable>,
    /// The file that the command was taken from, such as a workflow.
    pub source: Option<String>,
    pub green: usize,
    pub red: usize,
    pub seconds: f64,
    /// Whether the suite was still running when its time was up, so that the counts are of its first tests.
    pub sampled: bool,
    /// Why the suite is left out of the file.
    pub error: Option<Error>,
    /// Why no test of the suite passes, if it is in the file all the same.
    pub trouble: Option<Error>,
    /// Why some of the suite's tests cannot pass in the sandbox.
    pub blocked: Option<Error>,
}

impl TriedSuite {
    /// The names of the services that it needs.
    pub fn services(&self) -> Vec<&str> {
        self.services.iter().filter_map(|service| service.name.as_deref()).collect()
    }

    fn works(&self) -> bool {
        self.error.is_none() && self.trouble.is_none()
    }
}

/// Writes a new `switchback.toml` with the suites that work. If no suite starts, nothing is written. If `cancel` fires,
/// the suites that have been tried by then are written. `progress` is called with each step.
pub fn init(
    workspace: &Workspace,
    options: &InitOptions,
    cancel: &Cancel,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Initialized> {
    let project = &workspace.paths;
    let path = workspace.paths.dir.join(FILE);
    if path.symlink_metadata().is_ok() && !options.force {
        return Config::read(workspace).map(|_| Initialized { path, written: false, suites: vec![], notes: vec![] });
    }
    progress("looking for test suites");
    let state = State::of(workspace.pin(cancel)?);
    let top = project.relative(&project.dir).unwrap_or_default();
    let config = Config::of(workspace, &state.with([(top.join(FILE), None)].into()))?;
    let found = if options.command.is_empty() {
        let sandbox = Sandbox::new(state.base().clone(), config.sandbox(workspace.backend))?;
        candidates::detected(&state, &mut sandbox.view(&state, None)?, &top)
    } else {
        config.specs(project, &options.command)?.into_iter().map(|spec| candidates::typed(&state, &top, spec)).collect()
    };
    let images: BTreeSet<_> = found.iter().flat_map(|candidates| &candidates.services.unknown_images).collect();
    let notes = Vec::from_iter((!images.is_empty()).then(|| {
        format!(
            "the project also runs {}, which switchback has no local server for; if the tests need one, install it and add a \
             `[[service]]` with its `command` and `ready`",
            switchback_text::list(images)
        )
    }));
    let trial = Trial { state: &state, workspace, top: &top, cancel, progress };
    let mut suites = Vec::from_iter(found.into_iter().map(|candidates| trial.best(candidates)));
    if suites.iter().any(TriedSuite::works) {
        // One suite that cannot load would send every change to review. One whose service fails has no red test, and stays.
        for suite in suites.iter_mut().filter(|suite| suite.trouble.is_some() && suite.red > 0) {
            suite.error = suite.trouble.take();
        }
    }
    if suites.iter().all(|suite| suite.error.is_some()) {
        let none = Error::new(format!("no test suite was found in {}", project.dir.display()))
            .hint("name its command, as in `switchback init -- make test`");
        return Err(suites.into_iter().find_map(|suite| suite.error).unwrap_or(none));
    }
    write_atomically(&path, file::text(&suites).as_bytes()).context(format_args!("cannot write {}", path.display()))?;
    workspace.trust(true)?;
    Ok(Initialized { path, written: true, suites, notes })
}
