//! Mends red tests: measures the base, has a test written if none is red, and searches.

use std::sync::mpsc::channel;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_environment::{OtherTests, hidden_input};
use switchback_events::Stop;
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, Goal, Judge, SearchFootprints, WholeSuite};
use switchback_perception::CodeIndex;
use switchback_runners::{Progress, Report, Suite};
use switchback_sandbox::Backend;
use switchback_test_writer::{OtherReproductions, TestWriter};
use switchback_text as text;

use crate::{SearchInputs, Session, focus};

/// The note to log when [`needs_portable`] is true.
pub const USING_PORTABLE: &str =
    "the tests rename a folder, which an overlay cannot do, so the portable sandbox is used";

/// How long the run of a large suite waits, so that the search has the cores until it asks a worker.
const HEAD_START: Duration = Duration::from_secs(30);

/// Explains, for up to two tests that were flaky or depended on other tests in the baseline, what their outcome depends
/// on.
pub fn explain_unsteady_tests(
    suite: &Suite,
    baseline: &Baseline,
    index: &CodeIndex,
    cancel: &Cancel,
) -> Result<Vec<String>> {
    let dependent = baseline.quick_targets().take(usize::from(!baseline.independent));
    baseline
        .flaky
        .iter()
        .chain(dependent)
        .take(2)
        .map(|test| hidden_input(suite, index, suite.base(), test, cancel))
        .collect()
}

/// How much of the user's suite a search runs.
#[derive(Clone, Copy)]
enum Reach<'a> {
    Whole(&'a SearchFootprints),
    PartOf(&'a WholeSuite<'a>),
}

enum SearchEnd {
    Ended(Stop),
    /// A test that seemed to hang is only slow.
    NeedsLongerTimeout(Goal),
    NeedsPortable,
}

/// Searches for a patch that mends `tests`, or every red test if `tests` is empty. `text` describes the bug. Returns
/// why the search stopped, and the suite, which may have switched to another back end.
pub fn mend(session: &Session<'_>, mut suite: Suite, tests: &[String], text: &str) -> Result<(Stop, Suite)> {
    if session.options.task.reproduce && text.trim().is_empty() {
        return Err(
            Error::new("there is no description to write a test from").hint("give one, or name it with --issue")
        );
    }
    let mut goal = session.config.goal(tests);
    loop {
        match attempt(session, &suite, &goal, text) {
            Ok(SearchEnd::Ended(stop)) => return Ok((stop, suite)),
            Ok(SearchEnd::NeedsLongerTimeout(again)) => goal = again,
            Ok(SearchEnd::NeedsPortable) => {
                // A base has one sandbox at a time.
                let start = suite.base().clone();
                drop(suite);
                session.log.note(USING_PORTABLE.into())?;
                suite = session.suite(&start, session.specs()?, Backend::Portable)?;
            }
            // If a worker breaks late, keep the patch that was already found.
            Err(error) if !session.log.run().record.changes.is_empty() => {
                return session
                    .log
                    .note(format!("the search ended early: {error}"))
                    .map(|()| (Stop::Interrupted, suite));
            }
            Err(error) => return Err(error),
        }
    }
}

/// Whether a test has failed only because the overlay sandbox cannot do what it asks.
pub fn needs_portable(suite: &Suite, report: &Report) -> bool {
    report.failures().any(|(_, failure)| suite.sandbox().needs_portable(&failure.message))
}

/// Runs the whole suite on the base, and searches. If that run is long, the search starts meanwhile on a few files.
fn attempt(session: &Session<'_>, suite: &Suite, goal: &Goal, text: &str) -> Result<SearchEnd> {
    let running = format!("running `{}`", suite.runner().spec().argv.join(" "));
    session.log.phase(&running)?;
    let index =
        &session.config.code_index(suite.base(), suite.sandbox(), session.options.search.servers, &session.deadline)?;
    let background = &session.deadline.child();
    let head_start = &background.child();
    let progress = &Arc::new(Progress::default());
    let on_base = &OnceLock::new();
    let footprints = &SearchFootprints::default();
    let recording = &background.child();
    let test_layout = &session.test_layout(&Baseline::empty(suite.base()))?;
    let time_left = &|| session.time_left();
    // If the log cannot be written, the next event says so.
    let say = &|text: String| _ = session.log.phase(text);
    let (done, ended) = channel();
    // Where runs take turns, a long one would hold up the search, so it waits until its results are needed.
    let is_deferred = suite.sandbox().settings().takes_turns() && !goal.tests.is_empty();
    let patience = if is_deferred { Duration::ZERO } else { patience(session, suite) };
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if is_deferred {
                head_start.sleep(Duration::MAX);
            } else if suite.is_large() {
                head_start.sleep(HEAD_START);
            }
            let report = suite.counting(progress).run(suite.base(), &goal.first_run(), background);
            on_base.get_or_init(|| report.clone().unwrap_or(Report { cancelled: true, ..Report::default() }));
            // Nobody waits for the report if the search has started on a part of the suite.
            let _ = done.send(report);
        });
        scope.spawn(|| footprints.record(suite, goal, test_layout, on_base, recording));
        let work = || {
            let show = |counts: String| say(format!("{running}{counts}; {} s left", time_left().as_secs()));
            let mut report = progress.while_showing(&show, || ended.recv_timeout(patience).ok());
            if report.is_none() {
                let focused = focused_baseline(session, suite, index, goal, on_base)?;
                if let Some((part, baseline)) = focused.filter(|_| on_base.get().is_none()) {
                    let files = text::list_truncated(part.focus());
                    let note =
                        format!("the suite is long, so the search starts on {files}; a fix is judged by all of it");
                    session.log.note(note)?;
                    recording.cancel();
                    let whole = WholeSuite { suite, on_base, head_start, progress, time_left, say };
                    return search_from(session, &part, Some(baseline), Reach::PartOf(&whole), index, goal, text);
                }
                head_start.cancel();
                report = progress.while_showing(&show, || ended.recv().ok());
            }
            let report = report.ok_or_else(|| Error::new("the run of the tests ended without a result"))??;
            if report.failures().next().is_none() {
                recording.cancel();
            }
            let baseline = Baseline::after_run(suite, suite.base(), report, goal, &session.deadline)?;
            search_from(session, suite, baseline, Reach::Whole(footprints), index, goal, text)
        };
        let end = work();
        background.cancel();
        end
    })
}

