//! Gives each view its services. Their set-up runs once, and later views start from a snapshot of what it wrote, unless
//! their state differs in a file that it read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_sandbox::{Service, Snapshot, View};
use switchback_state::State;

use super::Suite;
use super::built::{BuiltView, differs_only_in_unread};
use super::needed_steps::Steps;
use crate::error::Result;
use crate::{Mode, ignored};

/// The most set-ups that are kept. The first is never dropped.
const MOST_SETUPS: usize = 6;

#[derive(Default)]
pub(super) struct Setups(Mutex<Vec<Setup>>);

/// One start of the services from nothing, with their set-up.
struct Setup {
    state: State,
    /// The files that were read. `None` if it may have been any.
    inputs: Option<BTreeSet<RepoPathBuf>>,
    outcome: SetupOutcome,
}

/// The snapshot, or `None` if each view has to run the set-up itself.
type SetupOutcome = std::result::Result<Option<Snapshot>, Problem>;

impl Setup {
    /// Whether the set-up would go the same way in `state`. A new file may be a migration, so it always counts.
    fn holds_for(&self, state: &State) -> bool {
        differs_only_in_unread(state, &self.state, self.inputs.as_ref())
    }
}

impl Suite {
    pub fn has_services(&self) -> bool {
        !self.sandbox.settings().services.is_empty()
    }

    /// Opens a view in which `state` is built and its services are ready.
    pub(super) fn open(&self, state: &State, mode: Mode, cancel: &Cancel) -> Result<BuiltView<'_>> {
        self.open_after(Steps::All, state, mode, cancel)
    }

    /// Like [`Suite::open`], with only these `steps` of the build.
    pub(super) fn open_after(&self, steps: Steps, state: &State, mode: Mode, cancel: &Cancel) -> Result<BuiltView<'_>> {
        let outcome = if self.has_services() { self.setup_for(state, mode, cancel)? } else { Ok(None) };
        let mut built = self.open_built(steps, state, mode, outcome.as_ref().ok().and_then(Option::as_ref), cancel)?;
        // A fork server would keep its connections to the services of an earlier view.
        if self.has_services() && mode == Mode::Fast {
            built.mode = Mode::Cold;
        }
        built.service_problem = match outcome {
            Ok(_) => self.start_services(&mut built.view, cancel)?,
            Err(problem) => Some(problem),
        };
        Ok(built)
    }

    pub(super) fn start_services(&self, view: &mut View<'_>, cancel: &Cancel) -> Result<Option<Problem>> {
        // A set-up runs the project's own tools, as the suite of its folder finds them.
        let services = &self.sandbox.settings().services;
        let dirs: Vec<_> =
            services.iter().filter(|service| !service.setup.is_empty()).map(|service| &service.dir).collect();
        let spec = self.specs.iter().find(|spec| dirs.contains(&&spec.dir)).or(self.specs.first());
        Ok(view.start_services(spec.map_or(&BTreeMap::new(), |spec| &spec.env), cancel)?)
    }

    fn setup_for(&self, state: &State, mode: Mode, cancel: &Cancel) -> Result<SetupOutcome> {
        let mut setups = self.setups.0.lock();
        if let Some(setup) = setups.iter().find(|setup| setup.holds_for(state)) {
            return Ok(setup.outcome.clone());
        } else if mode == Mode::Fast && !setups.is_empty() {
            // Most candidates are run once, so their snapshots would serve no other view.
            return Ok(Ok(None));
        }
        let setup = self.set_up_services(state, cancel)?;
        let outcome = setup.outcome.clone();
        if !cancel.is_cancelled() {
            setups.push(setup);
        }
        if setups.len() > MOST_SETUPS {
            setups.remove(1);
        }
        Ok(outcome)
    }

    fn set_up_services(&self, state: &State, cancel: &Cancel) -> Result<Setup> {
        let BuiltView { mut view, written: generated, .. } =
            self.open_built(Steps::All, state, Mode::Cold, None, cancel)?;
        view.forget_bytecode()?;
        let modules = state.files().filter(|path| path.extension() == "py");
        let caches: BTreeSet<_> = modules.map(|path| path.folder().as_std_path().join("__pycache__")).collect();
        let (problem, opened) = view.watching(&Vec::from_iter(caches), |view| self.start_services(view, cancel))?;

        let reads_project = |service: &Service| service.how_to_install.is_none() || !service.setup.is_empty();
        let inputs = if self.is_built() && self.sandbox.settings().services.iter().any(reads_project) {
            // What was built can be run without opening its sources.
            Some(state.files().filter(|path| !ignored::is_prose(path)).map(RepoPath::to_owned).collect())
        } else {
            opened.map(|opened| opened.into_iter().map(source_of).collect::<BTreeSet<_>>())
        };
        let root = &state.base().project.root;
        let is_output = |path: &Path| {
            let is_rebuilt = |product: &PathBuf| root.join(product) == path;
            let is_generated = || generated.iter().any(|file| root.join(file) == path);
            self.runner.is_output(path) || self.build.products.iter().any(is_rebuilt) || is_generated()
        };
        let outcome = match problem {
            Some(problem) => Err(problem),
            None => Ok(view.into_snapshot(&is_output)?),
        };
        Ok(Setup { state: state.clone(), inputs, outcome })
    }
}

/// The module that a file of Python bytecode stands for. Any other file stands for itself.
fn source_of(path: RepoPathBuf) -> RepoPathBuf {
    let module = path.file_name().split('.').next().unwrap_or_default();
    if path.folder().file_name() == "__pycache__" { path.folder().folder().join(&format!("{module}.py")) } else { path }
}
