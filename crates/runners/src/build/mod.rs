//! The commands that make what the tests load, such as `dist/` or an extension module. They run in each state's view,
//! without what the user's own build has left, so that each side runs its own code.

pub(crate) mod javascript;
mod make;
mod python;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Failure, FailureKind, RepoPathBuf};
use switchback_sandbox::{Command, Exit, Sandbox, SandboxSettings, View};
use switchback_state::State;
use switchback_text as text;

use crate::error::Result;
use crate::reported::trace;
use crate::runner::script_output;
use crate::{Spec, ignored};

const LONGEST_BUILD: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BuildStep {
    /// The step's name in messages.
    pub label: String,
    pub argv: Vec<String>,
    /// The working directory, relative to the repository root.
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Whether the step was detected rather than configured. A detected step is dropped if it cannot work here.
    pub is_detected: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Build {
    pub(crate) steps: Vec<BuildStep>,
    /// The ignored files and folders of the work tree that the steps make.
    pub(crate) products: Vec<PathBuf>,
    /// Why each detected step that was dropped does not work.
    pub(crate) dropped: Vec<Problem>,
}

impl BuildStep {
    fn detected(label: &str, argv: Vec<String>, dir: &Path, spec: &Spec) -> Self {
        Self { label: label.into(), argv, dir: dir.into(), env: spec.env.clone(), is_detected: true }
    }

    /// Runs the step, and returns its failure if it fails.
    fn run(&self, view: &mut View<'_>, state: &State, cancel: &Cancel) -> Result<Option<Failure>> {
        let mut command = Command::through_shell(&self.argv, view.root().join(&self.dir).components().as_path());
        for (name, value) in [("npm_config_offline", "true"), ("CARGO_NET_OFFLINE", "true"), ("NO_COLOR", "1")] {
            command = command.env(name, value);
        }
        for (name, value) in &self.env {
            command = command.env(name, value);
        }
        let output = view.run(&command, LONGEST_BUILD, cancel)?;
        if output.exit == Exit::Code(0) {
            return Ok(None);
        }
        let said = trace::plain(&output.text);
        let frames = trace::frames(&said, state, view.root(), &[&self.dir]);
        let message = format!("`{}` {}\n{}", self.label, output.exit, text::cut(said.trim(), 4000));
        Ok(Some(Failure { frames, ..Failure::new(FailureKind::Unloadable, message) }))
    }
}

/// Returns the build steps that `specs` configure, or else the ones detected from the files of `state`, without
/// duplicates.
pub(crate) fn steps(state: &State, view: &mut View<'_>, specs: &[Spec]) -> Vec<BuildStep> {
    let mut steps: Vec<BuildStep> = Vec::new();
    for spec in specs {
        let own = spec.build.clone().unwrap_or_else(|| {
            [make::steps(state, view, spec), python::steps(state, spec), javascript::steps(state, spec)].concat()
        });
        for step in own {
            if !steps.iter().any(|known| known.argv == step.argv && known.dir == step.dir) {
                steps.push(step);
            }
        }
    }
    steps
}

impl Build {
    /// Tries `steps` on `state`, to learn which of the `ignored` paths they make, and drops the detected ones that fail
    /// for a reason that is not in the code.
    pub(crate) fn try_steps(
        state: &State,
        steps: Vec<BuildStep>,
        ignored: &[PathBuf],
        settings: &SandboxSettings,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut build = Self { steps, ..Self::default() };
        if ignored.is_empty() && build.steps.iter().all(|step| !step.is_detected) {
            return Ok(build);
        }
        while !build.steps.is_empty() && !cancel.is_cancelled() {
            let (mut products, mut failure) = build.try_without(ignored, state, settings, cancel)?;
            // The build may need an ignored file, such as a config file, so try again with those in place.
            if failure.is_some() && !ignored.is_empty() {
                let written;
                (written, failure) = build.try_as_it_is(state, settings, cancel)?;
                let is_written = |root: &&PathBuf| written.iter().any(|path| path.is_in(root));
                products.extend(ignored.iter().filter(is_written).cloned());
            }
            let is_in_code = |failure: &Failure| failure.frames.iter().any(|frame| !frame.path.ends_with("setup.py"));
            match failure {
                Some((index, failure)) if build.steps[index].is_detected && !is_in_code(&failure) => {
                    let step = build.steps.remove(index);
                    let error =
                        Problem::new(format!("`{}` does not work in the sandbox, so it is not run", step.label));
                    build.dropped.push(error.cause(text::cut(&failure.message, 400)));
                }
                _ => {
                    build.products = products;
                    break;
                }
            }
        }
        Ok(build)
    }

    /// Runs a trial build without the `ignored` paths, as on a fresh checkout. Returns the ones that exist afterwards.
    fn try_without(
        &self,
        ignored: &[PathBuf],
        state: &State,
        settings: &SandboxSettings,
        cancel: &Cancel,
    ) -> Result<TrialBuild<PathBuf>> {
        const LIST_PRESENT: &str =
            r#"for path; do [ -n "$(find "./$path" ! -type d 2>/dev/null | head -n 1)" ] && echo "$path"; done"#;
        let sandbox =
            Sandbox::new(state.base().clone(), SandboxSettings { rebuilt: ignored.to_vec(), ..settings.clone() })?;
        let mut view = sandbox.view(state, None)?;
        ignored::remove(&mut view, ignored, cancel)?;
        let failure = run_steps(&self.steps, &mut view, state, cancel)?;
        let mut present = Vec::new();
        for some in ignored.chunks(500) {
            let paths: Vec<_> = some.iter().map(PathBuf::as_path).collect();
            let listing = script_output(&mut view, LIST_PRESENT, &paths)?;
            present.extend(listing.lines().filter(|line| !line.is_empty()).map(PathBuf::from));
        }
        Ok((present, failure))
    }

    /// Runs a trial build with the user's ignored files in place. Returns the paths that it wrote.
    fn try_as_it_is(
        &self,
        state: &State,
        settings: &SandboxSettings,
        cancel: &Cancel,
    ) -> Result<TrialBuild<RepoPathBuf>> {
        let sandbox = Sandbox::new(state.base().clone(), settings.clone())?;
        let mut view = sandbox.view(state, None)?;
        let failure = run_steps(&self.steps, &mut view, state, cancel)?;
        Ok((view.close()?, failure))
    }

    /// Builds in a view of `state`, on top of whatever is there.
    pub(crate) fn run(&self, view: &mut View<'_>, state: &State, cancel: &Cancel) -> Result<Option<Failure>> {
        self.run_some(0..self.steps.len(), view, state, cancel)
    }

    pub(crate) fn run_some(
        &self,
        steps: Range<usize>,
        view: &mut View<'_>,
        state: &State,
        cancel: &Cancel,
    ) -> Result<Option<Failure>> {
        if steps.is_empty() {
            return Ok(None);
        }
        let run = |view: &mut View<'_>| run_steps(&self.steps[steps], view, state, cancel);
        Ok(python::dropping_old_bytecode(view, state, run)?.map(|(_, failure)| failure))
    }
}

/// Runs the steps in order until one fails, and returns that step's index and failure.
fn run_steps(
    steps: &[BuildStep],
    view: &mut View<'_>,
    state: &State,
    cancel: &Cancel,
) -> Result<Option<(usize, Failure)>> {
    for (index, step) in steps.iter().enumerate() {
        if let Some(failure) = step.run(view, state, cancel)? {
            return Ok(Some((index, failure)));
        }
    }
    Ok(None)
}

/// The paths that a trial build made, and the index and failure of the step that failed, if any.
type TrialBuild<Path> = (Vec<Path>, Option<(usize, Failure)>);
