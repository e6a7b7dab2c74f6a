use std::sync::atomic::{AtomicU32, Ordering};

use switchback_events::{Best, Cancel, Digest, Error, Finding, Red, Result, Severity, TestId};
use switchback_runners::{Allowance, Patience, Plan, Report, Spec, Suite};
use switchback_sandbox::Sandbox;
use switchback_state::{Opaque, State};

use crate::case::{Case, Records, Ruling, Runs};
use crate::change::Change;
use crate::evidence::Demands;
use crate::gates::{Check, GATES};
use crate::odds::FALSE_TRUST;
use crate::shift::{Law, Shift};
use crate::trial::{Trial, both};
use crate::{Baseline, Consultant, Goal, Guard, Judgement, Rules, baseline};

/// Under [`verify`] a hang costs only time, so nothing is hurried.
const UNHURRIED: Allowance = Allowance::seconds(60, 120);

/// The judge of a search, whose states all start from one baseline.
pub struct Judge<'a> {
    pub suite: &'a Suite,
    pub baseline: &'a Baseline,
    pub guard: &'a Guard,
    rules: &'a Rules,
    records: Records,
    /// How many states have passed once and then failed.
    flukes: AtomicU32,
}

#[derive(Debug)]
pub enum Verdict {
    /// It mends the tests that it says, and does no harm. It is a whole fix if none remain.
    Accepted(Best),
    /// The same, if a person clears its findings.
    Review(Best),
    Rejected(String),
    /// Cancelled.
    Undecided,
}

impl<'a> Judge<'a> {
    pub fn new(suite: &'a Suite, baseline: &'a Baseline, guard: &'a Guard, rules: &'a Rules) -> Self {
        Self { suite, baseline, guard, rules, records: Records::default(), flukes: AtomicU32::new(0) }
    }

    /// Why a state is rejected without being run, if it is.
    pub fn objection(&self, state: &State) -> Option<String> {
        let change = Change::of_search(&self.baseline.state, state, self.guard);
        match Case::new(&change, self.rules, &self.records, &Cancel::default()).hear() {
            Ok(judgement) => {
                judgement.worst().filter(|it| it.severity == Severity::Reject).map(|it| it.message.clone())
            }
            Err(error) => Some(error.to_string()),
        }
    }

    /// What the gates of other `rules` hold against a state, with no test run. The worst comes first.
    pub fn findings(&self, state: &State, rules: &Rules, cancel: &Cancel) -> Result<Vec<Finding>> {
        let change = Change::of_search(&self.baseline.state, state, self.guard);
        let case = Case { sandbox: Some(self.suite.sandbox()), ..Case::new(&change, rules, &self.records, cancel) };
        Ok(case.hear()?.findings.into_iter().filter(|it| it.waived.is_none()).collect())
    }

    pub fn verdict(&self, state: &State, cancel: &Cancel) -> Result<Verdict> {
        if let Some(why) = self.objection(state) {
            return Ok(Verdict::Rejected(why));
        }
        let (suite, baseline) = (self.suite, self.baseline);
        suite.warm(state, cancel)?;
        let report = &suite.run(state, &Plan::whole(baseline.patience.clone()), cancel)?;
        // A search gives luck many tries, so each fluke that it has seen raises the bar for the next state.
        let flukes = self.flukes.load(Ordering::Relaxed) + u32::from(baseline.is_noisy);
        let trial = Trial {
            false_trust: FALSE_TRUST / 4f64.powi(flukes.min(8) as i32),
            ..trial(suite, baseline, report, cancel)
        };
        let runs = Some(Runs::new(trial, baseline, report, Demands::OF_SEARCH));
        let change = Change::of_search(&baseline.state, state, self.guard);
        let case =
            Case { runs, sandbox: Some(suite.sandbox()), ..Case::new(&change, self.rules, &self.records, cancel) };
        let judgement = match case.hear() {
            _ if cancel.is_cancelled() => return Ok(Verdict::Undecided),
            judgement => judgement?,
        };
        suite.check_packages()?;
        self.flukes.fetch_add(judgement.tests.fluke.into(), Ordering::Relaxed);
        if let Some(worst) = judgement.worst().filter(|it| it.severity == Severity::Reject) {
            return Ok(Verdict::Rejected(worst.message.clone()));
        }
        let Judgement { mut findings, checked, unchecked, tests } = judgement;
        findings.retain(|it| it.waived.is_none());
        let caveats = unchecked.iter().filter_map(|it| Some(format!("but {}", it.strip_prefix("results: ")?)));
        let (mut mended, mut remaining) = baseline.tally(report);
        mended.retain(|id| !tests.flaky.contains(id));
        remaining.retain(|id| {
            !tests.mended.contains(id) || {
                mended.push(id.clone());
                false
            }
        });
        let red = |test: TestId| {
            Red::new(test.clone(), report.failure(&test).map_or("it did not run".into(), |it| it.headline()))
        };
        let (remaining, checked) =
            (remaining.into_iter().map(red).collect(), checked.into_iter().chain(caveats).collect());
        let files = suite.base().changes_to(state);
        let best = Best { state: state.id(), mended, remaining, checked, files, findings, from: None, unchecked };
        Ok(if best.findings.is_empty() { Verdict::Accepted(best) } else { Verdict::Review(best) })
    }
}

