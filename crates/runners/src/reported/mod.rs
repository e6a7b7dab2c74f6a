//! Runners that are started once, and whose own report is then read. A [`ReportFormat`] says how to ask for that report
//! and how to read it.

pub(crate) mod any;
mod bun;
#[cfg(test)]
mod fuzzed;
pub(crate) mod go;
pub(crate) mod javascript;
mod junit;
mod servers;
mod tap;
pub(crate) mod trace;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Digest, Failure, FailureKind, PseudoTest, RepoPathBuf, TestId};
use switchback_languages::Language;
use switchback_sandbox::{Command, Exit, Limit, ProcessEvent, SandboxSettings, View};
use switchback_state::State;
use switchback_text as text;

use self::servers::Server;
use crate::build_caches::BuildScope;
use crate::error::Result;
use crate::plan::Stopwatch;
use crate::report::cut_short;
use crate::runner::script_output;
use crate::{Focus, Mode, Report, Runner, Spec, TestPlan, TestResult, TestStatus, TimeLimit};

/// The maximum number of bytes that a runner may send on the channel.
const LONGEST_REPORT: usize = 256 << 20;

pub(crate) struct ReportFormat {
    /// Changes the user's command so that it reports, and runs little more than the plan asks for.
    prepare: fn(&mut Command, &mut CommandRun<'_, '_>) -> Result<()>,
    read: fn(&mut CommandRun<'_, '_>) -> Result<()>,
    /// The test or file that has failed, if a line on the channel or of the output says so. The path is the view's root.
    failure_in: fn(&str, &State, &Spec, &Path) -> Option<TestId>,
    /// Changes the command so that it builds, but runs no test. The path is the view's root. Returns whether that was possible.
    build_only: Option<fn(&mut Command, &BuildScope, &Path) -> bool>,
    /// What has to be built for a focus.
    build_scope: fn(&Focus) -> BuildScope,
    /// Whether `prepare` supports [`TestPlan::reorder`].
    can_reorder: bool,
    /// Whether `prepare` supports [`TestPlan::focus`] for a command.
    can_select_files: fn(&Spec) -> bool,
    focus_adds_no_tests: fn(&Spec) -> bool,
    /// Runs the command again for tests that its first run never reached.
    run_rest: fn(&mut CommandRun<'_, '_>, &Command, &Cancel) -> Result<()>,
    /// A file name in the [`Runner::traced_language`]. Empty if there is none.
    traced_file: &'static str,
    traces_in_one_process: bool,
    server: Option<Server>,
    /// See [`Runner::run_variants`].
    run_variants: Option<RunVariants>,
}

type RunVariants = fn(&mut CommandRun<'_, '_>, usize, &Cancel) -> Result<Vec<Report>>;

impl ReportFormat {
    /// Creates the format of a runner that has no build step, cannot reorder or select tests, and never needs a second run.
    const fn new(
        prepare: fn(&mut Command, &mut CommandRun<'_, '_>) -> Result<()>,
        read: fn(&mut CommandRun<'_, '_>) -> Result<()>,
    ) -> Self {
        Self {
            prepare,
            read,
            failure_in: |_, _, _, _| None,
            build_only: None,
            build_scope: |_| BuildScope::All,
            can_reorder: false,
            can_select_files: |_| false,
            focus_adds_no_tests: |_| false,
            run_rest: |_, _, _| Ok(()),
            traced_file: "",
            traces_in_one_process: false,
            server: None,
            run_variants: None,
        }
    }
}

pub(crate) struct Reported {
    spec: Spec,
    format: &'static ReportFormat,
    /// The folders that hold build output. Empty for a language that is not compiled.
    build_dirs: Vec<PathBuf>,
    /// Whether the format's server suits this project, once that has been asked.
    suits_server: OnceLock<bool>,
    server_failures: AtomicUsize,
}

impl Reported {
    fn new(spec: Spec, format: &'static ReportFormat, build_dirs: Vec<PathBuf>) -> Self {
        Self { spec, format, build_dirs, suits_server: OnceLock::new(), server_failures: AtomicUsize::new(0) }
    }

    fn boxed(spec: Spec, format: &'static ReportFormat, build_dirs: Vec<PathBuf>) -> Box<dyn Runner> {
        Box::new(Self::new(spec, format, build_dirs))
    }

    /// The server to try for a run.
    fn server(&self, state: &State, plan: &TestPlan) -> Option<&Server> {
        let server = self.format.server.as_ref()?;
        let base = || State::of(state.base().clone());
        let works = *self.suits_server.get_or_init(|| (server.suits)(&base(), &self.spec))
            && self.server_failures.load(Ordering::Relaxed) < servers::MOST_FAILURES;
        (works && server.fits(state, plan)).then_some(server)
    }
}

