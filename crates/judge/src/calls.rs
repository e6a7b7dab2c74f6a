//! Calls the entries of a change on both sides.

use std::collections::BTreeMap;
use std::time::Instant;

use switchback_behaviour::{Budget, Drivers, Function, FunctionDiff, diff};
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_instrument::ProbedState;
use switchback_languages::Value;
use switchback_runners::Report;

use crate::JudgeError;
use crate::change::CodeChange;
use crate::drivers::{Driven, Side, types_of, with_drivers};
use crate::entries::{Entries, Entry};
use crate::error::Result;
use crate::experiments::Lab;
use crate::probed::{Observation, probe};

/// How many inputs are tried on a function that the base has too, and on a new one.
pub(crate) const INPUTS: usize = 2000;
const INPUTS_IF_NEW: usize = 600;

/// What calling the entries has shown.
#[derive(Default)]
pub(crate) struct Calls {
    /// By the entry's number.
    pub(crate) diffs: BTreeMap<usize, FunctionDiff>,
    /// The entries that could not be called, each with the reason.
    pub(crate) missed: BTreeMap<usize, String>,
    pub(crate) probed_base: Option<ProbedState>,
    pub(crate) modules: BTreeMap<RepoPathBuf, String>,
}

/// Calls the entries. If some calls are `proposed`, by name, only those functions are called, starting from them.
pub(crate) fn call_entries(lab: Lab<'_, '_>, proposed: Option<&[(String, Vec<Value>)]>) -> Result<Calls> {
    let Lab { case, runs } = lab;
    let entries = lab.entries();
    let mut calls = Calls::default();
    let is_compared = |number: &usize| entries.all[*number].old.is_some() && entries.all[*number].leads_to.is_none();
    let all_missed = |why: &str| Calls {
        missed: (0..entries.all.len()).filter(is_compared).map(|number| (number, why.to_owned())).collect(),
        ..Calls::default()
    };
    let observation = match (lab.observation()?, runs.reruns.suite.sandbox().danger_of_made_up_calls()) {
        (Ok(observation), None) => observation,
        (Ok(_), Some(danger)) => return Ok(all_missed(&format!("made-up calls are not safe, since {danger}"))),
        (Err(why), _) => return Ok(why.map(all_missed).unwrap_or_default()),
    };
    calls.probed_base = probe(case.change.before, &entries.probes_of_base(case.change), false);
    let mut by_file = BTreeMap::<&RepoPath, Vec<Function<'_>>>::new();
    for (number, entry) in entries.all.iter().enumerate() {
        if let Some(function) = function(lab, &entries, number, observation, proposed) {
            by_file.entry(&entry.file.path).or_default().push(function);
        }
    }
    // A change that no test reaches is the likeliest to need a look, so it goes first.
    let mut files: Vec<_> = by_file.into_iter().collect();
    files.sort_by_key(|(_, functions)| !functions.iter().any(|it| is_compared(&it.number) && it.recorded.is_empty()));
    let deadline = lab.deadline();
    for (index, (path, functions)) in files.iter().enumerate() {
        let mut trouble = Some("the time for it ran out".to_owned());
        if index == 0 || Instant::now() < deadline {
            let budget = Budget { inputs: INPUTS, deadline }.share(files.len() - index);
            let base = calls.probed_base.as_ref().map(|base| (base, &runs.baseline.report));
            let work = |drivers: &mut Drivers<'_, '_, '_>, budget| diff_file(&entries, functions, drivers, budget);
            match drive(lab, observation, functions, (base, &observation.probed), budget, work) {
                Some(driven) => {
                    calls.diffs.extend(driven.result);
                    calls.modules.insert((*path).to_owned(), driven.module);
                    trouble = driven.trouble;
                }
                None => trouble = Some("no test file can load it".into()),
            }
        }
        for number in functions.iter().map(|function| function.number).filter(is_compared) {
            let has_fallback = calls.diffs.keys().any(|other| entries.all[*other].leads_to == Some(number));
            let has_result = |diff: &FunctionDiff| diff.inputs > 0 || !diff.differences.is_empty();
            if !has_fallback && !calls.diffs.get(&number).is_some_and(has_result) {
                let why = trouble.clone().unwrap_or("no arguments could be built that the base accepts".into());
                calls.missed.insert(number, why);
            }
        }
    }
    if case.cancel.is_cancelled() { Err(JudgeError::Cancelled) } else { Ok(calls) }
}

/// The function of an entry, with the inputs to start from. `None` if there is no reason to call it.
fn function<'a>(
    lab: Lab<'_, '_>,
    entries: &Entries<'a>,
    number: usize,
    observation: &Observation,
    proposed: Option<&[(String, Vec<Value>)]>,
) -> Option<Function<'a>> {
    let entry = &entries.all[number];
    let mut function = Function::new(number, entry.old.iter().chain([&entry.new]).cloned().collect())?;
    function.new_sites = entry.new_sites(&observation.probed);
    if !entry.has_lost_fields() {
        function.borrowed = entries.borrowed(entry, observation);
    }
    if let Some(proposed) = proposed {
        let own = proposed.iter().filter(|(name, _)| name == entry.new.node.name());
        function.proposed = own.map(|(_, arguments)| arguments.clone()).collect();
        return (entry.old.is_some() && !function.proposed.is_empty()).then_some(function);
    }
    for arguments in observation.calls.get(&number).into_iter().flatten().filter(|_| !entry.has_lost_fields()) {
        function.record(function.versions.len() - 1, arguments);
    }
    // Only a change that turns tests green has a reason to suit them.
    let has_reason = !lab.runs.tests().mended.is_empty() && !lab.case.rules.is_off("overfitting");
    let own_sites = observation.probed.sites_in(&entry.file.path, entry.new.node.range.clone());
    let is_edited = own_sites.iter().any(|(site, _)| function.new_sites.contains(site));
    function.may_overfit = has_reason && is_edited && !function.recorded.is_empty();
    (entry.old.is_some() || function.may_overfit).then_some(function)
}

