//! Follows one pytest process through the lines that its plugin sends.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use switchback_events::{Failure, FailureKind, Frame, RepoPathBuf, TestId};
use switchback_sandbox::{Exit, Process, ProcessEvent};
use switchback_text as text;

use crate::error::Result;
use crate::plan::Stopwatch;
use crate::report::cut_short;
use crate::{Lines, Report, TestPlan, TestResult, TestStatus, TimeLimit};

/// The id of the group that covers all tests. It stands for pytest's start-up, which loads its plugins and the first
/// `conftest.py` files.
pub(super) const START_UP: &str = "(start-up)";

pub(super) struct PluginSession<'a> {
    plan: &'a TestPlan,
    root: &'a Path,
    report: &'a mut Report,
    /// The test or group that is running, with the lines that it has covered so far.
    running: Option<(TestId, TestResult)>,
    end: Option<SessionEnd>,
    /// Whether each runner that the command has started did all that it would have done without the plugin.
    is_as_typed: Option<bool>,
    is_spread: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SessionEnd {
    Done,
    /// Some tests have yet to run. Either the process died in one, which is now recorded as failed, or it was spread.
    CutShort,
    /// The process ended without reporting the results of its tests.
    NoResults(Exit),
    /// A fork server is waiting.
    Ready,
    /// A fork server cannot start, or cannot test this state.
    Unfit,
}

