//! Keeps a test runner alive from one state to the next, so that a few tests can run without its start-up.
//!
//! The user's own command starts the server, in a view of the base. For each run, the file `orders` gets lines of fields
//! that tabs part: `root PATH`, `base PATH`, `isolate`, `bail`, `changed PATH` and `test SCOPE NAME`. Then the server reads `run` on its standard input, or
//! `stop` if that takes too long. On the channel it sends results in its runner's format, and these lines:
//!
//! | line | meaning |
//! |---|---|
//! | `ready` | it has started |
//! | `loading` | it does work that no state can make endless, such as compiling |
//! | `begin MILLISECONDS` | tests start, and loading their file has taken so long before |
//! | `done` | the run is over |
//! | `unfit` | it cannot start, or cannot test this state |

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{Failure, FailureKind, RepoPath, TestId};
use switchback_languages::Source;
use switchback_sandbox::{Command, Dialogue, Exit, Process, ProcessEvent, View};
use switchback_state::State;

use super::CommandRun;
use crate::error::Result;
use crate::ignored::is_prose;
use crate::plan::Stopwatch;
use crate::report::cut_short;
use crate::suite::DRIVER_VARIABLE;
use crate::{Mode, Report, Spec, TestPlan, TestResult, TestStatus, TimeLimit, Until, is_configuration};

pub(super) const HELPERS: &[(&str, &str)] = &[
    ("server.cjs", include_str!("servers/server.cjs")),
    ("vitest-server.mjs", include_str!("servers/vitest-server.mjs")),
    ("vitest-worker.mjs", include_str!("servers/vitest-worker.mjs")),
    ("jest-server.cjs", include_str!("servers/jest-server.cjs")),
    ("node-server.cjs", include_str!("servers/node-server.cjs")),
    ("MavenServer.java", include_str!("servers/MavenServer.java")),
    ("ChosenTests.java", include_str!("servers/ChosenTests.java")),
    ("JUnit4Tests.java", include_str!("servers/JUnit4Tests.java")),
    ("JUnit5Tests.java", include_str!("servers/JUnit5Tests.java")),
];

/// A cold run ends the server, and its next start costs as much again. So it is given up after this many in a row.
pub(super) const MOST_FAILURES: usize = 3;
const NAME: &str = "runner";
const TIME_TO_LOAD: TimeLimit = TimeLimit::seconds(240, 120);
const TIME_TO_STOP: TimeLimit = TimeLimit { cpu: Duration::MAX, wall: Duration::from_millis(250) };

pub(super) struct Server {
    /// Whether the project's command can be turned into this server.
    pub(super) suits: fn(&State, &Spec) -> bool,
    /// Whether the server sees a change to this file of the base.
    pub(super) takes: fn(&State, &RepoPath) -> bool,
    pub(super) prepare: fn(&mut Command, &Spec, &View<'_>),
    pub(super) read: fn(&mut CommandRun<'_, '_>) -> Result<()>,
}

#[derive(PartialEq)]
enum Answer {
    Ready,
    Done,
    /// The tests went on for this long, and were stopped.
    Hung(Exit, TimeLimit),
    None,
}

impl Server {
    /// Whether to try the server for this run.
    pub(super) fn fits(&self, state: &State, plan: &TestPlan) -> bool {
        let is_fit = |path: &RepoPath| {
            if state.base().mode(path).is_none() || state.mode(path).is_none() {
                // A file of tests may come or go. A chosen one that the server lacks is missed in its report.
                let code = state.read(path).or_else(|| state.base().read(path));
                let source = code.and_then(|code| Source::parse(path, code));
                source.is_some_and(|source| source.nodes.iter().any(|node| node.test))
            } else {
                is_prose(path) || !is_configuration(state, path) && (self.takes)(state, path)
            }
        };
        let are_tests = |tests: &Vec<TestId>| !tests.is_empty() && tests.iter().all(|id| id.split_scope().is_some());
        plan.tests.as_ref().is_some_and(are_tests) && state.changes().iter().all(|edit| is_fit(&edit.path))
    }