/// How long to wait for the whole suite, before the search starts on a part of it.
fn patience(session: &Session<'_>, suite: &Suite) -> Duration {
    let task = &session.options.task;
    if task.tests.is_empty() && !task.reproduce && !suite.is_large() {
        // Only the whole suite can tell which tests are red.
        session.options.limits.time / 5
    } else {
        focus::patience(suite)
    }
}

/// A part of the suite to start on, and its baseline. `None` if the user has given nothing to choose one by, or if the
/// whole suite's results `on_base` have come meanwhile.
fn focused_baseline(
    session: &Session<'_>,
    suite: &Suite,
    index: &CodeIndex,
    goal: &Goal,
    on_base: &OnceLock<Report>,
) -> Result<Option<(Suite, Baseline)>> {
    let task = &session.options.task;
    let test_layout = session.test_layout(&Baseline::empty(suite.base()))?;
    let part = if !task.tests.is_empty() {
        focus::on_named_tests(suite, &test_layout, &task.tests)
    } else if !task.text.is_empty() && goal.tests.is_empty() && session.workers.iter().any(|worker| worker.is_metered())
    {
        focus::near_suspects(suite, &test_layout, index, &task.text)
    } else {
        None
    };
    let Some(part) = part else { return Ok(None) };
    session.log.phase(format!("running the tests in {}", text::list_truncated(part.focus())))?;
    // The files may be the wrong ones. The whole suite will then show what is amiss.
    let (part, report) = focus::first_run(part, goal, &session.deadline)?;
    if on_base.get().is_some() {
        return Ok(None);
    }
    let baseline = Baseline::after_run(&part, part.base(), report, goal, &session.deadline);
    Ok(baseline.ok().flatten().map(|baseline| (part, baseline)))
}

fn search_from(
    session: &Session<'_>,
    suite: &Suite,
    baseline: Option<Baseline>,
    reach: Reach<'_>,
    index: &CodeIndex,
    goal: &Goal,
    text: &str,
) -> Result<SearchEnd> {
    let Some(mut baseline) = baseline else {
        session.log.note("the run ended before the test suite had run once".into())?;
        return Ok(SearchEnd::Ended(Stop::OutOfTime));
    };
    baseline.is_noisy = !session.project.remember_flaky(&Vec::from_iter(baseline.flaky.iter().cloned()))?.is_empty();
    if session.project.backend == Backend::Auto && needs_portable(suite, &baseline.report) {
        return Ok(SearchEnd::NeedsPortable);
    }
    let mut goal = goal.clone();
    if session.options.task.reproduce && goal.tests.is_empty() {
        goal.excused.extend(baseline.excuse_red_tests());
    }
    log_baseline(session, suite, &baseline)?;
    let soon = session.deadline.after(session.options.limits.time / 10);
    for note in explain_unsteady_tests(suite, &baseline, index, &soon)? {
        session.log.note(note)?;
    }
    let log = |event| session.log.append(event);
    let worker_calls = &session.worker_calls(suite.base().base(), &log);
    let agent_sandbox = session.agent_sandbox(suite.sandbox())?;
    let rules = session.config.rules();
    let search = |red: &Baseline, other_tests: Option<&dyn OtherTests>| {
        let test_layout = session.test_layout(red)?;
        let mut judge = Judge::new(suite, red, &test_layout, &rules);
        match reach {
            Reach::PartOf(whole) => judge.whole = Some(whole),
            Reach::Whole(footprints) => judge.footprints = (red.state.id() == suite.base().id()).then_some(footprints),
        }
        let agent_sandbox = agent_sandbox.as_ref();
        let inputs =
            SearchInputs { judge: &judge, index, worker_calls, agent_sandbox, text, assignment: None, other_tests };
        search_while_rechecking_hangs(session, suite, red, &inputs)
    };
    if !baseline.targets.is_empty() {
        return search(&baseline, None);
    }
    let test_layout = session.test_layout(&baseline)?;
    let writer = TestWriter {
        judge: &Judge::new(suite, &baseline, &test_layout, &rules),
        index,
        worker_calls,
        workers: &session.workers,
        agent_sandbox: agent_sandbox.as_ref(),
        text: &session.options.task.text,
        goal: &goal,
        calls: session.calls_left(),
        cancel: &session.deadline,
    };
    let red = match reproduce(session, &writer)? {
        Ok(red) => red,
        Err(stop) => return Ok(SearchEnd::Ended(stop)),
    };
    session.log.baseline(suite, &red)?;
    // An agent's call is too dear for a test that may not be needed.
    let is_cheap = session.workers.iter().find(|worker| worker.is_metered()).is_some_and(|worker| !worker.is_agent());
    if !is_cheap || session.calls_left() < 4 * OtherReproductions::CALLS {
        return search(&red, None);
    }
    let detached = suite.detached();
    let judge = &Judge::new(&detached, &baseline, &test_layout, &rules);
    search(&red, Some(&OtherReproductions::new(TestWriter { judge, ..writer }, &red.state)))
}