/// One run of the command.
struct CommandRun<'a, 'v> {
    view: &'a mut View<'v>,
    state: &'a State,
    spec: &'a Spec,
    format: &'static ReportFormat,
    plan: &'a TestPlan,
    /// A unique path in the view, for a report or a marker file.
    scratch: PathBuf,
    /// What the command printed.
    output: String,
    /// The lines that the command wrote to the channel, the pipe that the sandbox gives it for reports.
    lines: Vec<String>,
    exit: Exit,
    report: Report,
}

impl Runner for Reported {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn configure_sandbox(&self, settings: &mut SandboxSettings) {
        settings.helpers.extend([
            ("reporter.mjs", include_str!("reporter.mjs")),
            ("hook.cjs", include_str!("hook.cjs")),
            ("jest-filter.cjs", include_str!("jest-filter.cjs")),
            ("vitest-filter.mjs", include_str!("vitest-filter.mjs")),
            ("mocha.cjs", include_str!("mocha.cjs")),
            ("init.gradle", include_str!("init.gradle")),
            ("nextest.toml", any::NEXTEST_SETTINGS),
            ("go-exec", include_str!("go-exec.sh")),
        ]);
        if self.format.server.is_some() {
            settings.helpers.extend(servers::HELPERS);
        }
        settings.build_dirs.extend(self.build_dirs.iter().cloned());
    }

    fn compiles(&self) -> bool {
        !self.build_dirs.is_empty()
    }

    fn warm(&self, view: &mut View<'_>, focus: &Focus, cancel: &Cancel) -> Result<bool> {
        let mut command = self.spec.command(view);
        let scope = self.build_scope(focus);
        if self.format.build_only.is_some_and(|build_only| build_only(&mut command, &scope, view.root())) {
            view.run(&command, Duration::from_secs(3600), cancel)?;
        }
        Ok(true)
    }

    fn build_scope(&self, focus: &Focus) -> BuildScope {
        (self.format.build_scope)(focus)
    }

    fn is_output(&self, path: &Path) -> bool {
        self.build_dirs.iter().any(|dir| path.starts_with(dir))
    }

    fn plain(&self, view: &mut View<'_>, _excused: &[TestId]) -> Result<Vec<Command>> {
        Ok(vec![self.spec.command(view)])
    }

    fn can_select_files(&self) -> bool {
        (self.format.can_select_files)(&self.spec)
    }

    fn focus_adds_no_tests(&self) -> bool {
        self.can_select_files() && (self.format.focus_adds_no_tests)(&self.spec)
    }

    fn can_reorder(&self) -> bool {
        self.format.can_reorder
    }

    fn traced_language(&self) -> Option<&'static Language> {
        Language::of(self.format.traced_file.as_ref())
    }

    fn traces_in_one_process(&self) -> bool {
        self.format.traces_in_one_process
    }

    fn can_repeat(&self, state: &State, plan: &TestPlan) -> bool {
        self.server(state, plan).is_some()
    }

    fn can_run_variants(&self) -> bool {
        self.format.run_variants.is_some()
    }

    fn run_variants(
        &self,
        view: &mut View<'_>,
        state: &State,
        plan: &TestPlan,
        count: usize,
        cancel: &Cancel,
    ) -> Result<Vec<Report>> {
        let mut job = CommandRun::new(view, state, self, plan);
        self.format.run_variants.map_or(Ok(Vec::new()), |run| run(&mut job, count, cancel))
    }

    fn run(&self, view: &mut View<'_>, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report> {
        let mut job = CommandRun::new(view, state, self, plan);
        if plan.mode.may_be_warm()
            && let Some(server) = self.server(state, plan)
            && (server.run(&mut job, &self.server_failures, cancel)? || plan.mode == Mode::Host)
        {
            return Ok(job.report);
        }
        let mut command = self.spec.command(job.view);
        (self.format.prepare)(&mut command, &mut job)?;
        let silence = job.follow(&command, cancel)?;
        if job.exit != Exit::Cancelled {
            (self.format.read)(&mut job)?;
        }
        job.report.command_succeeded = job.exit == Exit::Code(0) && plan.is_whole() && plan.mode == Mode::Cold;
        job.account_for_exit(silence);
        (self.format.run_rest)(&mut job, &command, cancel)?;
        let mut report = job.report;
        if let Some(chosen) = plan
            .tests
            .as_ref()
            .filter(|_| plan.focus.tests.is_empty())
            .filter(|tests| tests.iter().all(|id| report.tests.get(id).is_some_and(|result| !result.group)))
        {
            let chosen = chosen.iter().collect::<std::collections::HashSet<_>>();
            let is_sound = report.passed(&PseudoTest::Run.id());
            report
                .tests
                .retain(|id, result| chosen.contains(id) || result.group && (result.failure().is_none() || !is_sound));
        }
        Ok(report)
    }
}

impl<'a, 'v> CommandRun<'a, 'v> {
    fn new(view: &'a mut View<'v>, state: &'a State, runner: &'a Reported, plan: &'a TestPlan) -> Self {
        Self {
            scratch: view.root().join(format!(".report-{}", Digest::of([format!("{:?}", SystemTime::now())]))),
            view,
            state,
            spec: &runner.spec,
            format: runner.format,
            plan,
            output: String::new(),
            lines: Vec::new(),
            exit: Exit::Cancelled,
            report: Report::default(),
        }
    }

