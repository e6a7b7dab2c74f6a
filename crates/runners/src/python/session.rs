//! Follows one pytest process through the lines that its plugin sends.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use switchback_events::{Failure, FailureKind, Frame, Result, TestId, text};
use switchback_sandbox::{Exit, Process, Progress};

use crate::plan::Stopwatch;
use crate::report::cut_short;
use crate::{Allowance, Lines, Plan, Report, Status, TestResult};

/// The group of all tests: pytest's own start, with its plugins and the first `conftest.py` files.
pub(super) const START_UP: &str = "(start-up)";

pub(super) struct Session<'a> {
    plan: &'a Plan,
    root: &'a Path,
    report: &'a mut Report,
    /// What has begun and not ended, with the lines that it has run so far.
    running: Option<(TestId, TestResult)>,
    end: Option<End>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Done,
    /// The process died in a test, which is now recorded as failed.
    CutShort,
    /// It ended without accounting for its tests.
    Unheard(Exit),
    /// A fork server is waiting.
    Ready,
    /// A fork server cannot start, or cannot test this state.
    Unfit,
}

/// What a line means for the one who times the process.
enum Turn {
    Aside,
    Extend(Allowance),
    /// Something has ended, or has begun with this limit.
    Next(Option<Allowance>),
    Exit(Exit),
    Park(End),
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Message {
    Begin {
        id: TestId,
        group: bool,
        place: Option<(String, usize)>,
        doc: bool,
        limit: Seconds,
    },
    /// What has begun looks slow, not stuck.
    Extend {
        limit: Seconds,
    },
    Cover {
        lines: Lines,
    },
    Inputs {
        files: Vec<String>,
        variables: BTreeMap<String, bool>,
        values: String,
    },
    End {
        outcome: Outcome,
        took: Seconds,
        set_up: Seconds,
        message: String,
        frames: Vec<(String, usize)>,
    },
    Done,
    Ready,
    Unfit,
    /// A fork server's child has ended; a negative status is a signal.
    Exit {
        status: i32,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Passed,
    Skipped,
    Failed,
    Hung,
    Looping,
}

/// CPU time and wall time.
#[derive(Deserialize)]
struct Seconds(f64, f64);

impl From<Seconds> for Allowance {
    fn from(Seconds(cpu, wall): Seconds) -> Self {
        let time = |seconds: f64| Duration::from_secs_f64(if seconds > 0.0 { seconds.min(1e6) } else { 0.0 });
        Self { cpu: time(cpu), wall: time(wall) }
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(plan: &'a Plan, root: &'a Path, report: &'a mut Report) -> Self {
        Self { plan, root, report, running: None, end: None }
    }

    pub(super) fn follow(mut self, process: &mut Process<'_>) -> Result<End> {
        // The plugin stops a slow test itself, with a trace. These limits are for when it cannot.
        let grace = |it: Allowance| Allowance {
            cpu: it.cpu * 3 / 2 + Duration::from_secs(1),
            wall: it.wall + Duration::from_secs(3),
        };
        let between = grace(self.plan.patience.for_set_up().plus(Allowance::seconds(5, 15)));
        let (mut watch, mut allowance) = (Stopwatch::start(process), between);
        let exit = loop {
            match process.next()? {
                Progress::Ended(exit) => break exit,
                Progress::Line(line) => match self.hear(&line) {
                    Turn::Aside => {}
                    Turn::Extend(limit) => allowance = grace(limit),
                    Turn::Next(limit) => (watch, allowance) = (Stopwatch::start(process), limit.map_or(between, grace)),
                    Turn::Exit(exit) => break exit,
                    Turn::Park(end) => return Ok(end),
                },
                Progress::Tick => {}
            }
            if let Some(exit) = watch.overrun(process, allowance) {
                process.kill(exit)?;
            }
        };
        let Some((id, result)) = self.running.take().filter(|_| exit != Exit::Cancelled) else {
            return Ok(self.end.unwrap_or(End::Unheard(exit)));
        };
        let (took, output) = (watch.read(process), process.text());
        // After a fatal signal, Python prints the stack, innermost frame first.
        let dump = output.rfind("Fatal Python error").map_or("", |at| &output[at..]);
        let failure = Failure {
            frames: self.printed_frames(dump).collect(),
            ..cut_short(exit, took, dump.split("\nExtension").next().unwrap_or(dump))
        };
        let all_lost = id.as_str() == START_UP;
        self.report.record(id, TestResult { status: Status::Failed(failure), took, ..result });
        Ok(if all_lost { End::Done } else { End::CutShort })
    }

    fn hear(&mut self, line: &str) -> Turn {
        let Ok(message) = serde_json::from_str(line) else { return Turn::Aside };
        match message {
            Message::Begin { id, group, place, doc, limit } => {
                let place = place.map(|(path, line)| Frame { path, line });
                self.running = Some((id, TestResult { group, place, doc, ..TestResult::new(Status::Skipped) }));
                self.end = None;
                Turn::Next(Some(limit.into()))
            }
            Message::End { outcome, took, set_up, message, frames } => {
                let Some((id, result)) = self.running.take() else { return Turn::Next(None) };
                let failed = |kind| {
                    let mut frames: Vec<_> = frames.into_iter().map(|(path, line)| Frame { path, line }).collect();
                    // A test that runs a subprocess has that process's trace in its output.
                    let printed: Vec<_> =
                        self.printed_frames(&message).filter(|frame| !frames.contains(frame)).collect();
                    frames.splice(..0, printed.into_iter().rev());
                    Status::Failed(Failure { frames, ..Failure::new(kind, text::cut(&message, 4000)) })
                };
                let status = match outcome {
                    Outcome::Passed => Status::Passed,
                    Outcome::Skipped => Status::Skipped,
                    Outcome::Failed if result.group => failed(FailureKind::Unloadable),
                    Outcome::Failed if message.starts_with("MemoryError") => failed(FailureKind::Crashed),
                    Outcome::Failed => failed(FailureKind::Failed),
                    Outcome::Hung => failed(FailureKind::Hung { proven: false }),
                    Outcome::Looping => failed(FailureKind::Hung { proven: true }),
                };
                let result = TestResult { status, took: took.into(), ..result };
                if !result.was_cut_short() {
                    self.report.slowest_set_up = self.report.slowest_set_up.max(set_up.into());
                }
                self.report.record(id, result);
                Turn::Next(None)
            }
            Message::Cover { lines } => {
                if let Some((_, result)) = &mut self.running {
                    lines.into_iter().for_each(|(path, lines)| result.covered.entry(path).or_default().extend(lines));
                }
                Turn::Aside
            }
            Message::Inputs { files, variables, values } => {
                let inputs = &mut self.report.inputs;
                inputs.files.extend(files);
                inputs.variables.extend(variables);
                inputs.values.extend(self.running.as_ref().map(|(id, _)| (id.clone(), values)));
                Turn::Aside
            }
            Message::Done => {
                self.end = Some(End::Done);
                Turn::Next(None)
            }
            Message::Extend { limit } => Turn::Extend(limit.into()),
            Message::Ready => Turn::Park(End::Ready),
            Message::Unfit => Turn::Park(End::Unfit),
            Message::Exit { status: status @ 0.. } => Turn::Exit(Exit::Code(status)),
            Message::Exit { status } => Turn::Exit(Exit::Signal(status.saturating_neg())),
        }
    }

    fn printed_frames(&self, text: &str) -> impl Iterator<Item = Frame> {
        static FRAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"File "([^"\n]+)", line (\d+)"#).expect("a valid pattern"));
        FRAME.captures_iter(text).take(50).filter_map(|found| {
            let path = Path::new(&found[1]).strip_prefix(self.root).ok()?.to_str()?.to_owned();
            Some(Frame { line: found[2].parse().ok()?, path }).filter(|frame| !frame.path.contains("/site-packages/"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Patience;

    #[test]
    fn fuzzed_lines_never_take_a_failure_back() {
        const LINES: &str = r#"{"event":"begin","id":"t.py::a","group":false,"place":["t.py",1],"doc":false,"limit":[1.0,2]}
            {"event":"cover","lines":{"a.py":[2,3]}}
            {"event":"extend","limit":[4,8]}
            {"event":"inputs","files":["a.py"],"variables":{"A":true},"values":"x = 1"}
            {"event":"end","outcome":"failed","took":[0.1,0.2],"set_up":[0,0],"message":"File \"/r/a.py\", line 2","frames":[["t.py",2]]}
            {"event":"done"}
            {"event":"exit","status":-9}"#;
        let time = Allowance::default();
        let plan = Plan::whole(Patience::new(time, time, time));
        switchback_fuzz::fuzz(&[&LINES.replace("failed", "passed"), LINES], 2000, |text| {
            let mut report = Report::default();
            let mut session = Session::new(&plan, Path::new("/r"), &mut report);
            LINES.lines().chain(text.lines()).for_each(|line| _ = session.hear(line));
            assert_eq!(report.failure(&"t.py::a".into()).unwrap().frames.len(), 2);
            plan.patience.clone().informed_by(&report).for_set_up();
        });
    }
}
