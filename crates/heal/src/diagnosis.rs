//! Tells a regression from a flaky test and from a broken environment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Cause, Culprit, Healing, TestId};
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, JudgeError};
use switchback_runners::{Report, RunnerError, Suite, TestPlan};
use switchback_sandbox::Backend;
use switchback_session::{Session, USING_PORTABLE, needs_portable};
use switchback_state::{Ancestry, State};
use switchback_text as text;

use crate::bisect::{Bisection, Since};

/// How often tests are rerun, if that fits in a fifth of the time left. A test that fails half of its runs then goes
/// undetected once in 250 times.
const RERUNS: u32 = 8;
/// The most red tests that are traced through history.
const MOST_TRACED: usize = 100;

/// A failure that is the code's fault, with what a search needs in order to mend it.
pub(crate) struct Diagnosed {
    pub(crate) suite: Suite,
    pub(crate) baseline: Baseline,
    /// The red tests to mend. Empty if a commit keeps the tests from running at all.
    pub(crate) tests: Vec<TestId>,
}

/// Diagnoses the red commit, and records the cause, the culprits and the evidence in `healing`. Returns `None` if the
/// code is not to blame.
pub(crate) fn diagnose(
    session: &Session<'_>,
    start: &State,
    ancestry: &Ancestry,
    ends_well: bool,
    healing: &mut Healing,
) -> Result<Option<Diagnosed>> {
    let (suite, baseline) = match reproduce_on(session, start, session.project.backend)? {
        Ok(found) => found,
        Err(error) if session.deadline.is_cancelled() => return Err(error),
        Err(error) => {
            healing.cause = Cause::Environment;
            healing.evidence.push(format!("the tests cannot run here: {error}"));
            healing.evidence.extend(error.hint);
            return Ok(None);
        }
    };
    session.log.baseline(&suite, &baseline)?;
    healing
        .evidence
        .extend(baseline.report.trouble.iter().map(|trouble| format!("the tests cannot run here: {trouble}")));
    healing.evidence.extend(baseline.blocked.first().map(|(_, why)| {
        let tests = text::list_truncated(baseline.blocked.iter().map(|(id, _)| id));
        format!(
            "{tests} failed for want of what the sandbox keeps out: {why}; {}",
            why.hint.as_deref().unwrap_or_default()
        )
    }));
    let (mut red, mut flaky) = rerun(session, &suite, &baseline, healing)?;
    let mut bisection = Bisection::new(&suite, &baseline, &red, ancestry, &session.deadline);
    let mut since = BTreeMap::<_, Vec<_>>::new();
    let traced = red.iter().take(MOST_TRACED).map(Some).chain(baseline.report.trouble.as_ref().map(|_| None));
    for test in traced {
        let found = bisection.trace(test, &|commit| session.log.phase(format!("bisecting: {commit:.10}")))?;
        since.entry(found).or_default().extend(test.cloned());
    }
    let mut causes = Vec::from_iter((!baseline.blocked.is_empty()).then_some(Cause::Environment));
    for (since, tests) in since {
        let cause = weigh(since, &tests, &baseline.report, (ancestry, ends_well), healing);
        red.retain(|test| matches!(cause, Cause::Regression | Cause::NeverPassed) || !tests.contains(test));
        flaky.extend(tests.into_iter().filter(|_| cause == Cause::Flaky));
        causes.push(cause);
    }
    if !flaky.is_empty() {
        causes.push(Cause::Flaky);
    }
    session.project.remember_flaky(&Vec::from_iter(flaky))?;
    let gravest = [Cause::Regression, Cause::NeverPassed, Cause::Environment, Cause::Flaky];
    healing.cause = gravest.into_iter().find(|cause| causes.contains(cause)).unwrap_or_default();
    Ok(matches!(healing.cause, Cause::Regression | Cause::NeverPassed).then_some(Diagnosed {
        suite,
        baseline,
        tests: red,
    }))
}

/// Builds the red commit and measures its baseline. The outer error is one that the user must fix, such as a test name
/// that does not exist. The inner one says why the tests cannot run here, which is itself a diagnosis.
fn reproduce_on(session: &Session<'_>, start: &State, backend: Backend) -> Result<Result<(Suite, Baseline)>> {
    session.log.phase("building")?;
    let suite =
        match Suite::starting_at(start.clone(), session.specs()?, session.sandbox_settings(backend), &session.deadline)
        {
            Ok(suite) => suite,
            Err(error @ RunnerError::NoCommand { .. }) => return Err(error.into()),
            Err(error) => return Ok(Err(error.into())),
        };
    session.note_caveats(&suite)?;
    let goal = session.config.goal(&session.options.task.tests);
    session.log.phase(format!("running `{}`", suite.runner().spec().argv.join(" ")))?;
    let mut baseline = Baseline::empty(start);
    match Baseline::measure(&suite, start, &goal, &session.deadline) {
        Ok(measured) => baseline = session.deadline.unless_cancelled(measured)?.unwrap_or(baseline),
        Err(error @ (JudgeError::NoTests { .. } | JudgeError::UnknownTest { .. })) => return Err(error.into()),
        // A commit can keep the runner from giving any report. That can be bisected too.
        Err(error) => baseline.report.trouble = Some(Error::from(error).into()),
    }
    if backend == Backend::Auto && needs_portable(&suite, &baseline.report) {
        drop(suite);
        session.log.note(USING_PORTABLE.into())?;
        return reproduce_on(session, start, Backend::Portable);
    }
    Ok(Ok((suite, baseline)))
}

