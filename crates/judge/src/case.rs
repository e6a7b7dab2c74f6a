//! One change to be judged, and the findings that the gates report on it.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Instant;

use parking_lot::Mutex;
use switchback_architecture::{FilePair, FileSide, RuleCheck, SourceChange, StructureDiff};
use switchback_cancel::Cancel;
use switchback_events::{Evidence, FileChange, Finding, RepoPath, Severity, TestId, Unchecked};
use switchback_perception::{CodeIndex, StructureCache};
use switchback_runners::Report;
use switchback_sandbox::Sandbox;
use switchback_state::State;

use crate::change::{CodeChange, FileVersion};
use crate::error::Result;
use crate::evidence::{Demands, FailureCounts, TestRecord, WithoutChange};
use crate::experiments::Experiments;
use crate::gates::{GATES, Gate, GateCheck, GateStage, PluginCache};
use crate::pinning::Unpinned;
use crate::reruns::Reruns;
use crate::{Baseline, JudgeError, Rules};

const ALREADY_REJECTED: &str = "the patch was already rejected";

pub(crate) struct Case<'a> {
    pub(crate) change: &'a CodeChange<'a>,
    pub(crate) structure_diff: StructureDiff<'a>,
    pub(crate) rules: &'a Rules,
    pub(crate) cache: &'a JudgeCache,
    /// The sandbox in which plug-ins run. Without one, they are skipped.
    pub(crate) sandbox: Option<&'a Sandbox>,
    /// The test runs. `None` if no tests may be run.
    pub(crate) runs: Option<TestRuns<'a>>,
    /// The task's text, and the reviewer to ask whether the change fulfils it.
    pub(crate) intent: Option<(&'a str, &'a dyn Consultant)>,
    pub(crate) cancel: &'a Cancel,
}

/// Results that are reused between cases with the same base.
#[derive(Default)]
pub struct JudgeCache {
    pub structure: StructureCache,
    pub(crate) names: CodeIndex,
    pub(crate) plugins: PluginCache,
    /// The tests that have failed in the reordered second run with a change, and every time without it.
    pub(crate) order_dependent: Mutex<BTreeMap<TestId, FailureCounts>>,
}

pub(crate) struct TestRuns<'a> {
    pub(crate) reruns: Reruns<'a>,
    pub(crate) baseline: &'a Baseline,
    /// The report of the whole suite on the patched state.
    pub(crate) report: &'a Report,
    /// The patched code with the base's tests, and the report of running them. `None` if the patch leaves the tests as
    /// they were.
    pub(crate) old_tests: Option<(&'a State, &'a Report)>,
    /// What the `results` gate found, for the gates after it.
    pub(crate) tests: OnceLock<TestSummary>,
    pub(crate) records: OnceLock<BTreeMap<TestId, TestRecord>>,
    /// What that gate has found for a part of the suite.
    pub(crate) settled: Option<&'a BTreeMap<TestId, TestRecord>>,
    pub(crate) demands: Demands,
    /// One sentence for each suite that was not run.
    pub(crate) left_out: &'a [String],
    pub(crate) experiments: Experiments,
}

impl<'a> TestRuns<'a> {
    pub(crate) fn new(reruns: Reruns<'a>, baseline: &'a Baseline, report: &'a Report, demands: Demands) -> Self {
        Self {
            reruns,
            baseline,
            report,
            old_tests: None,
            tests: OnceLock::new(),
            records: OnceLock::new(),
            settled: None,
            demands,
            left_out: &[],
            experiments: Experiments::default(),
        }
    }

    pub(crate) fn tests(&self) -> &TestSummary {
        self.tests.get_or_init(TestSummary::default)
    }
}

/// A model or a program that answers one question at a time, with no memory of earlier ones.
pub trait Consultant: Sync {
    fn ask(&self, question: &ReviewRequest<'_>, cancel: &Cancel) -> Result<String>;
}

pub struct ReviewRequest<'a> {
    /// `review` or `reproduce`.
    pub task: &'static str,
    pub language: &'a str,
    pub path: &'a RepoPath,
    pub source: &'a str,
    /// The task's text.
    pub intent: &'a str,
    /// What to do, and the form that the answer must take.
    pub instructions: &'a str,
}

/// A summary of the test results with and without the patch.
#[derive(Debug, Clone, Default)]
pub struct TestSummary {
    /// Green with the patch, and red or unable to start without it.
    pub mended: Vec<TestId>,
    /// How many tests were green and still are.
    pub kept: usize,
    /// The tests that the patch adds, each with how it ends without the patch's code.
    pub added: Vec<(TestId, WithoutChange)>,
    /// Red with and without the patch.
    pub already_red: Vec<TestId>,
    pub flaky: Vec<TestId>,
    /// Whether some test passed once, but not reliably when it was rerun.
    pub(crate) fluke: bool,
    /// Whether some test that a search has to mend is still red.
    pub(crate) is_partial: bool,
}