/// What a line from the plugin means for the timer that watches the process.
enum TimerAction {
    Keep,
    Extend(TimeLimit),
    /// Restarts the timer, because a test or group has begun with this limit, or has ended (`None`).
    Next(Option<TimeLimit>),
    Exit(Exit),
    Park(SessionEnd),
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum PluginMessage {
    Begin {
        id: TestId,
        group: bool,
        place: Option<(RepoPathBuf, usize)>,
        doc: bool,
        limit: Seconds,
    },
    /// The tests have been collected.
    Planned {
        count: usize,
    },
    /// The running test looks slow rather than stuck, so it gets a longer limit.
    Extend {
        limit: Seconds,
    },
    Cover {
        lines: Lines,
    },
    Inputs {
        files: Vec<RepoPathBuf>,
        variables: BTreeMap<String, bool>,
        values: String,
    },
    End {
        outcome: PluginOutcome,
        took: Seconds,
        set_up: Seconds,
        message: String,
        frames: Vec<(RepoPathBuf, usize)>,
    },
    Done {
        #[serde(default)]
        as_typed: bool,
    },
    /// Other processes run the tests. Those that do not pass there are left out.
    Spread,
    /// A test has failed in one of those processes.
    FailedElsewhere {
        id: TestId,
    },
    Ready,
    Unfit,
    /// A fork server's child has ended; a negative status is a signal.
    Exit {
        status: i32,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum PluginOutcome {
    Passed,
    Skipped,
    Failed,
    Hung,
    Looping,
}

/// CPU time and wall time.
#[derive(Deserialize)]
struct Seconds(f64, f64);

impl From<Seconds> for TimeLimit {
    fn from(Seconds(cpu, wall): Seconds) -> Self {
        let time = |seconds: f64| Duration::from_secs_f64(if seconds > 0.0 { seconds.min(1e6) } else { 0.0 });
        Self { cpu: time(cpu), wall: time(wall) }
    }
}

impl<'a> PluginSession<'a> {
    pub(super) fn new(plan: &'a TestPlan, root: &'a Path, report: &'a mut Report) -> Self {
        Self { plan, root, report, running: None, end: None, is_as_typed: None, is_spread: false }
    }

    pub(super) fn follow(mut self, process: &mut Process<'_>) -> Result<SessionEnd> {
        // The plugin stops a slow test itself, with a stack trace. These longer limits are a fallback for when it
        // cannot.
        let grace = |limit: TimeLimit| TimeLimit {
            cpu: limit.cpu * 3 / 2 + Duration::from_secs(1),
            wall: limit.wall + Duration::from_secs(3),
        };
        let between = grace(self.plan.timeouts.for_set_up().plus(TimeLimit::seconds(5, 15)));
        let mut watch = Stopwatch::start(process);
        let mut allowance = between;
        let exit = loop {
            match process.next()? {
                ProcessEvent::Ended(exit) => break exit,
                ProcessEvent::Line(line) => match self.handle_line(&line) {
                    TimerAction::Keep => {}
                    TimerAction::Extend(limit) => allowance = grace(limit),
                    TimerAction::Next(limit) => {
                        watch = Stopwatch::start(process);
                        allowance = limit.map_or(between, grace);
                    }
                    TimerAction::Exit(exit) => break exit,
                    TimerAction::Park(end) => return Ok(end),
                },
                ProcessEvent::Tick => {}
            }
            if let Some(exit) = watch.overrun(process, allowance) {
                process.kill(exit)?;
            }
        };
        // The lines that a test has run so far are of use, even if it had no time to finish.
        if let Some((id, result)) =
            self.running.take_if(|(_, result)| exit == Exit::Cancelled && !result.covered.is_empty())
        {
            self.report.record(id, result);
        }
        let Some((id, result)) = self.running.take().filter(|_| exit != Exit::Cancelled) else {
            self.report.command_succeeded =
                exit == Exit::Code(0) && self.end.is_some() && self.is_as_typed == Some(true);
            let has_rest = self.is_spread && exit != Exit::Cancelled;
            return Ok(self.end.unwrap_or(if has_rest { SessionEnd::CutShort } else { SessionEnd::NoResults(exit) }));
        };
        let took = watch.read(process);
        let output = process.text();
        // After a fatal signal, Python prints the stack, innermost frame first.
        let dump = output.rfind("Fatal Python error").map_or("", |at| &output[at..]);
        let failure = Failure {
            frames: self.printed_frames(dump).collect(),
            ..cut_short(exit, took, dump.split("\nExtension").next().unwrap_or(dump))
        };
        let all_lost = id.as_str() == START_UP;
        self.report.record(id, TestResult { status: TestStatus::Failed(failure), took, ..result });
        Ok(if all_lost { SessionEnd::Done } else { SessionEnd::CutShort })
    }

    fn handle_line(&mut self, line: &str) -> TimerAction {
        let Ok(message) = serde_json::from_str(line) else { return TimerAction::Keep };
        match message {
            PluginMessage::Planned { count } => {
                self.plan.progress.plan(count);
                TimerAction::Keep
            }
            PluginMessage::Begin { id, group, place, doc, limit } => {
                let place = place.map(|(path, line)| Frame { path, line });
                self.running = Some((id, TestResult { group, place, doc, ..TestResult::new(TestStatus::Skipped) }));
                self.end = None;
                TimerAction::Next(Some(limit.into()))
            }
            PluginMessage::End { outcome, took, set_up, message, frames } => {
                let Some((id, result)) = self.running.take() else { return TimerAction::Next(None) };
                if !result.group {
                    self.plan.progress.count_one();
                }
                let failed = |kind| {
                    let mut frames: Vec<_> = frames.into_iter().map(|(path, line)| Frame { path, line }).collect();
                    // A test that runs a subprocess has that process's trace in its output.
                    let printed: Vec<_> =
                        self.printed_frames(&message).filter(|frame| !frames.contains(frame)).collect();
                    frames.splice(..0, printed.into_iter().rev());
                    TestStatus::Failed(Failure { frames, ..Failure::new(kind, text::cut(&message, 12_000)) })
                };
                let status = match outcome {
                    PluginOutcome::Passed => TestStatus::Passed,
                    PluginOutcome::Skipped => TestStatus::Skipped,
                    PluginOutcome::Failed if result.group => failed(FailureKind::Unloadable),
                    PluginOutcome::Failed if message.starts_with("MemoryError") => failed(FailureKind::Crashed),
                    PluginOutcome::Failed => failed(FailureKind::Failed),
                    PluginOutcome::Hung => failed(FailureKind::Hung { proven: false }),
                    PluginOutcome::Looping => failed(FailureKind::Hung { proven: true }),
                };
                let result = TestResult { status, took: took.into(), ..result };
                if !result.was_cut_short() {
                    self.report.slowest_set_up = self.report.slowest_set_up.max(set_up.into());
                }
                if result.failure().is_some() {
                    self.plan.progress.note_failure(id.clone());
                }
                self.report.record(id, result);
                TimerAction::Next(None)
            }
            PluginMessage::FailedElsewhere { id } => {
                self.plan.progress.note_failure(id);
                TimerAction::Keep
            }
            PluginMessage::Cover { lines } => {
                if let Some((_, result)) = &mut self.running {
                    for (path, lines) in lines {
                        result.covered.entry(path).or_default().extend(lines);
                    }
                }
                TimerAction::Keep
            }
            PluginMessage::Inputs { files, variables, values } => {
                let inputs = &mut self.report.inputs;
                inputs.files.extend(files);
                inputs.variables.extend(variables);
                inputs.values.extend(self.running.as_ref().map(|(id, _)| (id.clone(), values)));
                TimerAction::Keep
            }
            PluginMessage::Done { as_typed } => {
                self.is_as_typed = Some(as_typed && self.is_as_typed != Some(false));
                self.end = Some(SessionEnd::Done);
                TimerAction::Next(None)
            }
            PluginMessage::Spread => {
                self.is_spread = true;
                self.end = None;
                TimerAction::Keep
            }
            PluginMessage::Extend { limit } => TimerAction::Extend(limit.into()),
            PluginMessage::Ready => TimerAction::Park(SessionEnd::Ready),
            PluginMessage::Unfit => TimerAction::Park(SessionEnd::Unfit),
            PluginMessage::Exit { status: status @ 0.. } => TimerAction::Exit(Exit::Code(status)),
            PluginMessage::Exit { status } => TimerAction::Exit(Exit::Signal(status.saturating_neg())),
        }
    }

    fn printed_frames(&self, text: &str) -> impl Iterator<Item = Frame> {
        static FRAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"File "([^"\n]+)", line (\d+)"#).expect("a valid pattern"));
        FRAME.captures_iter(text).take(50).filter_map(|found| {
            let path = Path::new(&found[1]).strip_prefix(self.root).ok()?.to_str()?.into();
            Some(Frame { line: found[2].parse().ok()?, path }).filter(|frame| !frame.path.contains("/site-packages/"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timeouts;

    #[test]
    fn fuzzed_lines_never_take_a_failure_back() {
        const LINES: &str = r#"{"event":"begin","id":"t.py::a","group":false,"place":["t.py",1],"doc":false,"limit":[1.0,2]}
            {"event":"cover","lines":{"a.py":[2,3]}}
            {"event":"extend","limit":[4,8]}
            {"event":"inputs","files":["a.py"],"variables":{"A":true},"values":"x = 1"}
            {"event":"end","outcome":"failed","took":[0.1,0.2],"set_up":[0,0],"message":"File \"/r/a.py\", line 2","frames":[["t.py",2]]}
            {"event":"done"}
            {"event":"exit","status":-9}"#;
        let time = TimeLimit::default();
        let plan = TestPlan::whole(Timeouts::new(time, time, time));
        switchback_fuzz::fuzz(&[&LINES.replace("failed", "passed"), LINES], 2000, |text| {
            let mut report = Report::default();
            let mut session = PluginSession::new(&plan, Path::new("/r"), &mut report);
            for line in LINES.lines().chain(text.lines()) {
                session.handle_line(line);
            }
            assert_eq!(report.failure(&"t.py::a".into()).unwrap().frames.len(), 2);
            plan.timeouts.clone().with_timings_from(&report).for_set_up();
        });
    }
}