/// Logs the baseline, and what in it may get in the way of a fix. Fails if the sandbox is the only reason for red tests.
fn log_baseline(session: &Session<'_>, suite: &Suite, baseline: &Baseline) -> Result<()> {
    if let Some((_, why)) = baseline.blocked.first() {
        let tests = text::list_truncated(baseline.blocked.iter().map(|(id, _)| id));
        let error = Error::new(format!("{tests} failed because of the sandbox, not the code"))
            .cause(why)
            .hint(why.hint.clone().unwrap_or_default());
        if baseline.targets.is_empty() {
            return Err(error);
        }
        session.log.note(format!("{error}; {}", error.hint.as_deref().unwrap_or_default()))?;
    }
    session.log.baseline(suite, baseline)?;
    for note in switchback_judge::obstacles(suite, baseline, &session.deadline)? {
        session.log.note(note)?;
    }
    if !baseline.flaky.is_empty() {
        session.log.note(format!("flaky, so left out of the verdict: {}", text::list_truncated(&baseline.flaky)))?;
    }
    Ok(())
}

/// Runs the search. Meanwhile the tests that timed out on the base run with more time, since they may only be slow.
fn search_while_rechecking_hangs(
    session: &Session<'_>,
    suite: &Suite,
    baseline: &Baseline,
    inputs: &SearchInputs<'_>,
) -> Result<SearchEnd> {
    let searching = session.deadline.child();
    let rechecking = session.deadline.child();
    let (stop, slow) = std::thread::scope(|scope| {
        let recheck = scope.spawn(|| {
            let slow = baseline.find_slow(suite, &rechecking);
            if let Ok(Some(_)) = slow {
                searching.cancel();
            }
            slow
        });
        let kept_back = inputs.other_tests.map_or(0, |_| OtherReproductions::CALLS);
        let stop = inputs.search(session, session.calls_left() - kept_back, session.time_left(), &searching);
        if !matches!(stop, Ok(Stop::NoMoves | Stop::OutOfCalls | Stop::OutOfMoney)) {
            rechecking.cancel();
        }
        (stop, recheck.join().unwrap_or(Ok(None)))
    });
    for note in inputs.index.notes() {
        session.log.note(note)?;
    }
    let stop = stop?;
    let doubtful = baseline.doubtful();
    if let Some((test, goal)) = slow?.filter(|_| stop != Stop::Fixed) {
        session.log.note(format!(
            "{test} is slow, not stuck, so the suite was measured again; `timeout` under `[test]` saves that"
        ))?;
        return Ok(SearchEnd::NeedsLongerTimeout(goal));
    }
    if !doubtful.is_empty() {
        session.log.note(format!(
            "{} did not end, and was taken to hang; if it is only slow, set `timeout` under `[test]`",
            text::list_truncated(doubtful)
        ))?;
    }
    Ok(SearchEnd::Ended(stop))
}

/// Has a worker write a red test for the bug that the user describes. Returns the baseline with that test, or the
/// reason to stop.
fn reproduce(session: &Session<'_>, writer: &TestWriter<'_>) -> Result<Result<Baseline, Stop>> {
    if writer.text.is_empty() {
        return Ok(Err(Stop::NothingToFix));
    } else if !writer.goal.tests.is_empty() || !session.workers.iter().any(|worker| worker.is_metered()) {
        session.log.note(
            "a description is not enough to judge a fix by: write a test that shows the bug first, or have \
                   --model, --agent or --worker-cmd write one, without --test"
                .into(),
        )?;
        return Ok(Err(Stop::NothingToFix));
    }
    session.log.phase("writing a test that shows the bug")?;
    let Ok(mut red) = writer.reproduce()? else {
        return Ok(Err(if session.deadline.is_cancelled() { Stop::OutOfTime } else { Stop::NotReproduced }));
    };
    red.is_noisy = writer.judge.baseline.is_noisy;
    Ok(Ok(red))
}
