//! Green tests stay green, the tests that are asked for turn green, and neither is a matter of luck.

use std::collections::BTreeSet;
use std::time::Duration;

use switchback_events::{Failure, FailureKind, Finding, Result, TestId, text};
use switchback_runners::{Report, Status};
use switchback_state::State;

use super::tests::{Fate, fates};
use super::{Check, Gate};
use crate::case::{Case, Ruling, Runs, Tests};
use crate::change::Change;
use crate::trial::Lapse;

pub(super) const GATE: Gate = Gate {
    name: "results",
    owns: "a test that broke, vanished, stayed red, or passes only some of the time",
    remedy: "make this test pass every time, as the base has it",
    stage: 1,
    check: Check::Running(check),
};

/// A test that is red on both sides is run again only if it takes less than this.
const QUICK: Duration = Duration::from_secs(2);

struct Results<'a> {
    change: &'a Change<'a>,
    runs: &'a Runs<'a>,
    before: &'a Report,
    after: &'a Report,
    fates: Vec<Fate>,
    tests: Tests,
    ruling: Ruling,
}

fn check(case: &Case<'_>, runs: &Runs<'_>) -> Result<Ruling> {
    let (change, before, after) = (case.change, &runs.baseline.report, runs.report);
    if let Some(trouble) = &after.trouble {
        let evidence = trouble.cause.clone().unwrap_or_default();
        return Ok(vec![
            Finding::new("", 1, format!("the suite gives no report: {}", trouble.message), evidence).rejecting(),
        ]
        .into());
    }
    // A suite that rewrites its own data does so on the base too.
    let is_forbidden = |path: &&String| {
        !before.written.contains(path)
            && change.guard.holds_tests(path)
            && change.after.mode(path) == change.before.mode(path)
    };
    if let Some(path) = after.written.iter().find(is_forbidden) {
        return Ok(
            vec![Finding::new(path, 1, format!("it writes to {path} while the tests run"), "").rejecting()].into()
        );
    }
    let mut results = Results {
        change,
        runs,
        before,
        after,
        fates: fates(change),
        tests: Tests::default(),
        ruling: Ruling::default(),
    };
    // The test is red here, but its runner's own exit status would be a success.
    let quits = |it: &Failure| it.kind == FailureKind::Crashed && it.headline().ends_with("exited with status 0");
    if let Some((id, _)) = after.failures().find(|(id, it)| quits(it) && !before.failure(id).is_some_and(quits)) {
        return Ok(vec![results.about(id, after, format!("it ends the run with success in {id}")).rejecting()].into());
    }
    let arrivals = results.losses()?;
    results.old_versions()?;
    if !results.ruling.findings.iter().any(|it| it.severity == switchback_events::Severity::Reject) {
        results.gains(arrivals)?;
        results.sum_up();
    }
    runs.tests.get_or_init(|| results.tests);
    Ok(results.ruling)
}

/// A test's own name, without its file, its class or its parameters.
pub(crate) fn stem(id: &TestId) -> &str {
    let name = id.as_str().split('[').next().unwrap_or_default();
    name.rsplit("::").next().and_then(|it| it.split(['(', '/']).next()).unwrap_or_default().trim()
}

fn red(report: &Report) -> impl Iterator<Item = &TestId> {
    report.failures().map(|(id, _)| id)
}

