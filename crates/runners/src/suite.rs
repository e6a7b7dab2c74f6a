mod built;
mod costs;
mod footprints;
mod needed_steps;
mod results;
mod services;
mod set_up;
mod unstable_ids;
mod variants;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Digest, Failure, PseudoTest, RepoPath, RepoPathBuf, TestId};
use switchback_instrument::{RECORDS_FILE, Record, RecordKind};
use switchback_sandbox::{Backend, Dialogue, Exit, Output, PORT_TAKEN, Sandbox, View};
use switchback_state::State;

use self::built::{BuildRecords, BuiltView};
pub(crate) use self::footprints::EXAMPLES;
pub use self::footprints::Footprint;
use self::needed_steps::Steps;
use self::services::Setups;
use self::unstable_ids::KnownIds;
pub use self::variants::{SharedRun, VariantOutcome, VariedFunction};
use crate::build::Build;
use crate::build_caches::BuildCaches;
use crate::error::Result;
use crate::reported::trace;
use crate::runner::script_output;
use crate::{
    Focus, Inputs, Mode, Progress, Report, Runner, RunnerError, Spec, TestPlan, TestResult, TestStatus, ignored,
    installed,
};

/// The variable that tells a driver the folder of its pipes.
pub(crate) const DRIVER_VARIABLE: &str = "SWITCHBACK_DRIVER";

/// A project's tests, ready to run on any state of one base.
#[derive(Clone)]
pub struct Suite {
    runner: Arc<dyn Runner>,
    /// The runner's spec or, in a monorepo, the spec of each part.
    specs: Vec<Spec>,
    base: State,
    /// The state without the change that is being made or judged.
    before: State,
    build: Arc<Build>,
    builds: Arc<BuildCaches>,
    build_records: Arc<BuildRecords>,
    setups: Arc<Setups>,
    ids: Arc<KnownIds>,
    /// The outermost ignored paths that views show, other than dependencies and what the build makes.
    ignored: Vec<PathBuf>,
    /// The fingerprint of the installed packages when the suite was set up.
    packages: Digest,
    sandbox: Arc<Sandbox>,
    /// A lock for when views share the host's ports. A run that needs the ports to itself takes it for writing.
    ports: Arc<RwLock<()>>,
    /// See [`Suite::also_run`].
    also: Arc<RwLock<Vec<RepoPathBuf>>>,
    /// See [`Suite::focused_on`].
    focus: Focus,
    progress: Arc<Progress>,
    /// Whether the tests took too long to load when the suite was set up.
    is_large: bool,
}

