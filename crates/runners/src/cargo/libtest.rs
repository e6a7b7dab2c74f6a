//! Runs one test binary. Results come from the log that the harness writes to the channel; what the tests print is
//! used only to explain a failure.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{Failure, FailureKind, Frame, TestId};
use switchback_instrument::{Record, TEST_VARIABLE};
use switchback_sandbox::{Command, Exit, ProcessEvent, View};
use switchback_text as text;

use super::DRIVER_TEST;
use super::build::{Binary, Harness, frames, inside};
use crate::error::Result;
use crate::plan::Stopwatch;
use crate::report::cut_short;
use crate::suite::EXAMPLES;
use crate::{Mode, Report, TestPlan, TestResult, TestStatus, TimeLimit};

struct BinaryRun<'a, 'v> {
    view: &'a mut View<'v>,
    binary: &'a Binary,
    workspace: &'a Path,
    plan: &'a TestPlan,
    focus: Option<&'a BTreeSet<String>>,
    report: &'a mut Report,
    cancel: &'a Cancel,
}

/// Returns whether the binary ran as Cargo would have run it.
pub(super) fn run(
    view: &mut View<'_>,
    binary: &Binary,
    workspace: &Path,
    plan: &TestPlan,
    focus: Option<&BTreeSet<String>>,
    report: &mut Report,
    cancel: &Cancel,
) -> Result<bool> {
    let mut run = BinaryRun { view, binary, workspace, plan, focus, report, cancel };
    let wants = |belongs: &dyn Fn(&TestId) -> bool| plan.tests.as_ref().is_none_or(|tests| tests.iter().any(belongs));
    match binary.harness {
        Harness::Libtest if plan.driven_file().is_some() => run.driver()?,
        Harness::Libtest if wants(&|id| id.scope() == binary.name) => return run.libtest(),
        _ if focus.is_some() => {}
        Harness::Custom if wants(&|id| id.as_str() == binary.name) => run.custom()?,
        Harness::Rustdoc if wants(&|id| id.as_str().contains("(doc ")) => run.rustdoc()?,
        _ => {}
    }
    Ok(true)
}

impl BinaryRun<'_, '_> {
    fn command(&self, args: impl IntoIterator<Item = OsString>) -> Command {
        let mut command =
            self.binary.command.clone().env("RUST_BACKTRACE", if self.plan.mode == Mode::Cold { "1" } else { "0" });
        // The harness refuses an option that is given twice.
        for (name, has_value) in
            [("--test-threads", true), ("--format", true), ("--quiet", false), ("-q", false), ("--exact", false)]
        {
            if let Some(at) =
                command.argv.iter().position(|word| word.to_string_lossy().split('=').next() == Some(name))
            {
                let end = at + 1 + usize::from(has_value && command.argv[at] == name);
                command.argv.drain(at..end.min(command.argv.len()));
            }
        }
        command.argv.extend(args);
        command.env("SWITCHBACK_CHANNEL", self.view.channel_dir().join(View::CHANNEL))
    }

    fn log_option(&self) -> String {
        format!("--logfile={}", self.view.channel_dir().join(View::CHANNEL).display())
    }

    fn id(&self, name: &str) -> TestId {
        TestId::from_parts([&self.binary.name, name])
    }

    fn explained(&self, failure: Failure, output: &str) -> TestStatus {
        TestStatus::Failed(Failure { frames: frames(output, self.view.root(), self.workspace), ..failure })
    }

    /// Runs the tests that probes have added. Each returns at once, unless it is the driver of the wanted file.
    fn driver(&mut self) -> Result<()> {
        let command = self.command([DRIVER_TEST.into()]).env_remove("SWITCHBACK_CHANNEL");
        self.view.run(&command, self.plan.timeouts.test.wall, self.cancel)?;
        Ok(())
    }