/// One gate's findings, with what it did and did not check.
#[derive(Default)]
pub(crate) struct GateOutput {
    pub(crate) findings: Vec<Finding>,
    pub(crate) checked: Vec<String>,
    pub(crate) unchecked: Vec<String>,
    pub(crate) evidence: Evidence,
    pub(crate) unpinned: Vec<Unpinned>,
}

#[derive(Default)]
pub struct Judgement {
    /// The findings that count towards the verdict, worst first, including waived ones.
    pub findings: Vec<Finding>,
    /// The findings whose severity is [`Severity::Note`], without waived ones.
    pub notes: Vec<Finding>,
    /// One sentence for each thing that was checked and holds.
    pub checked: Vec<String>,
    /// The things that could not be checked, each with the reason.
    pub unchecked: Vec<Unchecked>,
    pub tests: TestSummary,
    pub evidence: Evidence,
    /// Tests that pin the behaviour that none does yet, if they were asked for.
    pub pinning_tests: Vec<FileChange>,
    /// How many tests [`crate::Patch::only_affected`] has left out, and why it has left out none.
    pub tests_left_out: usize,
    pub why_all_ran: Option<String>,
}

/// What some gates have found, before the rules are applied.
#[derive(Default)]
pub(crate) struct GateResults {
    outputs: Vec<(&'static Gate, GateOutput)>,
    tests: TestSummary,
    pub(crate) records: BTreeMap<TestId, TestRecord>,
    pub(crate) pinning_tests: Vec<FileChange>,
}

impl GateResults {
    pub(crate) fn judgement(mut self, rules: &Rules) -> Judgement {
        let mut judgement = Judgement { tests: self.tests, pinning_tests: self.pinning_tests, ..Judgement::default() };
        self.outputs.sort_by_key(|(gate, _)| (gate.stage, GATES.iter().position(|known| known.name == gate.name)));
        for (gate, gate_output) in self.outputs {
            judgement.add(gate, gate_output, rules);
        }
        judgement
    }

    pub(crate) fn is_rejected(&self, rules: &Rules) -> bool {
        let mut judgement = Judgement::default();
        for (gate, gate_output) in &self.outputs {
            judgement.add(gate, gate_output.findings.clone().into(), rules);
        }
        judgement.is_rejected()
    }

    /// These results, with those of `later` in the place of the same gates'.
    pub(crate) fn updated_by(mut self, mut later: Self) -> Self {
        self.outputs.retain(|(gate, _)| !later.has(gate));
        later.outputs.append(&mut self.outputs);
        later
    }

    /// Adds that the remaining gates have not run.
    pub(crate) fn after_rejection(mut self) -> Self {
        let remaining: Vec<_> = GATES.iter().filter(|gate| !self.has(gate)).collect();
        self.outputs.extend(remaining.into_iter().map(|gate| (gate, GateOutput::cannot_tell(ALREADY_REJECTED))));
        self
    }

    pub(crate) fn take_unpinned(&mut self) -> Vec<Unpinned> {
        self.outputs.iter_mut().flat_map(|(_, gate_output)| std::mem::take(&mut gate_output.unpinned)).collect()
    }

    fn has(&self, gate: &Gate) -> bool {
        self.outputs.iter().any(|(own, _)| own.name == gate.name)
    }
}

impl GateOutput {
    pub(crate) fn holds(what: impl Into<String>) -> Self {
        Self { checked: vec![what.into()], ..Self::default() }
    }

    /// The output of a gate that has to be configured: its findings if `is_set`, and otherwise a note that it did not
    /// run.
    pub(crate) fn if_set(is_set: bool, findings: impl FnOnce() -> Vec<Finding>) -> Self {
        if is_set { findings().into() } else { Self::cannot_tell(Unchecked::NOT_SET_UP) }
    }

    pub(crate) fn cannot_tell(why: impl Into<String>) -> Self {
        Self { unchecked: vec![why.into()], ..Self::default() }
    }
}

impl From<Vec<Finding>> for GateOutput {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings, ..Self::default() }
    }
}

impl From<RuleCheck> for GateOutput {
    fn from(check: RuleCheck) -> Self {
        let mut output = Self::if_set(check.is_set, || check.findings);
        output.unchecked.extend(check.unchecked);
        output
    }
}

