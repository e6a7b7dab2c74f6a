use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use switchback_architecture::StructureDiff;
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{AcceptedState, Finding, RedResult, RepoPath, RepoPathBuf, Severity, TestId};
use switchback_runners::{Report, Spec, Suite};
use switchback_sandbox::Sandbox;
use switchback_state::{State, UnrepresentableChange};
use switchback_text as text;

use crate::case::{Case, GateOutput, GateResults, JudgeCache, TestRuns};
use crate::change::CodeChange;
use crate::error::Result;
use crate::evidence::Demands;
use crate::experiments::ProbedRun;
use crate::gates::{GATES, Gate, GateCheck, NAMES, RESULTS, TESTS};
use crate::odds::FALSE_TRUST;
use crate::reruns::Reruns;
use crate::{Baseline, Consultant, Judgement, Rules, SearchFootprints, TestLayout, WholeSuite};

/// The judge of a search, whose states all start from one baseline.
pub struct Judge<'a> {
    pub suite: &'a Suite,
    pub baseline: &'a Baseline,
    pub test_layout: &'a TestLayout,
    /// Set if `suite` is a part of a longer one, by which a complete fix is judged in the end.
    pub whole: Option<&'a WholeSuite<'a>>,
    /// Set if footprints are being recorded for the baseline's state.
    pub footprints: Option<&'a SearchFootprints>,
    pub(crate) rules: &'a Rules,
    cache: JudgeCache,
    /// For each file that has been edited, what it is generated from. `None` if it is not generated.
    pub(crate) sources: Mutex<HashMap<RepoPathBuf, Option<Vec<RepoPathBuf>>>>,
    pub(crate) rebuilt: Mutex<Option<BTreeSet<RepoPathBuf>>>,
    /// How many states have passed once and then failed.
    flukes: AtomicU32,
}

#[derive(Debug)]
pub enum StateVerdict {
    /// The state mends the tests that it lists, and breaks nothing. It is a complete fix if no tests remain.
    Accepted(AcceptedState),
    /// Like `Accepted`, but a person has to clear the state's findings.
    Review(AcceptedState),
    Rejected(String),
    /// Judging was cancelled.
    Undecided,
}

impl<'a> Judge<'a> {
    pub fn new(suite: &'a Suite, baseline: &'a Baseline, test_layout: &'a TestLayout, rules: &'a Rules) -> Self {
        Self {
            suite,
            baseline,
            test_layout,
            whole: None,
            footprints: None,
            rules,
            cache: JudgeCache::default(),
            sources: Mutex::default(),
            rebuilt: Mutex::default(),
            flukes: AtomicU32::new(0),
        }
    }