    /// Runs the command until it exits, or produces no output for too long. Returns the longest time without output.
    fn follow(&mut self, command: &Command, cancel: &Cancel) -> Result<TimeLimit> {
        let timeouts = &self.plan.timeouts;
        let allowance =
            timeouts.for_test(&PseudoTest::Run.id(), false).plus(timeouts.set_up).plus(TimeLimit::seconds(1, 1));
        let root = self.view.root().to_owned();
        let note_failure = |line: &str| {
            if let Some(id) = (self.format.failure_in)(line, self.state, self.spec, &root) {
                self.plan.progress.note_failure(id);
            }
        };
        let mut process = self.view.start(command, cancel)?;
        let mut watch = Stopwatch::start(&process);
        let mut longest = TimeLimit::default();
        let mut bytes_seen = 0;
        let mut sent = 0;
        let mut printed = 0;
        self.exit = loop {
            let progress = process.next()?;
            longest = longest.max(watch.read(&process));
            if process.printed() > printed {
                trace::plain(&process.text_after(printed)).lines().for_each(note_failure);
                printed = process.printed();
            }
            match progress {
                ProcessEvent::Ended(exit) => break exit,
                ProcessEvent::Line(line) if sent <= LONGEST_REPORT => {
                    sent += line.len() + size_of::<String>();
                    note_failure(&line);
                    self.lines.push(line);
                }
                ProcessEvent::Line(_) => process.kill(Exit::Limit(Limit::Output))?,
                ProcessEvent::Tick => watch.overrun(&process, allowance).map_or(Ok(()), |exit| process.kill(exit))?,
            }
            if std::mem::replace(&mut bytes_seen, process.printed() + sent as u64) != bytes_seen {
                watch = Stopwatch::start(&process);
            }
        };
        self.output = trace::plain(&process.text());
        Ok(longest)
    }

    /// Records the command's exit, so that a failed command always has a failure in its report. If tests failed, the
    /// judge finds out whether they are the only reason, by running the command itself.
    fn account_for_exit(&mut self, took: TimeLimit) {
        let is_explained = self.report.failures().next().is_some();
        let status = match self.exit {
            Exit::Code(0) => TestStatus::Passed,
            Exit::Code(_) if is_explained => TestStatus::Passed,
            Exit::Code(126 | 127) if self.report.tests.is_empty() => {
                let error = Problem::new(format!("`{}` {}", self.spec.argv.join(" "), self.exit));
                self.report.trouble =
                    Some(error.cause(text::cut(self.output.trim(), 2000)).hint("install the project's tools first"));
                return;
            }
            Exit::Code(_) => {
                let kind =
                    if trace::is_compiler_error(&self.output) { FailureKind::Unloadable } else { FailureKind::Failed };
                self.failed(kind, &format!("the command {}\n{}", self.exit, self.output.trim()), "")
            }
            exit => TestStatus::Failed(cut_short(exit, took, &self.output)),
        };
        self.report.record(PseudoTest::Run.id(), TestResult { took, ..TestResult::group(status) });
    }

    /// Builds a failed status, with the locations that `message` names. File names in `message` may be relative to
    /// `folder`, which is relative to the repository root.
    fn failed(&self, kind: FailureKind, message: &str, folder: &str) -> TestStatus {
        let message = trace::plain(message);
        let frames = trace::frames(&message, self.state, self.view.root(), &[Path::new(folder), &self.spec.dir]);
        TestStatus::Failed(Failure { frames, ..Failure::new(kind, text::cut(message.trim(), 4000)) })
    }

    /// Makes a path or a `file://` URL relative to the repository root.
    fn relative(&self, path: &str) -> RepoPathBuf {
        let path = Path::new(path.trim_start_matches("file://"));
        RepoPathBuf::from_std_lossy(path.strip_prefix(self.view.root()).unwrap_or(path))
    }

    /// Runs a shell script in the view, and returns its output.
    fn script_output(&mut self, script: &str, args: &[&Path]) -> Result<String> {
        script_output(self.view, script, args)
    }

    /// The chosen tests, each as its scope and the rest of its id. `None` if all have to run.
    fn chosen(&self) -> Option<Vec<(&str, &str)>> {
        self.plan.tests.as_ref()?.iter().map(TestId::split_scope).collect()
    }
}

/// Inserts `options` after `word`. Returns whether the command contains `word`.
fn insert_after(command: &mut Command, word: &str, options: impl IntoIterator<Item = String>) -> bool {
    let Some(at) = command.argv.iter().position(|given| given == word) else { return false };
    command.argv.splice(at + 1..at + 1, options.into_iter().map(Into::into));
    true
}

fn seconds(seconds: f64) -> TimeLimit {
    Duration::try_from_secs_f64(seconds.min(1e6)).unwrap_or_default().into()
}