    /// Returns whether the tests have passed side by side, as under Cargo.
    fn libtest(&mut self) -> Result<bool> {
        let named = self.plan.tests.iter().flatten().filter(|id| id.scope() == self.binary.name);
        let named: Option<BTreeSet<_>> = named.map(|id| id.inside(&self.binary.name)).collect();
        // Skip `--list` when the names are known, since it would double the cost of a quick test. The names are sorted
        // because the harness runs tests in that order.
        if let Some(names) = named
            .filter(|names| self.plan.mode == Mode::Fast && !names.is_empty() && self.binary.command.argv.len() == 1)
        {
            return self.each(names.into_iter().collect()).map(|()| false);
        }
        let mut list = self.binary.command.clone();
        list.argv.push("--list".into());
        let listing = self.view.run(&list, self.plan.timeouts.for_set_up().wall, self.cancel)?;
        let status = match listing.exit {
            Exit::Code(0) => TestStatus::Passed,
            exit => TestStatus::Failed(cut_short(exit, self.plan.timeouts.for_set_up(), &listing.text)),
        };
        self.report.record(self.binary.name.as_str().into(), TestResult::group(status));
        let chosen: Option<HashSet<_>> =
            self.plan.tests.as_ref().map(|tests| tests.iter().map(TestId::as_str).collect());
        let wanted = |name: &&str| {
            chosen
                .as_ref()
                .is_none_or(|chosen| chosen.contains(self.id(name).as_str()) || chosen.contains(&*self.binary.name))
        };
        let names =
            listing.text.lines().filter_map(|line| line.strip_suffix(": test").or(line.strip_suffix(": benchmark")));
        let is_in_focus =
            |name: &&str| self.focus.is_none_or(|focus| name.split("::").any(|part| focus.contains(part)));
        let names = names.filter(|name| !name.ends_with(DRIVER_TEST)).filter(wanted).filter(is_in_focus).collect();
        if self.plan.as_typed && self.plan.is_whole() && self.all_at_once(&names)? {
            return Ok(true);
        }
        self.each(names).map(|()| false)
    }

    /// Runs the binary with its own options and threads. Only if no test fails can the results be told apart, so only
    /// then are they recorded. Returns whether they were.
    fn all_at_once(&mut self, names: &VecDeque<&str>) -> Result<bool> {
        let mut command = self.binary.command.clone();
        command.argv.push(self.log_option().into());
        let limits = names.iter().map(|name| self.plan.timeouts.for_test(&self.id(name), false));
        let finished = self.run_to_end(&command, limits.fold(self.plan.timeouts.test, TimeLimit::max))?;
        let known: HashSet<_> = names.iter().copied().collect();
        let mut log = HarnessLog::default();
        let mut results = HashMap::new();
        for (line, ended) in &finished.lines {
            let name = line.rsplit(' ').next().unwrap_or_default();
            results.extend(log.take(line, |_| known.contains(name)).map(|status| (name, (status, *ended))));
        }
        if finished.exit != Exit::Code(0) || results.len() != known.len() {
            return Ok(false);
        }
        for (name, (status, took)) in names.iter().filter_map(|name| results.remove_entry(name)) {
            self.report.record(self.id(name), TestResult { took, place: self.place(), ..TestResult::new(status) });
        }
        Ok(true)
    }

    fn place(&self) -> Option<Frame> {
        Some(Frame { path: self.binary.name.as_str().into(), line: 0 })
    }

    fn each(&mut self, mut waiting: VecDeque<&str>) -> Result<()> {
        while !waiting.is_empty() && !self.plan.is_over(self.report) && !self.cancel.is_cancelled() {
            self.one_process(&mut waiting)?;
        }
        Ok(())
    }

