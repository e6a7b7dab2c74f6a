//! Groups several changes of one base by how their functions behave.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use switchback_behaviour::{Budget, Function, Split, Status, Version, vote};
use switchback_cancel::Cancel;
use switchback_events::{RepoPathBuf, TestId};
use switchback_instrument::ProbedState;
use switchback_languages::{Node, Target};
use switchback_runners::{Report, Suite, TestPlan};
use switchback_secrets::withhold;
use switchback_state::State;
use switchback_text as text;

use crate::calls::INPUTS;
use crate::change::{CodeChange, FileVersion, ParsedFile};
use crate::drivers::{Side, types_of, with_drivers};
use crate::entries::{Entries, counterpart};
use crate::error::Result;
use crate::probed::{Observation, ProbedFile, probe};
use crate::{JudgeError, TestLayout};

const LEAST_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Comparison {
    /// For each state, the first one that behaves alike.
    pub groups: Vec<usize>,
    /// For each state, how far the others agree with it where they disagree at all. More is better.
    pub support: Vec<f64>,
    /// The smallest first.
    pub disagreements: Vec<Disagreement>,
    /// On how many inputs the states were compared.
    pub inputs: usize,
    /// What could not be compared, a sentence each.
    pub unchecked: Vec<String>,
}

/// A call on which the states differ.
pub struct Disagreement {
    pub path: RepoPathBuf,
    pub symbol: String,
    pub call: String,
    /// For each state, a phrase for its outcome, and the first state that has the same.
    pub outcomes: Vec<(String, usize)>,
}

/// The states to compare, and how to run their tests.
pub struct Contest<'a> {
    pub suite: &'a Suite,
    pub test_layout: &'a TestLayout,
    pub base: &'a State,
    pub states: &'a [&'a State],
    /// The tests whose calls the search starts from.
    pub plan: TestPlan,
    pub cancel: &'a Cancel,
}

/// A file in which the states differ, as each has it, and the functions of the first's to call.
struct ContestedFile {
    versions: Vec<ParsedFile>,
    functions: Vec<Node>,
}