impl Judgement {
    /// The worst finding that is not waived.
    pub fn worst(&self) -> Option<&Finding> {
        self.findings.iter().filter(|finding| finding.waived.is_none()).rev().max_by_key(|finding| finding.severity)
    }

    pub(crate) fn add(&mut self, gate: &Gate, gate_output: GateOutput, rules: &Rules) {
        for finding in gate_output.findings.into_iter().map(|finding| rules.apply(finding.by(gate.name, gate.remedy))) {
            if finding.severity != Severity::Note {
                self.findings.push(finding);
            } else if finding.waived.is_none() {
                self.notes.push(finding);
            }
        }
        self.findings.sort_by_cached_key(|finding| {
            (std::cmp::Reverse(finding.severity), finding.path.clone(), finding.line, finding.id.clone())
        });
        self.findings.dedup_by_key(|finding| (finding.path.clone(), finding.line, finding.id.clone()));
        self.evidence.extend(gate_output.evidence);
        self.checked.extend(gate_output.checked);
        self.unchecked
            .extend(gate_output.unchecked.into_iter().map(|reason| Unchecked { gate: gate.name.into(), reason }));
    }

    pub(crate) fn is_rejected(&self) -> bool {
        self.worst().is_some_and(|finding| finding.severity == Severity::Reject)
    }
}

impl<'a> Case<'a> {
    /// A case that runs no tests and no plug-ins.
    pub(crate) fn new(change: &'a CodeChange<'a>, rules: &'a Rules, cache: &'a JudgeCache, cancel: &'a Cancel) -> Self {
        let side = |version: &'a FileVersion| FileSide {
            bytes: &version.bytes,
            source: version.code.as_ref().map(|code| &code.source),
        };
        let files = change.files.iter().map(|file| FilePair {
            path: &file.path,
            before: file.before.as_ref().map(side),
            after: file.after.as_ref().map(side),
        });
        let sources = SourceChange { before: change.before, files: files.collect() };
        let structure_diff = StructureDiff::new(
            Some(sources),
            change.after,
            rules.of_architecture(change.test_layout),
            &cache.structure,
        );
        Self { change, structure_diff, rules, cache, sandbox: None, runs: None, intent: None, cancel }
    }

    pub(crate) fn run_gates(&self) -> Result<Judgement> {
        Ok(self.gate_results(&|_| true)?.judgement(self.rules))
    }

    /// Runs the `wanted` gates stage by stage, in parallel within a stage. After a rejection, the gates that would run the tests
    /// again are skipped.
    pub(crate) fn gate_results(&self, wanted: &dyn Fn(&Gate) -> bool) -> Result<GateResults> {
        let mut results = GateResults::default();
        let rules = self.rules;
        for stage in [GateStage::Reading, GateStage::FirstRun, GateStage::FurtherRuns] {
            let is_over = stage == GateStage::FurtherRuns && results.is_rejected(rules);
            let gates: Vec<_> = GATES.iter().filter(|gate| gate.stage == stage && wanted(gate)).collect();
            let check = |gate: &Gate| match (&gate.check, &self.runs) {
                _ if rules.is_off(gate.name) => Ok(GateOutput::cannot_tell("it is switched off in switchback.toml")),
                _ if is_over => Ok(GateOutput::cannot_tell(ALREADY_REJECTED)),
                (GateCheck::Reading(check), _) => Ok(check(self.change).into()),
                (GateCheck::Structure(check), _) => Ok(check(&self.structure_diff).into()),
                (GateCheck::Any(check), _) => check(self),
                (GateCheck::Running(check), Some(runs)) => check(self, runs),
                (GateCheck::Running(_), None) => Ok(GateOutput::cannot_tell("no test was run")),
            };
            let rule = |gate: &Gate| {
                let began = Instant::now();
                let output = check(gate);
                tracing::debug!("the gate `{}` took {:.1?}", gate.name, began.elapsed());
                output
            };
            let gate_outputs: Vec<_> = std::thread::scope(|scope| {
                // Syntax trees can be deep, so each gate gets a large stack.
                let start =
                    |gate| std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, move || rule(gate));
                let running: Vec<_> = gates.iter().copied().map(start).collect();
                running.into_iter().map(|gate| gate.ok()?.join().ok()).collect()
            });
            for (gate, gate_output) in gates.iter().zip(gate_outputs) {
                let gate_output = gate_output.ok_or(JudgeError::GatePanicked(gate.name))??;
                results.outputs.push((gate, gate_output));
            }
        }
        results.tests = self.runs.as_ref().and_then(|runs| runs.tests.get().cloned()).unwrap_or_default();
        results.records = self.runs.as_ref().and_then(|runs| runs.records.get().cloned()).unwrap_or_default();
        Ok(results)
    }
}
