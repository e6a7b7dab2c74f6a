//! Finds new import cycles between modules.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};

use switchback_events::{Finding, Severity};
use switchback_perception::{Edge, Structure};

use crate::RuleCheck;
use crate::structure_diff::StructureDiff;

/// How many of a tangle's new imports are tried when looking for its shortest cycle. A tangle is a group of modules
/// that all depend on each other.
const TRIED: usize = 50;

pub fn cycles(diff: &StructureDiff<'_>) -> RuleCheck {
    diff.check_imports(true, || if diff.imports_changed() { new_cycles(diff) } else { Vec::new() })
}

fn new_cycles(diff: &StructureDiff<'_>) -> Vec<Finding> {
    let after = diff.after();
    let mut closers = BTreeMap::<usize, Vec<_>>::new();
    for (from, cycle_group) in after.files().filter_map(|file| Some((file, after.cycle_group(file)?))) {
        let is_within = |to: u32| after.cycle_group(to) == Some(cycle_group) && after.unit(to) != after.unit(from);
        let new = after.loads(from).filter(|(_, to)| is_within(*to) && !were_tangled(diff, from, *to));
        for (edge, _) in new {
            closers.entry(cycle_group).or_default().push((from, edge));
        }
    }
    let finding = |mut imports: Vec<(u32, &Edge)>| {
        imports.sort_by_cached_key(|(from, edge)| diff.is_old(*from, edge));
        let chain = imports.into_iter().take(TRIED).filter_map(|import| cycle(after, import)).min_by_key(Vec::len)?;
        let message =
            format!("{} and {} now depend on each other, in a cycle", after.path(chain[0].0), after.path(chain[1].0));
        // If the project has no `[architecture]` rules, the cycle may be intended.
        let severity = if diff.rules.settings.is_some() { Severity::Reject } else { Severity::Review };
        let mut finding = diff.finding(&chain, message);
        finding.severity = severity;
        Some::<Finding>(finding)
    };
    closers.into_values().filter_map(finding).collect()
}

fn were_tangled(diff: &StructureDiff<'_>, from: u32, to: u32) -> bool {
    let Some(before) = diff.before() else { return false };
    let after = diff.after();
    // A new file of an old package is in that package's tangle.
    let tangles = |file: u32| {
        let paths = diff.origins(after.path(file)).chain(diff.origins(after.path(after.unit(file))));
        let mates =
            after.files().filter(move |mate| after.unit(*mate) == after.unit(file)).map(|file| after.path(file));
        let is_new = before.file(after.path(file)).is_none();
        paths
            .chain(mates.take(if is_new { usize::MAX } else { 0 }))
            .filter_map(|path| before.cycle_group(before.file(path)?))
    };
    tangles(from).any(|ours| tangles(to).any(|theirs| ours == theirs))
}

/// The shortest cycle that starts with the import `first`.
fn cycle<'s>(structure: &'s Structure, first: (u32, &'s Edge)) -> Option<Vec<(u32, &'s Edge)>> {
    let (importer, first_edge) = first;
    let mut members = HashMap::<u32, Vec<u32>>::new();
    for file in structure.files().filter(|file| structure.cycle_group(*file) == structure.cycle_group(importer)) {
        members.entry(structure.unit(file)).or_default().push(file);
    }
    let home = structure.unit(first.0);
    let start = structure.unit(first_edge.file()?);
    let mut arrivals = HashMap::from([(start, first)]);
    let mut queue = VecDeque::from([start]);
    while !arrivals.contains_key(&home) {
        for &file in members.get(&queue.pop_front()?).into_iter().flatten() {
            for (edge, to) in structure.loads(file).map(|(edge, to)| (edge, structure.unit(to))) {
                if let Entry::Vacant(entry) = arrivals.entry(to) {
                    entry.insert((file, edge));
                    queue.push_back(to);
                }
            }
        }
    }
    let earlier =
        |(file, _): &(u32, _)| Some(structure.unit(*file)).filter(|unit| *unit != home).map(|unit| arrivals[&unit]);
    let mut chain: Vec<_> = std::iter::successors(Some(arrivals[&home]), earlier).collect();
    chain.reverse();
    Some(chain)
}