    /// A judge with the same rules, for another suite.
    pub(crate) fn with_suite<'b>(&'b self, suite: &'b Suite, baseline: &'b Baseline) -> Judge<'b> {
        Judge {
            flukes: self.flukes.load(Ordering::Relaxed).into(),
            ..Judge::new(suite, baseline, self.test_layout, self.rules)
        }
    }

    /// Runs only the gates that need no test run, and returns why they reject the state, if they do. Broken uses of a
    /// name do not count here, since a search changes a signature in one step and its callers in the next.
    pub fn objection(&self, state: &State) -> Option<String> {
        let change = CodeChange::of_search(&self.baseline.state, state, self.test_layout);
        let rules = self.rules.only(|gate| gate.name != NAMES);
        match Case::new(&change, &rules, &self.cache, &Cancel::default()).run_gates() {
            Ok(judgement) => judgement
                .worst()
                .filter(|finding| finding.severity == Severity::Reject)
                .map(|finding| finding.message.clone()),
            Err(error) => Some(Problem::of(&error).to_string()),
        }
    }

    /// Why a state cannot serve as the base with a written test: it changes other files too.
    pub fn objection_to_tests(&self, state: &State) -> Option<String> {
        let is_test_code =
            |path: &&RepoPath| self.test_layout.is_for_tests(path) && !self.test_layout.is_configuration(path);
        let other = self.baseline.state.differences(state).into_iter().find(|path| !is_test_code(path))?;
        Some(format!("{other} is not a test file"))
    }

    /// The findings about old tests that `state`, the base with a written test, changes or removes.
    pub fn changed_tests(&self, state: &State) -> Result<Vec<Finding>> {
        let mut findings = self.findings(state, &self.rules.only(|gate| gate.name == TESTS), &Cancel::default())?;
        findings.retain(|finding| finding.gate == TESTS);
        Ok(findings)
    }

    /// Whether the gates that need no test run hold anything against the state.
    pub(crate) fn has_findings(&self, state: &State) -> bool {
        let change = CodeChange::of_search(&self.baseline.state, state, self.test_layout);
        let judgement = Case::new(&change, self.rules, &self.cache, &Cancel::default()).run_gates();
        judgement.is_ok_and(|judgement| {
            judgement.worst().is_some_and(|finding| !Gate::of(finding).is_some_and(Gate::asks_a_person))
        })
    }

    /// A finding of `gate` as the rules leave it. `None` if they waive it, lower it to a note or switch the gate off.
    pub(crate) fn standing(&self, gate: &Gate, finding: Finding) -> Option<Finding> {
        let mut judgement = Judgement::default();
        judgement.add(gate, vec![finding].into(), self.rules);
        judgement.worst().filter(|_| !self.rules.is_off(gate.name)).cloned()
    }

    /// The findings on a state under a different set of `rules`, without running any test. The worst comes first, and
    /// waived ones are left out.
    pub fn findings(&self, state: &State, rules: &Rules, cancel: &Cancel) -> Result<Vec<Finding>> {
        let change = CodeChange::of_search(&self.baseline.state, state, self.test_layout);
        let case = Case { sandbox: Some(self.suite.sandbox()), ..Case::new(&change, rules, &self.cache, cancel) };
        Ok(case.run_gates()?.findings.into_iter().filter(|finding| finding.waived.is_none()).collect())
    }

    /// The verdict on `state`, with its generated files made anew.
    pub fn verdict(&self, state: &State, cancel: &Cancel) -> Result<StateVerdict> {
        let regenerated = self.regenerated(state, cancel)?;
        let mut verdict = self.verdict_as_it_is(&regenerated, cancel)?;
        if let StateVerdict::Accepted(best) | StateVerdict::Review(best) = &mut verdict {
            best.from = (regenerated.id() != state.id()).then(|| state.id());
        }
        Ok(verdict)
    }

    fn verdict_as_it_is(&self, state: &State, cancel: &Cancel) -> Result<StateVerdict> {
        if let Some(why) = self.objection(state) {
            return Ok(StateVerdict::Rejected(why));
        }
        match (self.run_and_judge(state, cancel)?, self.whole) {
            (StateVerdict::Accepted(best) | StateVerdict::Review(best), Some(whole)) if best.remaining.is_empty() => {
                self.widen(whole, state, best, cancel)
            }
            (verdict, _) => Ok(verdict),
        }
    }

    /// Runs the `wanted` gates, given the `report` of the suite's first run on the state. The tests in the `earlier`
    /// results are not repeated, if they have ended alike.
    pub(crate) fn gates(
        &self,
        (state, report): (&State, &Report),
        probed: Option<ProbedRun>,
        earlier: Option<&GateResults>,
        wanted: &dyn Fn(&Gate) -> bool,
        cancel: &Cancel,
    ) -> Result<GateResults> {
        let suite = self.suite;
        let baseline = self.baseline;
        // A search tries many states, so some pass by luck. Each fluke so far makes the reruns stricter.
        let flukes = self.flukes.load(Ordering::Relaxed) + u32::from(baseline.is_noisy);
        let reruns = Reruns {
            false_trust: FALSE_TRUST / 4f64.powi(flukes.min(8) as i32),
            ..reruns(suite, baseline, report, cancel)
        };
        let mut runs = TestRuns::new(reruns, baseline, report, Demands::OF_SEARCH);
        runs.experiments.probed = probed.into();
        runs.settled = earlier.map(|earlier| &earlier.records);
        let runs = Some(runs);
        let change = CodeChange::of_search(&baseline.state, state, self.test_layout);
        let case = Case { runs, sandbox: Some(suite.sandbox()), ..Case::new(&change, self.rules, &self.cache, cancel) };
        case.gate_results(wanted)
    }

    /// The verdict that the gates' `results` give. `report` is of the suite's first run on the state.
    pub(crate) fn verdict_from(
        &self,
        (state, report): (&State, &Report),
        results: Result<GateResults>,
        cancel: &Cancel,
    ) -> Result<StateVerdict> {
        let suite = self.suite;
        let baseline = self.baseline;
        if cancel.is_cancelled() {
            return Ok(StateVerdict::Undecided);
        }
        let judgement = results?.judgement(self.rules);
        suite.check_packages()?;
        self.flukes.fetch_add(judgement.tests.fluke.into(), Ordering::Relaxed);
        if let Some(worst) = judgement.worst().filter(|finding| finding.severity == Severity::Reject) {
            return Ok(StateVerdict::Rejected(worst.message.clone()));
        }
        let Judgement { mut findings, notes, checked, unchecked, tests, evidence, .. } = judgement;
        findings.retain(|finding| finding.waived.is_none());
        let caveats = unchecked.iter().filter(|item| item.gate == RESULTS).map(|item| format!("but {}", item.reason));
        let (mut mended, mut remaining) = baseline.tally(report);
        mended.retain(|id| !tests.flaky.contains(id));
        mended.extend(remaining.extract_if(.., |test| tests.mended.contains(test)));
        let red = |test: TestId| {
            RedResult::new(
                test.clone(),
                report.failure(&test).map_or("it did not run".into(), |failure| failure.headline()),
            )
        };
        let remaining = remaining.into_iter().map(red).collect();
        let focus =
            (!suite.focus().is_empty()).then(|| format!("but that is only in {}", text::list_truncated(suite.focus())));
        let checked = checked.into_iter().chain(caveats).chain(focus).collect();
        let files = suite.base().changes_to(state);
        let mut best = AcceptedState {
            state: state.id(),
            mended,
            remaining,
            checked,
            files,
            findings,
            from: None,
            unchecked,
            evidence,
            notes,
        };
        // No other fix could clear what was found in the written tests, so that does not keep the search going.
        let is_clear = best.findings.is_empty();
        best.findings.extend(baseline.changed_tests.iter().cloned());
        Ok(if is_clear { StateVerdict::Accepted(best) } else { StateVerdict::Review(best) })
    }
}