/// Reruns the red tests, and returns `(always red, flaky)`. If none is red, it reruns the green ones to find a flaky
/// one.
fn rerun(
    session: &Session<'_>,
    suite: &Suite,
    baseline: &Baseline,
    healing: &mut Healing,
) -> Result<(Vec<TestId>, BTreeSet<TestId>)> {
    let mut red = Vec::from_iter(baseline.targets.iter().cloned());
    let mut flaky = baseline.flaky.clone();
    let asked = |id: &&TestId| {
        session.options.task.tests.is_empty() || session.options.task.tests.iter().any(|test| id.is_named_by(test))
    };
    let is_green = red.is_empty();
    let soon = session.deadline.after(session.time_left() / 5);
    let mut runs = 1;
    let chosen = if is_green { baseline.report.green().filter(asked).cloned().collect() } else { red.clone() };
    let is_whole = is_green && session.options.task.tests.is_empty() || !baseline.independent;
    session.log.phase("running the tests again, to see whether they are flaky")?;
    while runs <= RERUNS
        && !chosen.is_empty()
        && (runs <= 2 || !soon.is_cancelled())
        && (flaky.is_empty() || !red.is_empty())
    {
        let plan = TestPlan {
            tests: (!is_whole).then(|| chosen.clone()),
            seed: runs,
            ..TestPlan::whole(baseline.timeouts.clone())
        };
        let report = session.deadline.unless_cancelled(suite.run(&baseline.state, &plan, &session.deadline)?)?;
        flaky.extend(
            chosen.iter().filter(|id| if is_green { report.failure(id).is_some() } else { report.passed(id) }).cloned(),
        );
        red.retain(|test| !flaky.contains(test));
        runs += 1;
    }
    let first = red.first().and_then(|test| baseline.report.failure(test));
    healing.evidence.extend(first.map(|failure| {
        format!("{} failed in each of {runs} runs: {}", text::list_truncated(&red), failure.headline())
    }));
    if !flaky.is_empty() {
        healing.evidence.push(format!("{} both passed and failed on this commit", text::list_truncated(&flaky)));
    }
    if is_green && flaky.is_empty() && !chosen.is_empty() {
        healing.evidence.push(format!("{} passed in each of {runs} runs", text::count(chosen.len(), "test")));
    }
    Ok((red, flaky))
}

/// Infers the cause from when `tests` turned red, and adds the evidence and any culprit to `healing`. `ends_well` says
/// whether the oldest commit is known to be good.
fn weigh(
    since: Since,
    tests: &[TestId],
    report: &Report,
    (ancestry, ends_well): (&Ancestry, bool),
    healing: &mut Healing,
) -> Cause {
    static MISSING: LazyLock<Regex> = LazyLock::new(|| {
        let missing_dependency = "No module named|Cannot find (module|package)|command not found|no matching package named|cannot find module providing\
            |Could not resolve|Connection refused|ECONNREFUSED|Name or service not known|No space left on device";
        Regex::new(missing_dependency).expect("a valid pattern")
    });
    let names = if tests.is_empty() { "the suite".into() } else { text::list_truncated(tests) };
    let commits = &ancestry.commits;
    let short = |at: usize| format!("{:.10}", commits[at].0);
    let lacks = tests.iter().all(|test| report.failure(test).is_some_and(|failure| MISSING.is_match(&failure.message)));
    let (cause, said) = match since {
        Since::Unsteady(at) => (Cause::Flaky, format!("both passed and failed on {}", short(at))),
        Since::Broken { red, green } => {
            let skipped = (green > red + 1)
                .then(|| format!("; the {} between them cannot be tested", text::count(green - red - 1, "commit")));
            (
                Cause::Regression,
                format!("passed on {} and failed on {}{}", short(green), short(red), skipped.unwrap_or_default()),
            )
        }
        Since::Added { red, .. } if lacks => (
            Cause::Environment,
            format!("never passed here since {} added it, and lacks something that is not installed", short(red)),
        ),
        Since::Added { red, .. } => (Cause::NeverPassed, format!("never passed here since {} added it", short(red))),
        Since::Always(at) if ends_well && at == commits.len() - 1 => {
            (Cause::Environment, format!("failed on {} too, which is known to be good", short(at)))
        }
        Since::Always(0) => (
            if lacks { Cause::Environment } else { Cause::NeverPassed },
            "failed on the only commit that can be tested".into(),
        ),
        Since::Always(at) => (
            Cause::Environment,
            format!("failed on each commit tried, back to {}, {} ago", short(at), text::count(at, "commit")),
        ),
    };
    healing.evidence.push(format!("{names} {said}"));
    if matches!(since, Since::Always(_)) && ancestry.is_cut {
        healing.evidence.push("the clone is shallow, so the cause may be older: check out with `fetch-depth: 0`, or run `git fetch --unshallow`".into());
    }
    if let (Since::Broken { red, green: before } | Since::Added { red, before }, false) =
        (since, cause == Cause::Environment)
    {
        let mut culprit = Culprit::default();
        (culprit.commit, culprit.subject) = commits[red].clone();
        culprit.before = commits[before].0.clone();
        culprit.tests = tests.iter().map(ToString::to_string).collect();
        healing.culprits.push(culprit);
    }
    // In a shallow clone, the tests may have passed on a commit that is missing.
    if cause == Cause::Environment && ancestry.is_cut && !lacks { Cause::NeverPassed } else { cause }
}