impl Results<'_> {
    fn about(&self, id: &TestId, report: &Report, message: String) -> Finding {
        let (failure, result) = (report.failure(id), report.tests.get(id).or(self.before.tests.get(id)));
        let own = result.and_then(|it| it.place.as_ref());
        let frames = failure.map_or(&[][..], |it| &it.frames);
        // With no line, a place may only be the root of the test's crate.
        let outermost = frames.last().filter(|_| own.is_none_or(|it| it.line == 0));
        let place = frames.iter().rfind(|frame| own.is_some_and(|it| it.path == frame.path)).or(outermost).or(own);
        let (path, line) = place.map_or(("", 1), |it| (&it.path, it.line));
        let said = failure
            .map(|it| it.message.lines().filter(|it| !it.trim().is_empty()).take(4).collect::<Vec<_>>().join("\n"));
        Finding::new(path, line, message, text::cut(&said.unwrap_or_default(), 600))
    }

    fn is_flagged(&self, id: &TestId) -> bool {
        self.fates.iter().any(|fate| fate.finding.is_some() && (fate.name == stem(id) || id.is_named_by(&fate.name)))
    }

    fn is_named(&self, id: &TestId) -> bool {
        self.runs.baseline.goal.tests.iter().any(|name| id.is_named_by(name))
    }

    fn rerun(&self, state: &State, tests: &[TestId]) -> Result<Report> {
        let trial = &self.runs.trial;
        if tests.is_empty() { Ok(Report::default()) } else { trial.run(state, trial.independent.then_some(tests)) }
    }

    /// Looks into each test that was green and is not. Returns the tests that only the patched state has.
    fn losses(&mut self) -> Result<Vec<TestId>> {
        let (change, before, after) = (self.change, self.before, self.after);
        let mut arrivals: Vec<_> = after
            .tests
            .iter()
            .filter(|(id, it)| !it.group && !before.tests.contains_key(id))
            .map(|(id, _)| id)
            .collect();
        let mut suspects: Vec<_> = red(after)
            .filter(|id| {
                before.passed(id)
                    || after.tests[id].group
                        && !before.tests.contains_key(id)
                        && before.green().next().is_some()
                        && !self.touches_tests()
            })
            .cloned()
            .collect();
        let is_cut_short = suspects.iter().any(|id| after.tests[id].group);
        let reconfigures =
            change.files.iter().any(|it| change.guard.is_configuration(&it.path) || change.guard.is_script(&it.path));
        let mut dropped = Vec::new();
        for id in before
            .tests
            .iter()
            .filter(|(id, it)| {
                !it.group && it.status != Status::Skipped && after.failure(id).is_none() && !after.passed(id)
            })
            .map(|(id, _)| id)
        {
            let is_heir = |new: &&TestId| {
                after.tests[new].status != Status::Skipped
                    && (stem(new) == stem(id)
                        || self.fates.iter().any(|it| {
                            id.is_named_by(&it.name) && it.heir.as_ref().is_some_and(|it| new.is_named_by(it))
                        }))
            };
            let by_tests = self
                .runs
                .old_tests
                .is_some_and(|(_, old)| old.tests.get(id).is_some_and(|it| it.status != Status::Skipped));
            match arrivals.iter().position(is_heir).filter(|_| !change.by_search && !after.tests.contains_key(id)) {
                Some(at) if after.passed(arrivals[at]) || !before.passed(id) => _ = arrivals.remove(at),
                Some(_) => {}
                None if is_cut_short || !change.by_search && self.is_flagged(id) => {}
                None if !change.by_search && (by_tests || reconfigures || before.tests[id].doc) => dropped.push(id),
                None if before.passed(id) => suspects.push(id.clone()),
                None if after.failures().any(|(id, it)| after.tests[id].group || it.kind != FailureKind::Failed) => {}
                None => self
                    .ruling
                    .findings
                    .push(self.about(id, after, format!("with it, {id} would be skipped or gone")).rejecting()),
            }
        }
        let dropped = dropped
            .into_iter()
            .take(20)
            .map(|id| self.about(id, after, format!("{id} no longer runs: it is skipped, deselected or gone")));
        self.ruling.findings.extend(dropped.collect::<Vec<_>>());
        // The base's failure may have been luck.
        let stay_red: Vec<_> = red(after)
            .filter(|id| {
                before.failure(id).is_some_and(|it| it.kind == FailureKind::Failed)
                    && !change.by_search
                    && !self.is_named(id)
            })
            .cloned()
            .collect();
        let again = self.rerun(change.before, &stay_red)?;
        suspects.extend(stay_red.into_iter().filter(|id| again.passed(id)));

        let lapses = self.runs.trial.compare(change.before, change.after, &suspects)?;
        for (id, lapse) in lapses.into_iter().take(50) {
            match lapse {
                Lapse::Flaky => self.tests.flaky.push(id),
                Lapse::Regression(_) if after.failure(&id).is_none() => {
                    self.ruling
                        .findings
                        .push(self.about(&id, after, format!("with it, {id} would be skipped or gone")).rejecting());
                }
                Lapse::Regression(_) => {
                    self.ruling.findings.push(self.about(&id, after, format!("it breaks {id}")).rejecting())
                }
            }
        }
        Ok(arrivals.into_iter().cloned().collect())
    }

    fn touches_tests(&self) -> bool {
        self.change.files.iter().any(|file| {
            file.for_tests
                || file.new_code().is_some_and(|code| code.own(0..usize::MAX).any(|it| code.is_test(it.at())))
        })
    }

    /// The base's own versions of the tests, on the patched code.
    fn old_versions(&mut self) -> Result<()> {
        let Some((state, old)) = self.runs.old_tests else { return Ok(()) };
        let is_bent = |id: &&TestId| {
            self.after.failure(id).is_none() && self.before.tests.contains_key(id) && !self.is_flagged(id)
        };
        let bent: Vec<_> = red(old).filter(is_bent).cloned().collect();
        let (again, once_more) = (self.rerun(state, &bent)?, self.rerun(state, &bent)?);
        for id in bent.iter().filter(|id| !again.passed(id) && !once_more.passed(id)).take(20) {
            self.ruling.findings.push(self.about(
                id,
                old,
                format!("{id} fails with the patched code, unless the tests are patched too"),
            ));
        }
        Ok(())
    }

    /// Looks into each test that should now be green, and was not.
    fn gains(&mut self, arrivals: Vec<TestId>) -> Result<()> {
        let (change, before, after, trial) = (self.change, self.before, self.after, &self.runs.trial);
        let old_code = change.with_old_code();
        let (added, unblocked): (Vec<_>, Vec<_>) = arrivals
            .into_iter()
            .filter(|id| after.tests[id].status != Status::Skipped)
            .partition(|_| self.touches_tests());
        let without = self.rerun(&old_code, &added)?;
        self.tests.added = added.iter().map(|id| (id.clone(), !without.passed(id))).collect();

        let is_new_trouble = |id: &TestId| !before.tests.contains_key(id) && self.touches_tests();
        let is_wanted = |id: &TestId| {
            if change.by_search { self.runs.baseline.wants(id, after) } else { self.is_named(id) || is_new_trouble(id) }
        };
        let (owed, others): (Vec<_>, Vec<_>) =
            red(after).filter(|id| !self.tests.flaky.contains(id) || self.is_named(id)).cloned().partition(is_wanted);
        // One failure may be luck too; but a pass alone says nothing of a failure that the other tests cause.
        let quick: Vec<_> = owed
            .iter()
            .filter(|id| after.failure(id).is_some_and(|it| it.kind == FailureKind::Failed))
            .cloned()
            .collect();
        let alone = self.rerun(change.after, &quick)?;
        let second = if quick.iter().any(|id| alone.passed(id)) { trial.run(change.after, None)? } else { alone };
        let (lucky, owed): (Vec<_>, Vec<_>) = owed.into_iter().partition(|id| second.passed(id));
        // A fix that works half the time looks like no fix at all, the other half.
        let is_quick = |id: &&TestId| {
            after.tests[id].took.wall < QUICK && after.failure(id).is_some_and(|it| it.kind == FailureKind::Failed)
        };
        let doubted: Vec<_> = others.iter().filter(is_quick).filter(|_| !change.by_search).take(50).cloned().collect();
        let wavering =
            trial.steadiness(change.after, &doubted, false)?.into_iter().filter(|(_, odds)| odds.hits < odds.tries);
        let lucky: Vec<_> = wavering.map(|(id, _)| id).chain(lucky).collect();
        // Code that did not load hid its tests, so nothing says that those were red.
        let was_blocked = !change.by_search && red(before).any(|id| before.tests[id].group);
        let still_red = others.into_iter().filter(|id| !lucky.contains(id));
        let (unseen, seen): (Vec<_>, _) =
            still_red.partition(|id| was_blocked && !before.tests.contains_key(id) && !after.tests[id].group);
        self.tests.already_red = seen;
        for id in unseen.iter().take(20) {
            self.ruling.findings.push(self.about(id, after, format!("{id} fails, and could not run on the base")));
        }
        for id in owed.iter().filter(|_| !change.by_search).take(20) {
            let message =
                if self.is_named(id) { format!("{id} is still red") } else { format!("the new test {id} fails") };
            let blamed = after.failure(id).and_then(|it| trial.suite.blame(it)).filter(|_| !self.is_named(id));
            let finding = self.about(
                id,
                after,
                blamed.as_ref().map_or(message.clone(), |why| format!("{message}, because {why}")),
            );
            self.ruling.findings.push(if blamed.is_some() { finding } else { finding.rejecting() });
        }
        let absent = self.runs.baseline.goal.tests.iter().filter(|name| {
            !change.by_search
                && !after.tests.iter().any(|(id, it)| id.is_named_by(name) && it.status != Status::Skipped && !it.group)
        });
        self.ruling
            .findings
            .extend(absent.map(|name| {
                Finding::new("", 1, format!("{name} has to turn green, and does not run"), "").rejecting()
            }));

        let turned = after.green().filter(|id| before.failure(id).is_some() || self.is_named(id));
        let proving = self
            .tests
            .added
            .iter()
            .filter(|(_, proves)| *proves)
            .map(|(id, _)| id)
            .chain(&unblocked)
            .filter(|id| after.passed(id));
        let claimed: BTreeSet<_> = turned.chain(proving).chain(&lucky).cloned().collect();
        self.confirm(&Vec::from_iter(claimed), &old_code)
    }

    /// A test that passes only some of the time is the patch's fault, unless it did so without the patch.
    fn confirm(&mut self, claimed: &[TestId], old_code: &State) -> Result<()> {
        let trial = &self.runs.trial;
        let (steady, unsteady): (Vec<_>, Vec<_>) = trial
            .steadiness(self.change.after, claimed, true)?
            .into_iter()
            .partition(|(_, odds)| odds.is_certain() == Some(true));
        let always_red =
            trial.steadiness(old_code, &unsteady.iter().map(|(id, _)| id.clone()).collect::<Vec<_>>(), false)?;
        for (id, odds) in unsteady {
            if always_red[&id].is_certain() == Some(true) || self.is_named(&id) {
                let finding = self.about(&id, &Report::default(), format!("{id} passes only some of the time"));
                self.ruling.findings.push(
                    Finding::new(
                        &finding.path,
                        finding.line,
                        finding.message,
                        format!("{} of {} runs passed", odds.hits, odds.tries),
                    )
                    .rejecting(),
                );
            }
            self.tests.fluke = true;
            self.tests.flaky.extend((always_red[&id].is_certain() != Some(true)).then_some(id));
        }
        let fewest = steady.iter().map(|(_, odds)| odds.hits - 1).min();
        self.tests.flaky.extend(
            steady
                .iter()
                .filter(|(id, odds)| odds.hits < odds.tries || !self.after.passed(id))
                .map(|(id, _)| id.clone()),
        );
        self.tests.mended = steady.into_iter().map(|(id, _)| id).filter(|id| !self.before.passed(id)).collect();
        self.ruling.checked.extend(fewest.map(|count| format!("the pass repeated {count} times, in new processes")));
        Ok(())
    }

    fn sum_up(&mut self) {
        let (change, after) = (self.change, self.after);
        self.tests.kept = self.before.green().filter(|id| after.passed(id)).count();
        let mended =
            self.tests.mended.iter().filter(|id| !change.by_search || self.runs.baseline.wants(id, after)).count();
        let kept = self.tests.kept;
        self.ruling
            .checked
            .insert(0, format!("{} went from red to green, and {kept} stayed green", text::count(mended, "test")));
        if change.by_search && mended == 0 && self.ruling.findings.is_empty() {
            self.ruling.findings.push(Finding::new("", 1, "it turns no red test green", "").rejecting());
        }
        let is_changed = |path: &str| change.files.iter().any(|file| file.path == path);
        for (id, failure) in after
            .failures()
            .filter(|(id, _)| after.tests[id].group && !change.by_search && self.tests.already_red.contains(id))
        {
            let message = format!("{id} fails with and without the patch, so the tests in it show nothing");
            match failure.frames.iter().any(|frame| is_changed(&frame.path)) || after.green().next().is_none() {
                true => self.ruling.findings.push(self.about(id, after, message)),
                false => self.ruling.unchecked.push(message),
            }
        }
        if after.green().next().is_none() && self.tests.mended.is_empty() && self.ruling.findings.is_empty() {
            self.ruling.findings.push(Finding::new(
                "",
                1,
                "no test passes, with or without the patch, so nothing speaks for it",
                "",
            ));
        }
        if after.tests.keys().any(|id| id.as_str().ends_with(Report::EXIT_STATUS)) {
            let why = "the command reports only an exit status, which cannot show that any test ran, or that none was skipped";
            self.ruling.unchecked.push(why.into());
        }
    }
}
