//! Checks that the tests really load each changed file. If they still pass when the file is deliberately broken, they
//! either do not load it or load another copy, such as an installed one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;
use switchback_events::{Finding, RepoPath, TestId};
use switchback_languages::Language;
use switchback_runners::ignored::is_prose;
use switchback_runners::{InstalledCopy, Report, TestPlan, Until, installed_copy};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput, TestRuns};
use crate::change::CodeChange;
use crate::error::Result;
use crate::evidence::{Demands, LoadEvidence, Loading};
use crate::experiments::Lab;
use crate::probed::Observation;

pub(super) const GATE: Gate = Gate {
    name: "canary",
    owns: "tests that run some other copy of the code",
    remedy: "have the tests use this source, as an editable install does, or set `build` under `[test]` to a command \
             that renews the copy; `switchback doctor` checks that",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

/// The most test runs to spend on finding out which of the changed files are loaded.
const MOST_RUNS: usize = 12;

/// Content that makes the source file at `path` fail to load. `None` if its language is unknown.
pub fn unloadable_source(path: &RepoPath) -> Option<&'static str> {
    Language::of(path).map(|language| language.syntax.unloadable_source)
}

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let witnesses =
        if runs.demands.must_mend { runs.tests().mended.clone() } else { runs.report.green().cloned().collect() };
    let observation = Lab::new(case, runs).observation()?.ok();
    Ok(classify(&Canary { change: case.change, runs, observation, witnesses }.gather()?, runs.demands))
}

fn classify(evidence: &LoadEvidence, demands: Demands) -> GateOutput {
    let with = |wanted: Loading| -> Vec<_> {
        evidence.files.iter().filter(|(_, loading)| **loading == wanted).map(|(path, _)| path.as_path()).collect()
    };
    let loaded = with(Loading::Loaded);
    let unloaded = with(Loading::NotLoaded);
    let untried = with(Loading::NotTried);
    let unnoticed = |what: &str| {
        let message = format!("the tests pass even when {what} is ruined, so they do not run that code");
        Finding::new(unloaded.first().copied().unwrap_or_default(), 1, message, "")
    };
    let mut gate_output = GateOutput::default();
    for (path, loading) in &evidence.files {
        if let Loading::Copied(copy) = loading {
            let message =
                format!("the tests load {}, an installed copy, in place of the changed {path}", copy.display());
            gate_output.findings.push(Finding::new(path, 1, message, ""));
        }
    }
    if demands.must_mend && !unloaded.is_empty() && unloaded.len() == evidence.files.len() {
        gate_output.findings.push(unnoticed(&text::list_truncated(&unloaded)).rejecting());
    } else if evidence.loads_no_source {
        gate_output.findings.push(unnoticed("every source file"));
    } else if !unloaded.is_empty() {
        gate_output.unchecked.push(format!("no test loads {}", text::list(&unloaded)));
    }
    if !untried.is_empty() {
        gate_output
            .unchecked
            .push(format!("too many files changed to try whether tests load {}", text::list_truncated(untried)));
    }
    let ran = with(Loading::Ran);
    if !ran.is_empty() {
        gate_output.checked.push(format!("the tests load {}: they run the changed code", text::list_truncated(ran)));
    }
    if !loaded.is_empty() {
        let each = if loaded.len() == 1 { "it" } else { "any of them" };
        gate_output
            .checked
            .push(format!("the tests load {}: they fail when {each} is ruined", text::list_truncated(loaded)));
    }
    gate_output
}

struct Canary<'a> {
    change: &'a CodeChange<'a>,
    runs: &'a TestRuns<'a>,
    observation: Option<&'a Observation>,
    /// The green tests that should fail when a changed file is broken.
    witnesses: Vec<TestId>,
}