    /// Runs a batch of the `waiting` tests in one process. They run one at a time and in order, so the first that has
    /// not been reported is the one running.
    fn one_process(&mut self, waiting: &mut VecDeque<&str>) -> Result<()> {
        let options = [self.log_option(), "--test-threads=1".into(), "--exact".into()].map(OsString::from);
        let is_traced = self.plan.mode == Mode::Trace;
        let mut batch = waiting.len().min(if is_traced { 1 } else { 5000 });
        let mut command = self
            .command(options.into_iter().chain(waiting.iter().take(batch).map(OsString::from)))
            .env("RUST_TEST_NOCAPTURE", "1");
        if is_traced {
            command = command.env(TEST_VARIABLE, self.id(waiting[0]).as_str());
        }
        let after_hang = self.report.tests.values().any(TestResult::was_cut_short);
        let limit = |name| (name, self.plan.timeouts.for_test(&self.id(name), after_hang));
        let limits: HashMap<_, _> = waiting.iter().copied().take(batch).map(limit).collect();
        let mut process = self.view.start(&command, self.cancel)?;
        let mut watch = Stopwatch::start(&process);
        let mut log = HarnessLog::default();
        let mut records = Vec::new();
        let mut ended = Vec::new();
        let exit = loop {
            let running = waiting.front().copied().filter(|_| batch > 0);
            match (process.next()?, running) {
                (ProcessEvent::Ended(exit), _) => break exit,
                (ProcessEvent::Line(line), _) if let Some(record) = Record::parse(&line) => records.push(record),
                (ProcessEvent::Line(line), Some(name)) => {
                    if let Some(status) = log.take(&line, |line| line.ends_with(&format!(" {name}"))) {
                        let has_failed = matches!(status, TestStatus::Failed(_));
                        if has_failed {
                            self.plan.progress.note_failure(TestId::from_parts([&self.binary.name, name]));
                        }
                        ended.push((name, status, watch.read(&process), std::mem::take(&mut records)));
                        watch = Stopwatch::start(&process);
                        batch -= 1;
                        _ = waiting.pop_front();
                        if has_failed && self.plan.until == crate::Until::FirstFailure {
                            batch = 0;
                            process.kill(Exit::Cancelled)?;
                        }
                    }
                }
                _ => {}
            }
            let allowance = waiting.front().filter(|_| batch > 0).map_or(TimeLimit::seconds(5, 5), |name| limits[name]);
            if let Some(exit) = watch.overrun(&process, allowance) {
                process.kill(exit)?;
            }
        };
        let took = watch.read(&process);
        let output = process.text();
        drop(process);
        if let Some(name) = waiting.pop_front_if(|_| batch > 0 && exit != Exit::Cancelled) {
            ended.push((name, TestStatus::Failed(cut_short(exit, took, printed_by(name, &output))), took, records));
        }
        for (name, status, took, records) in ended {
            let status = match status {
                TestStatus::Failed(failure) if failure.kind == FailureKind::Failed => {
                    let printed = printed_by(name, &output);
                    self.explained(Failure { message: explanation(printed, &failure.message), ..failure }, printed)
                }
                status => status,
            };
            // CPU time is sampled too coarsely to see a quick test.
            let took = TimeLimit { cpu: took.cpu.max(took.wall.min(Duration::from_millis(30))), ..took };
            let place = self.place();
            self.report.record(self.id(name), TestResult { took, records, place, ..TestResult::new(status) });
        }
        Ok(())
    }

    fn custom(&mut self) -> Result<()> {
        let id = TestId::from(&self.binary.name);
        let command = self.binary.command.clone().env(TEST_VARIABLE, id.as_str());
        let FinishedCommand { exit, took, output, .. } =
            self.run_to_end(&command, self.plan.timeouts.for_test(&id, false))?;
        let status = if exit == Exit::Code(0) {
            TestStatus::Passed
        } else {
            self.explained(cut_short(exit, took, &output), &output)
        };
        self.report.record(id, TestResult { took, ..TestResult::new(status) });
        Ok(())
    }