/// A report, or the problem of a service that has failed.
type RunOutcome = std::result::Result<Report, Problem>;
type Afterwards<'a> = &'a mut dyn FnMut(&mut View<'_>) -> Result<()>;

/// One of the user's commands, and how it ended.
pub struct PlainRun {
    pub command: String,
    pub output: Output,
    /// The name of its suite, in a monorepo.
    suite: Option<String>,
}

impl PlainRun {
    /// Whether `test` belongs to this command.
    pub fn includes(&self, test: &TestId) -> bool {
        self.suite.as_ref().is_none_or(|suite| test.inside(suite).is_some())
    }
}

impl Suite {
    pub fn base(&self) -> &State {
        &self.base
    }

    pub fn runner(&self) -> &dyn Runner {
        &*self.runner
    }

    pub fn sandbox(&self) -> &Arc<Sandbox> {
        &self.sandbox
    }

    /// Whether a state has to be built before its tests can run.
    pub fn is_built(&self) -> bool {
        self.runner.compiles() || !self.build.steps.is_empty()
    }

    /// The labels of the commands that build each state, for use in messages.
    pub fn build_commands(&self) -> BTreeSet<&str> {
        self.build.steps.iter().map(|step| step.label.as_str()).collect()
    }

    /// The problems with detected build steps that were dropped because they do not work.
    pub fn dropped_builds(&self) -> &[Problem] {
        &self.build.dropped
    }

    /// The ignored files that views show, other than dependencies and what the build makes.
    pub fn ignored_files(&self) -> Vec<RepoPathBuf> {
        ignored::files(self.base.base(), &self.ignored)
    }

    /// Fails if packages were installed or removed since the suite was set up. Views share those with the live tree, so
    /// earlier and later runs could then not be compared.
    pub fn check_packages(&self) -> Result<()> {
        if installed::fingerprint(self.base.base()) == self.packages {
            return Ok(());
        }
        Err(RunnerError::PackagesReinstalled)
    }

    /// The same suite with only the tests in `files`. See [`Runner::can_select_files`].
    pub fn focused_on(&self, files: Vec<RepoPathBuf>) -> Self {
        Self { focus: Focus { files, ..Focus::default() }, ..self.clone() }
    }

    /// The same suite with only these `tests`, and those in `files`.
    pub fn part(&self, tests: &[TestId], files: Vec<RepoPathBuf>) -> Self {
        Self { focus: Focus { files, tests: tests.into(), without: Vec::new() }, ..self.clone() }
    }

    pub fn is_whole(&self) -> bool {
        self.focus.is_whole()
    }

    /// The same part of a suite, without the test functions that have these names.
    pub fn without(&self, functions: Vec<String>) -> Self {
        Self { focus: Focus { without: functions, ..self.focus.clone() }, ..self.clone() }
    }

    /// The files that the suite is narrowed to. Empty for the whole suite.
    pub fn focus(&self) -> &[RepoPathBuf] {
        &self.focus.files
    }

    pub fn is_large(&self) -> bool {
        self.is_large
    }

    /// The same suite, with its runs counted in `progress`.
    pub fn counting(&self, progress: &Arc<Progress>) -> Self {
        Self { progress: progress.clone(), ..self.clone() }
    }

    /// Makes these test files part of the suite from now on, whatever the command selects. They replace any others.
    pub fn also_run(&self, files: Vec<RepoPathBuf>) {
        *self.also.write() = files;
    }

    /// The same suite without the files of [`Suite::also_run`], which can then be set apart from this one's.
    pub fn detached(&self) -> Self {
        Self { also: Arc::default(), ..self.clone() }
    }

    /// Whether a runner that is already running would take this plan. It knows nothing of a view's build or services.
    pub fn can_repeat(&self, state: &State, plan: &TestPlan) -> bool {
        self.build.steps.is_empty() && !self.has_services() && self.runner.can_repeat(state, plan)
    }

    /// Repeats a result that a cold run has given. A warm runner can only confirm it, since it may be the cause of any other.
    pub fn confirm(
        &self,
        state: &State,
        plan: &TestPlan,
        is_alike: impl Fn(&Report) -> bool,
        cancel: &Cancel,
    ) -> Result<Report> {
        if self.can_repeat(state, plan) {
            let warm = self.run(state, &TestPlan { mode: Mode::Repeat, ..plan.clone() }, cancel)?;
            if is_alike(&warm) {
                return Ok(warm);
            }
        }
        self.run(state, plan, cancel)
    }

    pub fn run(&self, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report> {
        self.with_known_ids(state, plan, cancel, |plan| self.run_then(state, plan, cancel, &mut |_| Ok(())))
    }

    /// Runs tests, and then calls `afterwards` with their view. A service that fails is the report's trouble only if it
    /// fails twice, and not without the change. If it fails there too, that is an error.
    fn run_then(&self, state: &State, plan: &TestPlan, cancel: &Cancel, afterwards: Afterwards<'_>) -> Result<Report> {
        let lost_a_port = |outcome: &RunOutcome| outcome.as_ref().is_ok_and(lost_a_port);
        let mut run =
            |state: &State| self.retry_on_port_conflict(lost_a_port, || self.run_once(state, plan, cancel, afterwards));
        let mut outcome = run(state)?;
        if outcome.is_err() && plan.mode != Mode::Fast && !cancel.is_cancelled() {
            if state.id() != self.before.id()
                && let Err(problem) = run(&self.before)?
                && !cancel.is_cancelled()
            {
                return Err(RunnerError::Service(problem));
            }
            outcome = run(state)?;
        }
        let cancelled = cancel.is_cancelled();
        Ok(outcome.unwrap_or_else(|problem| Report { trouble: Some(problem), cancelled, ..Report::default() }))
    }

    fn run_once(
        &self,
        state: &State,
        plan: &TestPlan,
        cancel: &Cancel,
        afterwards: Afterwards<'_>,
    ) -> Result<RunOutcome> {
        let mode = if plan.mode == Mode::Repeat && !self.can_repeat(state, plan) { Mode::Cold } else { plan.mode };
        let BuiltView { mut view, failure, mode, written: written_by_build, service_problem } =
            if plan.without_ignored && !self.ignored.is_empty() {
                self.open_without_ignored(state, mode, cancel)?
            } else {
                self.open_after(self.steps_for(state, plan, cancel)?, state, mode, cancel)?
            };
        // If the state does not build, that is the likelier cause, and the report gives it.
        if let Some(problem) = service_problem.filter(|_| failure.is_none()) {
            return Ok(Err(problem));
        }
        let start = Instant::now();
        let run = |view: &mut View<'_>| self.run_in(view, state, &TestPlan { mode, ..plan.clone() }, cancel);
        let mut report = if mode == Mode::Trace {
            let (report, opened) = view.watching(&[], run)?;
            Report { opened, ..report }
        } else {
            run(&mut view)?
        };
        if let Some(problem) = view.dead_service()?.filter(|_| failure.is_none()) {
            return Ok(Err(problem));
        }
        if let Some(failure) = failure {
            // The failed build explains why the runner may have found nothing to run.
            report.trouble = None;
            report.command_succeeded = false;
            report.record(PseudoTest::Build.id(), TestResult::group(TestStatus::Failed(failure)));
        } else if !self.build.steps.is_empty() {
            report.record(PseudoTest::Build.id(), TestResult::group(TestStatus::Passed));
        }
        afterwards(&mut view)?;
        let mut written = view.close()?;
        written.retain(|path| !written_by_build.contains(path));
        Ok(Ok(Report { written, elapsed: start.elapsed(), cancelled: cancel.is_cancelled(), ..report }))
    }

    fn run_in(&self, view: &mut View<'_>, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report> {
        let tests = plan.tests.clone().filter(|tests| !tests.contains(&PseudoTest::Build.id()));
        let also = self.also.read().clone();
        let mut focus = self.focus.clone();
        if !focus.files.is_empty() {
            focus.files.extend(also.iter().cloned());
        }
        let progress = self.progress.clone();
        let plan = TestPlan { tests, focus, also, progress, ..plan.clone() };
        if self.focus.tests.is_empty() {
            return self.runner.run(view, state, &plan, cancel);
        }
        // Most runners cannot select a group, and would run everything in its place.
        if plan.tests.as_ref().is_some_and(|tests| tests.iter().all(|id| id.split_scope().is_some())) {
            return self.runner.run(view, state, &TestPlan { focus: Focus::default(), ..plan }, cancel);
        }
        let mut report = Report::default();
        if !plan.focus.files.is_empty() {
            report = self.runner.run(view, state, &TestPlan { tests: None, ..plan.clone() }, cancel)?;
        }
        let rest: Vec<_> = self.focus.tests.iter().filter(|id| !report.tests.contains_key(id)).cloned().collect();
        if !rest.is_empty() && !plan.is_over(&report) {
            let focus = Focus { files: Vec::new(), ..self.focus.clone() };
            report.merge(self.runner.run(view, state, &TestPlan { tests: Some(rest), focus, ..plan }, cancel)?);
        }
        Ok(report)
    }

    /// Runs tests to see what they depend on.
    pub fn watch(&self, state: &State, plan: TestPlan, cancel: &Cancel) -> Result<Inputs> {
        let mut view = self.open(state, Mode::Cover, cancel)?.view;
        let plan = TestPlan { mode: Mode::Cover, ..self.ids.widen(&plan) };
        let (Report { mut inputs, .. }, opened) = view.watching(&[], |view| self.run_in(view, state, &plan, cancel))?;
        inputs.files.extend(opened.into_iter().flatten());
        inputs.files.retain(|path| state.mode(path).is_some());
        Ok(inputs)
    }

    /// Returns the files among [`Suite::ignored_files`] that the build or the tests open but do not write.
    pub fn ignored_inputs(&self, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<BTreeSet<RepoPathBuf>> {
        let files = self.ignored_files();
        let folders: BTreeSet<_> = files.iter().map(|path| PathBuf::from(path.folder())).collect();
        let cache = if self.build.steps.is_empty() { self.builds.nearest(state) } else { self.builds.base().clone() };
        let mut view = self.sandbox.view(state, Some(&cache))?;
        ignored::remove(&mut view, &self.build.products, cancel)?;
        // Touch the modules, since Python does not open one whose bytecode is up to date.
        let modules: Vec<_> = files.iter().filter(|path| path.ends_with(".py")).map(PathBuf::from).collect();
        ignored::remove_bytecode(&mut view, &modules, cancel)?;
        let removed = view.written()?;
        let (_, opened) = view.watching(&Vec::from_iter(folders), |view| {
            self.build.run(view, state, cancel)?;
            self.start_services(view, cancel)?;
            self.run_in(view, state, plan, cancel)
        })?;
        let written = view.close()?;
        let is_rewritten = |path: &RepoPathBuf| !removed.contains(path) && written.iter().any(|top| path.is_in(top));
        // If file opens cannot be watched, assume that every file was read.
        let opened = opened.map(BTreeSet::from_iter);
        let read = files.into_iter().filter(|path| opened.as_ref().is_none_or(|opened| opened.contains(path)));
        Ok(read.filter(|path| !is_rewritten(path)).collect())
    }

    /// Runs tests on an instrumented state, and returns their report with all that the state recorded.
    pub fn observe(&self, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<(Report, Vec<Record>)> {
        let mut written = String::new();
        let mut read_records = |view: &mut View<'_>| {
            written = script_output(view, r#"cat "${TMPDIR:-/tmp}/$1""#, &[RECORDS_FILE.as_ref()])?;
            Ok(())
        };
        let mut report =
            self.with_known_ids(state, plan, cancel, |plan| self.run_then(state, plan, cancel, &mut read_records))?;
        let mut results: Vec<_> = report.tests.iter_mut().collect();
        results.sort_by_key(|(_, result)| result.order);
        let mut records = Vec::new();
        for (id, result) in results {
            for mut record in std::mem::take(&mut result.records) {
                if record.kind == RecordKind::Ran {
                    record.value = id.to_string();
                }
                records.push(record);
            }
        }
        for mut record in written.lines().filter_map(Record::parse) {
            if let Some(id) = self.ids.of(&record.value).filter(|_| record.kind == RecordKind::Ran) {
                record.value = id.to_string();
            }
            records.push(record);
        }
        Ok((report, records))
    }

    /// Runs tests that start the driver for the file at `path`, until `cancel` fires or the driver ends. `connect` is
    /// given the pipes to the driver before anything starts.
    pub fn run_driver(
        &self,
        state: &State,
        plan: &TestPlan,
        path: &RepoPath,
        connect: impl FnOnce(Dialogue),
        cancel: &Cancel,
    ) -> Result<Report> {
        let mut view = self.open(state, plan.mode, cancel)?.view;
        view.set_env(DRIVER_VARIABLE, view.channel_dir().join(Dialogue::FOLDER));
        view.set_env("SWITCHBACK_DRIVER_ROOT", view.root().to_owned());
        view.set_env("SWITCHBACK_DRIVER_FILE", path.as_str());
        connect(view.open_dialogue()?);
        self.run_in(&mut view, state, &self.ids.widen(plan), cancel)
    }

    /// Whether two files have the same content once `state` is built.
    pub fn are_alike(&self, state: &State, files: [&Path; 2], cancel: &Cancel) -> Result<bool> {
        let mut view = self.open_built(Steps::All, state, Mode::Cold, None, cancel)?.view;
        let compare = r#"{ [ ! -e "$1" ] && [ ! -e "$2" ] || cmp -s "./$1" "./$2"; } && echo alike"#;
        Ok(script_output(&mut view, compare, &files)?.starts_with("alike"))
    }

    /// Runs a shell script in the root folder of a view of `state`, and returns its output.
    pub fn script_output(&self, state: &State, script: &str, args: &[&Path]) -> Result<String> {
        script_output(&mut self.sandbox.view(state, None)?, script, args)
    }

    /// Runs a shell command in the tests' folder and environment, in a view of `state` that lacks the `hidden` paths.
    pub fn run_shell(
        &self,
        state: &State,
        line: &str,
        hidden: &[PathBuf],
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<Output> {
        let mut view = self.open(state, Mode::Cold, cancel)?.view;
        ignored::remove(&mut view, hidden, cancel)?;
        let spec = self.runner.spec();
        let mut command = spec.command(&view).env("UV_OFFLINE", "1").env("CARGO_NET_OFFLINE", "true");
        // A test command such as `.venv/bin/pytest` shows where the project's own interpreter is.
        let program = spec.argv.first().map(Path::new).and_then(Path::parent).filter(|it| it.ends_with("bin"));
        if let Some(folder) = program.map(|folder| command.dir.join(folder)) {
            command = command.env("PATH", format!("{}:{}", folder.display(), spec.var("PATH").unwrap_or_default()));
        }
        command.argv = ["sh", "-c", line].map(Into::into).into();
        let mut output = view.run(&command, timeout, cancel)?;
        output.text = output.text.replace(&*view.root().to_string_lossy(), ".");
        Ok(output)
    }

    /// Runs each of the user's own commands, started cold. See [`Runner::plain`] for `excused`.
    pub fn run_plain(
        &self,
        state: &State,
        excused: &[TestId],
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<Vec<PlainRun>> {
        let lost_a_port = |run: &PlainRun| run.output.exit != Exit::Code(0) && run.output.text.contains(PORT_TAKEN);
        self.retry_on_port_conflict(
            |runs: &Vec<PlainRun>| runs.iter().any(lost_a_port),
            || {
                let mut view = self.open(state, Mode::Cold, cancel)?.view;
                let mut runs = Vec::new();
                for (command, spec) in self.runner.plain(&mut view, excused)?.iter().zip(&self.specs) {
                    let mut output = view.run(command, timeout, cancel)?;
                    output.text = trace::plain(&output.text).replace(&*view.root().to_string_lossy(), ".");
                    let place = if spec.name.is_empty() { String::new() } else { format!(" in {}", spec.name) };
                    let suite = (self.specs.len() > 1).then(|| spec.name.clone());
                    runs.push(PlainRun { command: format!("`{}`{place}", spec.argv.join(" ")), output, suite });
                }
                Ok(runs)
            },
        )
    }

    /// Explains how the sandbox caused a failure on the base, if that can be determined.
    pub fn blame(&self, failure: &Failure) -> Option<Problem> {
        let files = failure.frames.iter().take(5).filter_map(|frame| self.base.read(&frame.path));
        self.sandbox.blame(
            &failure.message,
            &files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect::<String>(),
        )
    }

    /// Calls `run`. If views share the host's ports and the run found a port in use, repeats it while no other run is
    /// active.
    fn retry_on_port_conflict<T>(
        &self,
        lost_a_port: impl Fn(&T) -> bool,
        mut run: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let among_others = self.ports.read();
        let result = run()?;
        drop(among_others);
        if self.sandbox.settings().backend == Backend::Portable && lost_a_port(&result) {
            let _alone = self.ports.write();
            return run();
        }
        Ok(result)
    }
}

fn lost_a_port(report: &Report) -> bool {
    report.failures().any(|(_, failure)| failure.message.contains(PORT_TAKEN))
}