impl Canary<'_> {
    fn gather(&self) -> Result<LoadEvidence> {
        let mut evidence = LoadEvidence::default();
        let present = self.change.files.iter().filter(|file| file.after.is_some()).map(|file| file.path.as_path());
        let changed: Vec<_> = present.filter(|path| self.is_source(path)).collect();
        if changed.is_empty() || self.witnesses.is_empty() {
            return Ok(evidence);
        }
        evidence.files = changed.iter().map(|path| (RepoPath::to_owned(path), Loading::NotTried)).collect();
        let (ran, others): (Vec<_>, Vec<_>) = changed.into_iter().partition(|path| self.has_run(path));
        evidence.files.extend(ran.into_iter().map(|path| (path.to_owned(), Loading::Ran)));
        let mut waiting = Vec::from_iter((!others.is_empty()).then_some(others));
        for _ in 0..MOST_RUNS {
            let Some(paths) = waiting.pop() else { break };
            let Some(report) = self.run_with_broken(&paths)? else {
                evidence.files.extend(paths.iter().map(|path| (RepoPath::to_owned(path), Loading::NotLoaded)));
                continue;
            };
            // A failure usually names the file that did not load. If none does, bisect the files.
            let is_named = |path: &&RepoPath| {
                paths.len() == 1
                    || report
                        .failures()
                        .any(|(_, failure)| failure.frames.first().is_some_and(|frame| frame.path == *path))
            };
            let (named, mut rest): (Vec<&RepoPath>, Vec<&RepoPath>) = paths.iter().copied().partition(is_named);
            if named.is_empty() {
                waiting.push(rest.split_off(rest.len() / 2));
            }
            evidence.files.extend(named.iter().map(|path| (RepoPath::to_owned(path), Loading::Loaded)));
            if !rest.is_empty() {
                waiting.push(rest);
            }
        }

        for (path, loading) in &mut evidence.files {
            if let Some(copy) = self.copy_in_use(path, loading)? {
                *loading = Loading::Copied(copy);
            }
        }
        let is_blind_to_change = evidence.files.values().all(|loading| *loading == Loading::NotLoaded);
        if is_blind_to_change
            && !self.runs.demands.must_mend
            && evidence.files.keys().any(|path| unloadable_source(path).is_some())
        {
            evidence.loads_no_source = self.run_with_broken(&self.code_below(Path::new("")))?.is_none();
        }
        Ok(evidence)
    }

    /// Whether the probes show that a witness runs code of this file, which saves ruining it.
    fn has_run(&self, path: &RepoPath) -> bool {
        let Some(observation) = self.observation else { return false };
        let reach = observation.tests_reaching(path, 0..usize::MAX, self.runs.report);
        let witnesses: BTreeSet<_> = self.witnesses.iter().collect();
        (reach.is_exact || !self.runs.demands.must_mend) && reach.tests.iter().any(|id| witnesses.contains(id))
    }

    fn is_source(&self, path: &RepoPath) -> bool {
        self.change.test_layout.objection(path).is_none() && (self.runs.demands.must_mend || !is_prose(path))
    }

    fn code_below(&self, folder: &Path) -> Vec<&RepoPath> {
        let below = self.change.after.files().filter(|path| path.is_in(folder));
        below.filter(|path| unloadable_source(path).is_some() && self.is_source(path)).collect()
    }

    /// Runs the tests with `paths` deliberately broken. Returns the report if some witness no longer passes.
    fn run_with_broken(&self, paths: &[&RepoPath]) -> Result<Option<Report>> {
        let after = self.change.after;
        let reruns = &self.runs.reruns;
        let make_unloadable = |path: &&RepoPath| {
            (
                RepoPath::to_owned(path),
                Some((unloadable_source(path).unwrap_or("\0").into(), after.mode(path).unwrap_or(0o644))),
            )
        };
        let until = if reruns.independent { Until::FirstFailure } else { Until::End };
        let plan = TestPlan {
            tests: reruns.independent.then(|| self.witnesses.clone()),
            until,
            ..TestPlan::whole(reruns.timeouts.clone())
        };
        let unloadable = after.with(paths.iter().map(make_unloadable).collect());
        let mut report = reruns.run_plan(&unloadable, &plan)?;
        // A test that was already red may have stopped the run early.
        let is_old = |id: &TestId| self.runs.report.failure(id).is_some();
        if report.failures().next().is_some() && report.failures().all(|(id, _)| is_old(id)) && until != Until::End {
            report = reruns.run_plan(&unloadable, &TestPlan { until: Until::End, ..plan })?;
        }
        Ok((!self.witnesses.iter().all(|id| report.passed(id))).then_some(report))
    }

    /// The Python package around `path`, if a file of green tests imports it by name. If those tests do not load this
    /// source, they must be importing a copy from elsewhere.
    fn imported_by_name(&self, path: &RepoPath) -> Option<InstalledCopy> {
        let state = self.change.after;
        let is_package = |folder: &&RepoPath| state.has_file(folder.join("__init__.py"));
        let source = path.folders().take_while(is_package).last().filter(|_| path.ends_with(".py"))?;
        let name = Some(source.file_name()).filter(|name| !name.is_empty())?;
        let is_namesake = |file: &RepoPath| {
            !file.is_in(source) && file.as_std_path().with_extension("").iter().any(|part| part == name)
        };
        let import = Regex::new(&format!(r"(?m)^(?:import|from) {}\b", regex::escape(name))).ok()?;
        let places = self.witnesses.iter().filter_map(|id| self.runs.report.tests.get(id)?.place.as_ref());
        let test_files: BTreeSet<_> = places.map(|place| &place.path).collect();
        let is_imported = test_files
            .into_iter()
            .filter_map(|file| state.read(file))
            .any(|bytes| import.is_match(&text::decode(&bytes)));
        let found = InstalledCopy { source: source.into(), copy: format!("`{name}`").into(), is_depended_on: false };
        (is_imported && !state.files().filter(|file| self.is_source(file)).any(is_namesake)).then_some(found)
    }

    /// The installed copy that tests load in place of `path`. `None` if there is none, or if the build refreshes it on
    /// both sides.
    fn copy_in_use(&self, path: &RepoPath, loading: &Loading) -> Result<Option<PathBuf>> {
        // A Python program has only one module of each name, while each JavaScript package resolves its own
        // dependencies.
        if path.ends_with(".py") && matches!(loading, Loading::Loaded | Loading::Ran) {
            return Ok(None);
        }
        let found = installed_copy(self.change.after, path).or_else(|| self.imported_by_name(path));
        let Some(found) = found else { return Ok(None) };
        if !found.is_depended_on && self.run_with_broken(&self.code_below(&found.source))?.is_some() {
            return Ok(None);
        }
        let twin: PathBuf = found
            .copy
            .join(path.as_std_path().strip_prefix(&found.source).unwrap_or(Path::new("")))
            .components()
            .collect();
        let reruns = &self.runs.reruns;
        let is_renewed = |state| reruns.suite.are_alike(state, [path.as_std_path(), &twin], reruns.cancel);
        Ok((!is_renewed(self.change.before)? || !is_renewed(self.change.after)?).then_some(found.copy))
    }
}

#[cfg(test)]
mod tests {
    use switchback_events::Severity;

    use super::*;

    #[test]
    fn only_a_file_that_was_seen_to_load_is_claimed_to() {
        let files = [
            ("a.js", Loading::Loaded),
            ("b.js", Loading::NotLoaded),
            ("c.js", Loading::Copied("node_modules/c".into())),
        ];
        let evidence =
            LoadEvidence { files: files.map(|(path, loading)| (path.into(), loading)).into(), loads_no_source: false };
        let gate_output = classify(&evidence, Demands::OF_PATCH);
        assert_eq!(gate_output.checked, ["the tests load a.js: they fail when it is ruined"]);
        assert_eq!(gate_output.unchecked, ["no test loads b.js"]);
        assert_eq!(
            Vec::from_iter(gate_output.findings.iter().map(|finding| (&*finding.path, finding.severity))),
            [("c.js", Severity::Review)]
        );
    }
}