impl Contest<'_> {
    pub fn compare(&self) -> Result<Comparison> {
        let mut comparison = Comparison::default();
        let files = self.contested_files(&mut comparison.unchecked);
        let mut functions = Vec::new();
        for file in &files {
            for node in &file.functions {
                let versions =
                    file.versions.iter().map(|code| Version::new(code, counterpart(code, &file.versions[0], node)?));
                let versions = versions.collect::<Option<_>>();
                match versions.and_then(|versions| Function::new(functions.len(), versions)) {
                    Some(function) => functions.push(function),
                    None => comparison
                        .unchecked
                        .push(format!("not every patch has `{}` with the same parameters", node.symbol)),
                }
            }
        }
        let mut splits = Vec::new();
        match self.suite.sandbox().danger_of_made_up_calls() {
            _ if functions.is_empty() => {}
            Some(danger) => comparison.unchecked.push(format!("made-up calls are not safe, since {danger}")),
            None => splits = self.call(&files, &mut functions, &mut comparison)?,
        }
        splits.sort_by_key(|split| split.size);
        let count = self.states.len();
        let are_alike =
            |one: usize, other: usize| splits.iter().all(|split| split.parties[one] == split.parties[other]);
        // Without a single call to go by, only the same code is known to behave alike.
        let is_known = |one: usize, other: usize| comparison.inputs > 0 || self.differ_only_in_tests(one, other);
        let group =
            |side| (0..side).find(|earlier| are_alike(*earlier, side) && is_known(*earlier, side)).unwrap_or(side);
        comparison.groups = (0..count).map(group).collect();
        comparison.support = (0..count).map(|side| splits.iter().map(|split| support(split, side)).sum()).collect();
        let disagreement = |split: Split| {
            let first = &functions[split.function].versions[0];
            let outcomes = split.outcomes.iter().map(|(phrase, _)| withhold(phrase)).zip(split.parties).collect();
            Disagreement {
                path: first.code.source.path.clone(),
                symbol: first.node.symbol.clone(),
                call: withhold(&split.call),
                outcomes,
            }
        };
        comparison.disagreements = splits.into_iter().map(disagreement).collect();
        if self.cancel.is_cancelled() { Err(JudgeError::Cancelled) } else { Ok(comparison) }
    }

    fn differ_only_in_tests(&self, one: usize, other: usize) -> bool {
        self.states[one].differences(self.states[other]).iter().all(|path| self.test_layout.is_for_tests(path))
    }

    fn contested_files(&self, unchecked: &mut Vec<String>) -> Vec<ContestedFile> {
        let mut by_path = BTreeMap::<RepoPathBuf, Vec<Node>>::new();
        let mut uncallable = BTreeSet::new();
        for other in self.states.iter().skip(1) {
            let change = CodeChange::of_search(self.states[0], other, self.test_layout);
            let entries = Entries::of(&change);
            uncallable.extend(entries.uncallable.iter().map(|symbol| format!("`{symbol}`")));
            for entry in entries.all.iter().filter(|entry| entry.leads_to.is_none()) {
                let nodes = by_path.entry(entry.file.path.clone()).or_default();
                nodes.extend(entry.old.as_ref().map(|first| first.node.clone()).filter(|node| !nodes.contains(node)));
            }
        }
        if !uncallable.is_empty() {
            unchecked.push(format!(
                "the same arguments cannot be built for each patch's {}",
                text::list_truncated(uncallable)
            ));
        }
        let file = |(path, nodes): (RepoPathBuf, Vec<Node>)| {
            let read = |state: &State| FileVersion::read(state, &path, self.test_layout)?.code;
            let versions: Vec<_> = self.states.iter().map(|state| read(state)).collect::<Option<_>>()?;
            // Each patch is free to give a new helper any meaning, as long as its callers behave.
            let base = read(self.base);
            let is_helper = |node: &&Node| {
                let uses_it = |user: &Node| {
                    user != *node && versions[0].within(user.range.clone()).iter().any(|token| token.is(node.name()))
                };
                base.as_ref().is_none_or(|base| base.namesakes(&node.symbol).next().is_none())
                    && nodes.iter().any(uses_it)
            };
            let functions = nodes.iter().filter(|node| !is_helper(node)).cloned().collect();
            Some(ContestedFile { versions, functions })
        };
        by_path.into_iter().filter_map(file).collect()
    }

    fn probed(&self, side: usize, files: &[ContestedFile], functions: &[Function<'_>]) -> Option<ProbedState> {
        let file = |file: &ContestedFile| {
            functions
                .iter()
                .filter(|it| it.versions[0].code.source.path == file.versions[0].source.path)
                .collect::<Vec<_>>()
        };
        let mut probed = Vec::new();
        for (contested, own) in files.iter().zip(files.iter().map(file)) {
            let versions = || own.iter().map(|function| (function.number, &function.versions[side]));
            probed.push(ProbedFile {
                code: &contested.versions[side],
                ranges: versions().map(|(_, version)| version.node.range.clone()).collect(),
                targets: versions()
                    .map(|(number, it)| Target { number, node: it.node, callable: &it.callable })
                    .collect(),
            });
        }
        probe(self.states[side], &probed, true)
    }

    /// Records the calls that the tests make, and then searches near them.
    fn call(
        &self,
        files: &[ContestedFile],
        functions: &mut [Function<'_>],
        comparison: &mut Comparison,
    ) -> Result<Vec<Split>> {
        let Self { suite, cancel, .. } = *self;
        let mut observations = Vec::new();
        // For each state, the index of the first with the same tests. Only that one's are run.
        let mut reports = BTreeMap::<usize, Report>::new();
        let mut twins = Vec::new();
        for side in 0..self.states.len() {
            let Some(probed) = self.probed(side, files, functions) else { return Ok(Vec::new()) };
            let has_same_tests = |earlier: &usize| {
                !self.states[*earlier]
                    .differences(self.states[side])
                    .iter()
                    .any(|path| self.test_layout.is_for_tests(path))
            };
            twins.push((0..side).find(has_same_tests).unwrap_or(side));
            let mut records = Vec::new();
            if twins[side] == side {
                suite.warm(&probed.state, cancel)?;
                let (report, recorded) = suite.observe(&probed.state, &self.plan, cancel)?;
                reports.insert(side, report);
                records = recorded;
            }
            let observation = Observation::new(probed, records, true);
            for (number, calls) in &observation.calls {
                for (function, arguments) in calls
                    .iter()
                    .filter_map(|arguments| Some((functions.get(*number)?.number, arguments)))
                    .collect::<Vec<_>>()
                {
                    functions[function].record(side, arguments);
                }
            }
            observations.push(observation);
        }
        let deadline = Instant::now() + reports[&0].elapsed.max(LEAST_TIME);
        let mut splits = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let path = &file.versions[0].source.path;
            let own: Vec<_> =
                functions.iter().filter(|function| function.versions[0].code.source.path == *path).collect();
            let types = &types_of(own.iter().copied());
            let setup = |side: usize| {
                let report = &reports[&twins[side]];
                let reach = observations[twins[side]].tests_reaching(path, 0..usize::MAX, report);
                let reaching: &[TestId] = if reach.is_exact { &reach.tests } else { &[] };
                let side = Side {
                    state: &observations[side].probed.state,
                    report,
                    source: &file.versions[side].source,
                    types,
                };
                side.setup(self.test_layout, reaching)
            };
            let Some(setups) =
                (0..self.states.len()).map(setup).collect::<Option<Vec<_>>>().filter(|_| !own.is_empty())
            else {
                continue;
            };
            let budget = Budget { inputs: INPUTS, deadline }.share(files.len() - index);
            let driven = with_drivers(suite, &setups, budget, cancel, |drivers, budget| vote(&own, drivers, budget));
            comparison.unchecked.extend(driven.trouble.map(|why| format!("{path} could not be compared: {why}")));
            comparison.inputs += driven.result.1;
            splits.extend(driven.result.0);
        }
        Ok(splits)
    }
}

/// What one disagreement says for a side. Each kind counts about the same, however many inputs show it, since rare
/// inputs are where the bugs are. An accidental error is a bug even if others have it too.
fn support(split: &Split, side: usize) -> f64 {
    let allies = split.parties.iter().filter(|party| **party == split.parties[side]).count();
    let share = if split.outcomes[side].1 == Status::Failed { 0.0 } else { allies as f64 / split.parties.len() as f64 };
    share * (1.0 + split.share)
}