    /// Runs the doc tests, as one group.
    fn rustdoc(&mut self) -> Result<()> {
        let group = TestId::from(format!("{} (doc tests)", self.binary.name));
        let mut command = self.binary.command.clone().env("RUST_BACKTRACE", "0");
        if self.plan.mode == Mode::Trace {
            command = command.env(TEST_VARIABLE, format!("{EXAMPLES}{}", self.workspace.join("").display()));
        }
        command.argv.extend(["--test-args".into(), self.log_option().into()]);
        let chosen = self.plan.tests.as_ref().filter(|tests| !tests.contains(&group));
        let chosen = chosen.map(BTreeSet::from_iter);
        let filters: BTreeSet<_> = chosen.iter().flatten().copied().filter_map(example_filter).collect();
        if chosen.is_some() && filters.is_empty() {
            return Ok(());
        }
        command.argv.extend(filters.into_iter().flat_map(|filter| ["--test-args".into(), filter.into()]));
        // Allow extra time: most of it goes to compiling, which a fault in the code under test does not shorten.
        let allowance = self.plan.timeouts.for_test(&group, false).plus(TimeLimit::seconds(10, 10));
        let FinishedCommand { exit, took, output, lines } = self.run_to_end(&command, allowance)?;
        let mut log = HarnessLog::default();
        let mut examples: Vec<_> = lines
            .iter()
            .filter_map(|(line, _)| Some((log.take(line, |line| example(line).is_some())?, example(line)?)))
            .collect();
        examples.sort_by_key(|(_, example)| *example);
        let any_failed = examples.iter().any(|(status, _)| matches!(status, TestStatus::Failed(_)));
        let status = match exit {
            Exit::Code(code) if code == 0 || any_failed => TestStatus::Passed,
            exit => self.explained(cut_short(exit, took, &output), &output),
        };
        self.report.record(group, TestResult { took, ..TestResult::group(status) });
        // An edit shifts the lines below it, so identify a doc test by its position among its item's doc tests, not by
        // its line.
        let mut counts: HashMap<_, usize> = HashMap::new();
        let share = took.wall / examples.len().max(1) as u32;
        for (status, (file, item, line)) in examples {
            let path = inside(Path::new(file), self.view.root(), self.workspace).unwrap_or(file.into());
            let nth = counts.entry((file, item)).and_modify(|count| *count += 1).or_insert(1);
            let id = TestId::from(format!("{path} - {item}(doc {nth})"));
            if chosen.as_ref().is_some_and(|chosen| !chosen.contains(&id)) {
                continue;
            }
            let place = Frame { path, line };
            let status = match status {
                TestStatus::Failed(failure) => {
                    let section = output
                        .split(&format!("---- {file} - {item}(line {line}) stdout ----"))
                        .nth(1)
                        .unwrap_or_default();
                    let section = section
                        .split("\n---- ")
                        .next()
                        .unwrap_or_default()
                        .split("\nfailures:")
                        .next()
                        .unwrap_or_default();
                    // A panic in the doc test itself reports a line of the program that rustdoc generated, so use the
                    // doc test's own location instead.
                    let mut frames = frames(section, self.view.root(), self.workspace);
                    frames.retain(|frame| frame.path != place.path);
                    frames.push(place.clone());
                    TestStatus::Failed(Failure { message: explanation(section, &failure.message), frames, ..failure })
                }
                status => status,
            };
            self.report.record(
                id,
                TestResult { place: Some(place), doc: true, took: share.into(), ..TestResult::new(status) },
            );
        }
        Ok(())
    }

    /// Runs a command to completion. Each line on the channel restarts the timeout.
    fn run_to_end(&mut self, command: &Command, allowance: TimeLimit) -> Result<FinishedCommand> {
        let mut process = self.view.start(command, self.cancel)?;
        let total = Stopwatch::start(&process);
        let mut watch = Stopwatch::start(&process);
        let mut lines = Vec::new();
        loop {
            match process.next()? {
                ProcessEvent::Ended(exit) => {
                    return Ok(FinishedCommand { exit, took: total.read(&process), output: process.text(), lines });
                }
                ProcessEvent::Line(line) => {
                    watch = Stopwatch::start(&process);
                    lines.push((line, total.read(&process)));
                }
                ProcessEvent::Tick => watch.overrun(&process, allowance).map_or(Ok(()), |exit| process.kill(exit))?,
            }
        }
    }
}

struct FinishedCommand {
    exit: Exit,
    took: TimeLimit,
    output: String,
    /// The lines that were sent on the channel, each with how long the command had run by then.
    lines: Vec<(String, TimeLimit)>,
}

/// A parser for libtest's log, whose records are `ok NAME`, `failed NAME` or `ignored NAME`. The last two may have a
/// reason of several lines before the name.
#[derive(Default)]
struct HarnessLog {
    record: String,
}