/// Compares the changed functions of one file. Where their own calls are guesses or do not get to the change, a caller's may do
/// better, and its diff then replaces theirs.
fn diff_file(
    entries: &Entries<'_>,
    functions: &[Function<'_>],
    drivers: &mut Drivers<'_, '_, '_>,
    budget: Budget,
) -> BTreeMap<usize, FunctionDiff> {
    let leads_to = |function: &Function<'_>| entries.all[function.number].leads_to;
    let direct: Vec<_> = functions.iter().filter(|function| leads_to(function).is_none()).collect();
    let numbers = direct.iter().map(|function| function.number);
    let mut diffs: BTreeMap<_, _> = numbers.zip(diff(&direct, drivers, budget)).collect();
    let has_answer =
        |diff: &FunctionDiff| diff.has_run_change && !diff.has_guessed_types || !diff.differences.is_empty();
    // A caller that no test calls would be given mere guesses.
    for caller in functions.iter().filter(|function| !function.recorded.is_empty()) {
        let Some(callee) = leads_to(caller).filter(|callee| diffs.get(callee).is_some_and(|it| !has_answer(it))) else {
            continue;
        };
        if let Some(through_caller) = diff(&[caller], drivers, budget).pop().filter(has_answer) {
            diffs.remove(&callee);
            diffs.insert(caller.number, through_caller);
        }
    }
    diffs
}

/// Whether the entry's own edits make a difference, when both sides have all the rest of the change. The search starts
/// from the calls that differ from the base. `None` if no call could be made.
pub(crate) fn has_own_effect(
    lab: Lab<'_, '_>,
    (number, entry): (usize, &Entry<'_>),
    found: &FunctionDiff,
    observation: &Observation,
) -> Option<bool> {
    let CodeChange { after, test_layout, .. } = *lab.case.change;
    let undone = after.edit(&entry.undo()).ok()?;
    let change = CodeChange::of_search(&undone, after, test_layout);
    let entries = Entries::of(&change);
    let (own_number, own) = entries.all.iter().enumerate().find(|(_, own)| own.new.node == entry.new.node)?;
    let mut function = Function::new(own_number, vec![own.old.clone()?, own.new.clone()])?;
    let without = probe(&undone, &entries.probes_of_base(&change), false)?;
    let with = probe(after, &entries.probes_of_change(&change), false)?;
    function.new_sites = own.new_sites(&with);
    for arguments in observation.calls.get(&number).into_iter().flatten() {
        function.record(1, arguments);
    }
    let differing = found.differences.iter().map(|difference| function.input_of(1, &difference.arguments));
    function.proposed = differing.collect();
    let functions = [function];
    let budget = Budget { inputs: INPUTS, deadline: lab.deadline() };
    let work = |drivers: &mut Drivers<'_, '_, '_>, budget| diff(&[&functions[0]], drivers, budget).pop();
    let alone = drive(lab, observation, &functions, (Some((&without, lab.runs.report)), &with), budget, work)?.result?;
    (alone.has_run_change || !alone.differences.is_empty()).then_some(!alone.differences.is_empty())
}

/// Does `work` with drivers for the file of `functions`: one in the first state, if any of them has a version there,
/// and one in the second. `None` if no test can start them.
fn drive<T>(
    lab: Lab<'_, '_>,
    observation: &Observation,
    functions: &[Function<'_>],
    (before, after): (Option<(&ProbedState, &Report)>, &ProbedState),
    budget: Budget,
    work: impl FnOnce(&mut Drivers<'_, '_, '_>, Budget) -> T,
) -> Option<Driven<T>> {
    let Lab { case, runs } = lab;
    let widest = functions.iter().max_by_key(|function| function.versions.len())?;
    let source = &widest.versions.last()?.code.source;
    let reach = observation.tests_reaching(&source.path, 0..usize::MAX, runs.report);
    let reaching = if reach.is_exact { &reach.tests[..] } else { &[] };
    let types = &types_of(functions.iter());
    let mut sides = vec![Side { state: &after.state, report: runs.report, source, types }];
    if let [old, _] = &widest.versions[..] {
        let (probed, report) = before?;
        sides.insert(0, Side { state: &probed.state, report, source: &old.code.source, types });
    }
    let setups = sides.iter().map(|side| side.setup(case.change.test_layout, reaching)).collect::<Option<Vec<_>>>()?;
    let inputs = if setups.len() == 1 { INPUTS_IF_NEW } else { budget.inputs };
    Some(with_drivers(runs.reruns.suite, &setups, Budget { inputs, ..budget }, case.cancel, work))
}