/// A change from one state of a base to another, whoever wrote it.
pub struct Patch<'a> {
    pub before: &'a State,
    pub after: &'a State,
    /// Changed paths whose content a state cannot hold.
    pub opaque: &'a [UnrepresentableChange],
    /// The test commands as the user gave them.
    pub specs: &'a [Spec],
    pub protected: &'a [String],
    /// One sentence for each suite that is not in `specs`.
    pub left_out: &'a [String],
    pub rules: &'a Rules,
    pub cache: &'a JudgeCache,
    /// The task's text, and the reviewer to ask whether the change fulfils it.
    pub intent: Option<(&'a str, &'a dyn Consultant)>,
    /// Whether to fill in [`Judgement::pinning_tests`].
    pub wants_tests: bool,
    /// Whether to leave out the tests that the change cannot reach.
    pub only_affected: bool,
}

/// Checks a whole state, rather than a change, against the architecture rules, and reports all of its debt.
pub fn audit(state: &State, rules: &Rules, test_layout: &TestLayout, cache: &JudgeCache) -> Judgement {
    let structure_diff = StructureDiff::new(None, state, rules.of_architecture(test_layout), &cache.structure);
    let mut judgement = Judgement::default();
    for gate in GATES {
        let gate_output = match gate.check {
            _ if rules.is_off(gate.name) => GateOutput::cannot_tell("it is switched off in switchback.toml"),
            GateCheck::Structure(check) => check(&structure_diff).into(),
            _ => GateOutput::cannot_tell("it needs a change to look at"),
        };
        judgement.add(gate, gate_output, rules);
    }
    judgement
}

/// Runs the gates that need no test run. Plug-ins run only if there is a `sandbox`.
pub fn inspect(patch: &Patch<'_>, sandbox: Option<&Sandbox>, cancel: &Cancel) -> Result<Judgement> {
    let test_layout = TestLayout::new(patch.before, patch.specs, &Report::default(), patch.protected)?;
    let change = CodeChange::of(patch, &test_layout);
    Case { sandbox, intent: patch.intent, ..Case::new(&change, patch.rules, patch.cache, cancel) }.run_gates()
}

pub(crate) fn reruns<'a>(suite: &'a Suite, baseline: &Baseline, report: &Report, cancel: &'a Cancel) -> Reruns<'a> {
    let timeouts = baseline.timeouts.clone().with_timings_from(report);
    Reruns {
        suite,
        timeouts,
        independent: baseline.independent,
        false_trust: FALSE_TRUST,
        cancel,
        seeds: AtomicU32::new(1),
    }
}