/// Anyone's change, from one state of a base to another.
pub struct Patch<'a> {
    pub before: &'a State,
    pub after: &'a State,
    /// Changed paths that neither state can show.
    pub opaque: &'a [Opaque],
    /// The test commands as the user gave them, and the user's protected paths.
    pub specs: &'a [Spec],
    pub protected: &'a [String],
    /// The suites that are not among them, a sentence each.
    pub left_out: &'a [String],
    pub rules: &'a Rules,
    pub records: &'a Records,
    /// The task's text, and who to ask about it.
    pub intent: Option<(&'a str, &'a dyn Consultant)>,
}

/// All the debt of a state, whoever made it.
pub fn audit(state: &State, law: Law<'_>, records: &Records) -> Judgement {
    let (shift, mut judgement) = (Shift::new(None, state, law, &records.survey), Judgement::default());
    for gate in GATES {
        let ruling = match gate.check {
            _ if law.rules.is_off(gate.name) => Ruling::cannot_tell("it is switched off in switchback.toml"),
            Check::Structure(check) => check(&shift),
            _ => Ruling::cannot_tell("it needs a change to look at"),
        };
        judgement.add(gate, ruling, law.rules);
    }
    judgement
}

/// The gates that run no test. Plug-ins need a `sandbox`.
pub fn inspect(patch: &Patch<'_>, sandbox: Option<&Sandbox>, cancel: &Cancel) -> Result<Judgement> {
    let guard = Guard::new(patch.before, patch.specs, &Report::default(), patch.protected)?;
    let change = Change::of(patch, &guard);
    Case { sandbox, intent: patch.intent, ..Case::new(&change, patch.rules, patch.records, cancel) }.hear()
}

/// Every gate. The tests that `goal` names must be green with the patch.
pub fn verify(patch: &Patch<'_>, suite: &Suite, goal: &Goal, cancel: &Cancel) -> Result<Judgement> {
    let limit = goal.timeout.map_or(UNHURRIED, Allowance::from);
    let plan = Plan::whole(Patience::new(limit, goal.timeout.map_or(Allowance::seconds(10, 20), |_| limit), UNHURRIED));
    let run = |state: &State| suite.warm(state, cancel).and_then(|()| suite.run(state, &plan, cancel));
    let guard = Guard::new(patch.before, patch.specs, &Report::default(), patch.protected)?;
    let old_tests = Change::of(patch, &guard).with_old_tests();
    let results = suite.results(Digest::of([format!("whole runs {limit:?}")]));
    let on_base = || {
        let key = patch.before.content();
        results.recall(key).map(Ok).unwrap_or_else(|| {
            run(patch.before).inspect(|report: &Report| {
                if !report.cancelled && report.trouble.is_none() && report.green().next().is_some() {
                    results.remember(key, report);
                }
            })
        })
    };
    let (report, (before, old_report)) =
        both(|| run(patch.after), || both(on_base, || old_tests.as_ref().map(run).transpose()))?;
    if cancel.is_cancelled() {
        return Err(Error::new("interrupted before there was a verdict").hint("run `switchback verify` again"));
    }
    baseline::check(&[&before, &report], suite, goal)?;
    let baseline = &Baseline::given(patch.before, before, plan.patience, goal);
    let guard = Guard::new(patch.before, patch.specs, &baseline.report, patch.protected)?;
    let (trial, old_tests) = (trial(suite, baseline, &report, cancel), old_tests.as_ref().zip(old_report.as_ref()));
    let mut runs = Runs::new(trial, baseline, &report, Demands::OF_PATCH);
    runs.old_tests = old_tests;
    runs.left_out = patch.left_out;
    let runs = Some(runs);
    let (change, sandbox) = (Change::of(patch, &guard), Some(&**suite.sandbox()));
    let case = Case { runs, sandbox, intent: patch.intent, ..Case::new(&change, patch.rules, patch.records, cancel) };
    let judgement = case.hear()?;
    suite.check_packages()?;
    Ok(judgement)
}

fn trial<'a>(suite: &'a Suite, baseline: &Baseline, report: &Report, cancel: &'a Cancel) -> Trial<'a> {
    let patience = baseline.patience.clone().informed_by(report);
    Trial {
        suite,
        patience,
        independent: baseline.independent,
        false_trust: FALSE_TRUST,
        cancel,
        seeds: AtomicU32::new(1),
    }
}