impl HarnessLog {
    fn take(&mut self, line: &str, ends_in_name: impl Fn(&str) -> bool) -> Option<TestStatus> {
        if self.record.is_empty() && !["ok ", "failed", "ignored"].iter().any(|word| line.starts_with(word)) {
            return None;
        }
        self.record += line;
        self.record.push('\n');
        let record = ends_in_name(line).then(|| std::mem::take(&mut self.record))?;
        Some(match record.split([' ', ':']).next() {
            Some("ok") => TestStatus::Passed,
            Some("ignored") => TestStatus::Skipped,
            _ => TestStatus::Failed(Failure::new(
                FailureKind::Failed,
                record.strip_prefix("failed: ").unwrap_or_default(),
            )),
        })
    }
}

/// Parses a record that ends in `FILE - ITEM (line N)` into the file, the item (with its trailing space) and the line.
fn example(record: &str) -> Option<(&str, &str, usize)> {
    let (name, line) = record.rsplit_once("(line ")?;
    let (file, item) = name.split_once(" - ")?;
    let file = file.strip_prefix("ok ").or(file.strip_prefix("failed ")).or(file.rsplit(' ').next())?;
    Some((file, item, line.split(')').next()?.parse().ok()?))
}

/// A word in the name of a doc test, since rustdoc takes no filter with a space. It matches all examples of that item or
/// file, so they keep their numbers. `None` for any other test.
pub(super) fn example_filter(id: &TestId) -> Option<&str> {
    let (file, item) = id.as_str().rsplit_once("(doc ")?.0.split_once(" - ")?;
    item.split_whitespace().next().or(file.rsplit(['/', ' ']).next())
}

/// Extracts what one test printed from the output of a binary that ran its tests one at a time.
fn printed_by<'a>(name: &str, output: &'a str) -> &'a str {
    let start = [" ... ", " - "].iter().find_map(|after| output.split_once(&format!("test {name}{after}")));
    let printed = start.map_or("", |(_, rest)| rest.strip_prefix("should panic ... ").unwrap_or(rest));
    printed.split("FAILED\n").next().unwrap_or_default()
}

/// Builds a failure message from `reason`, the panic's message and location, and what the test printed before it. The
/// backtrace is left out.
fn explanation(printed: &str, reason: &str) -> String {
    let printed = printed
        .split("stack backtrace:")
        .next()
        .unwrap_or_default()
        .split("note: run with `RUST_BACKTRACE")
        .next()
        .unwrap_or_default();
    let (before, panic) = printed.rsplit_once("\nthread '").unwrap_or((printed, ""));
    let (heading, words) = panic.split_once('\n').unwrap_or_default();
    let place = heading.find("panicked at").map_or("", |at| heading[at..].trim_end_matches(':'));
    let parts = [reason, words, place, before].map(str::trim);
    text::cut(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"), 4000)
}

#[cfg(test)]
mod tests {
    use switchback_sandbox::Output;

    use super::*;
    use crate::cargo::build::CargoBuild;

    #[test]
    fn fuzzed_output_names_no_place_outside_the_repository() {
        let samples = [
            "ok a\nfailed: why\nmore t\nignored b\nok src/lib.rs - f (line 3)\n",
            "test t ... \nthread 't' (7) panicked at src/lib.rs:2:5:\nno\nstack backtrace:\n  at ../b/src/x.rs:1:1\nFAILED\n",
            r#"{"reason":"compiler-message","message":{"level":"error","rendered":"error\n --> src/lib.rs:1:2","children":[],"spans":[{"file_name":"src/lib.rs","byte_start":1,"byte_end":2,"suggested_replacement":"x"}]}}"#,
        ];
        let root = Path::new("/root");
        let workspace = Path::new("a");
        switchback_fuzz::fuzz(&samples, 2000, |text| {
            let mut log = HarnessLog::default();
            for line in text.lines() {
                log.take(line, |line| example(line).is_some() || line.ends_with('t'));
            }
            assert!(explanation(printed_by("t", text), "").len() < 4100);
            assert!(
                frames(text, root, workspace)
                    .iter()
                    .all(|frame| !frame.path.starts_with('/') && !frame.path.starts_with("../"))
            );
            let build = CargoBuild::read(&Output { exit: Exit::Code(101), text: text.into() }, &[], root, workspace);
            assert!(!matches!(build, CargoBuild::Ready(_)));
        });
    }
}