    /// Runs the plan's tests, and returns whether `job` now has their results. `failures` counts the runs in a row that
    /// the server could not answer.
    pub(super) fn run(&self, job: &mut CommandRun<'_, '_>, failures: &AtomicUsize, cancel: &Cancel) -> Result<bool> {
        if !job.view.has_parked(NAME) && !self.start(job, cancel)? {
            failures.fetch_add(if cancel.is_cancelled() { 0 } else { MOST_FAILURES }, Ordering::Relaxed);
            return Ok(false);
        }
        job.view.post("orders", orders(job, job.state).as_bytes())?;
        let tests = job.plan.tests.as_deref().unwrap_or_default();
        let timeouts = &job.plan.timeouts;
        let allowance = timeouts.for_tests(tests).plus(timeouts.for_set_up());
        let mut process = job.view.resume(NAME, cancel)?;
        process.send(b"run\n");
        let answer = follow(&mut process, allowance, &mut job.lines)?;
        if answer == Answer::None {
            tracing::debug!("the server gave no answer: {}", switchback_text::cut(&process.text(), 2000));
        }
        process.park(NAME, false)?;
        (self.read)(job)?;
        job.lines.clear();

        let has_ended = |id: &TestId| job.report.passed(id) || job.report.failure(id).is_some();
        let unfinished = tests.iter().find(|id| !has_ended(id));
        let fails = |is_group: bool| {
            job.report.tests.iter().any(|(id, result)| {
                result.group == is_group && result.failure().is_some() && (is_group || tests.contains(id))
            })
        };
        // A failure to compile or load that names no place in the project may be the server's own.
        let is_placed =
            |(_, failure): (_, &Failure)| failure.kind == FailureKind::Unloadable && !failure.frames.is_empty();
        let does_not_load = job.plan.mode == Mode::Fast && job.report.failures().any(is_placed);
        let is_whole = match (answer, unfinished) {
            (Answer::Hung(exit, took), Some(id)) => {
                let result = TestResult { took, ..TestResult::new(TestStatus::Failed(cut_short(exit, took, ""))) };
                job.report.tests.insert(id.clone(), result);
                // A repeat has generous limits, so the server itself may be what is stuck.
                job.plan.mode == Mode::Fast
            }
            (Answer::Done, None) => !fails(true),
            (Answer::Done, Some(_)) => {
                does_not_load || job.plan.until == Until::FirstFailure && fails(false) && !fails(true)
            }
            _ => false,
        };
        if is_whole {
            failures.store(0, Ordering::Relaxed);
        } else {
            tracing::debug!("the server gave no whole report: {:?}", job.report.failures().next());
            failures.fetch_add(usize::from(!cancel.is_cancelled()), Ordering::Relaxed);
            job.report = Report::default();
        }
        job.report.tests.retain(|id, result| result.group || tests.contains(id));
        Ok(is_whole)
    }

    fn start(&self, job: &mut CommandRun<'_, '_>, cancel: &Cancel) -> Result<bool> {
        let base = State::of(job.state.base().clone());
        let orders = orders(job, &base);
        let spec = job.spec;
        job.view.showing(&base, |view| -> Result<bool> {
            view.post("orders", orders.as_bytes())?;
            let mut command = Command { input: true, ..spec.command(view) }
                .env("SWITCHBACK_SERVER", view.channel_dir())
                .env(DRIVER_VARIABLE, view.channel_dir().join(Dialogue::FOLDER));
            (self.prepare)(&mut command, spec, view);
            let mut process = view.start(&command, cancel)?;
            if follow(&mut process, TIME_TO_LOAD, &mut Vec::new())? != Answer::Ready {
                tracing::debug!(
                    "the runner does not stay as a server: {}",
                    switchback_text::cut(&process.text(), 2000)
                );
                return Ok(false);
            }
            process.park(NAME, true)?;
            Ok(true)
        })
    }
}

fn orders(job: &CommandRun<'_, '_>, state: &State) -> String {
    let root = job.view.root().display();
    let mut lines = vec![format!("root\t{root}"), format!("base\t{}", state.base().tree.display())];
    lines.extend((job.plan.mode != Mode::Fast).then(|| "isolate".into()));
    lines.extend((job.plan.until == Until::FirstFailure).then(|| "bail".into()));
    let changed = state.changes().iter().map(|edit| &edit.path);
    let edited =
        changed.filter(|path| !is_prose(path) && state.mode(path).is_some() && state.base().mode(path).is_some());
    lines.extend(edited.map(|path| format!("changed\t{path}")));
    for id in job.plan.tests.iter().flatten() {
        let id = TestId::from(id.unnumbered());
        let (scope, name) = id.split_scope().unwrap_or_default();
        lines.push(format!("test\t{scope}\t{}", name.replace(['\n', '\t'], " ")));
    }
    lines.join("\n")
}

/// Collects the server's `lines` up to its answer. Tests may take `allowance`, beyond the time to load their file.
fn follow(process: &mut Process<'_>, allowance: TimeLimit, lines: &mut Vec<String>) -> Result<Answer> {
    let mut watch = Stopwatch::start(process);
    let mut limit = TIME_TO_LOAD;
    let mut hung = None;
    loop {
        match process.next()? {
            ProcessEvent::Ended(_) => return Ok(hung.unwrap_or(Answer::None)),
            ProcessEvent::Line(line) if line == "ready" => return Ok(Answer::Ready),
            ProcessEvent::Line(line) if line == "unfit" => return Ok(Answer::None),
            ProcessEvent::Line(line) if line == "done" => return Ok(hung.unwrap_or(Answer::Done)),
            ProcessEvent::Line(_) if hung.is_some() => {}
            ProcessEvent::Line(line) if line == "loading" => limit = TIME_TO_LOAD,
            ProcessEvent::Line(line) => match line.strip_prefix("begin ").and_then(|time| time.parse::<u32>().ok()) {
                Some(time) => {
                    watch = Stopwatch::start(process);
                    limit = allowance.plus(Duration::from_millis(3 * u64::from(time)).into());
                }
                None => lines.push(line),
            },
            ProcessEvent::Tick => {}
        }
        if let Some(exit) = watch.overrun(process, limit) {
            if hung.is_some() || limit == TIME_TO_LOAD {
                process.kill(exit)?;
            } else {
                hung = Some(Answer::Hung(exit, watch.read(process)));
                process.send(b"stop\n");
                watch = Stopwatch::start(process);
                limit = TIME_TO_STOP;
            }
        }
    }
}
