//! Checks that functions and files stay within the project's budgets. One that was already over budget may stay so,
//! even if it is moved or renamed, but must not grow.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use switchback_events::{Finding, RepoPath};
use switchback_languages::{Function, Language};
use switchback_perception::{Measured, Structure};
use switchback_state::State;
use switchback_text as text;

use crate::RuleCheck;
use crate::settings::Share;
use crate::structure_diff::StructureDiff;

/// Computes one metric for each function of a file.
type MetricFn = fn(&Structure, u32) -> Vec<u32>;

const COMPLEXITIES: MetricFn =
    |structure, file| structure.measures(file).functions.iter().map(|function| function.complexity).collect();
const LENGTHS: MetricFn =
    |structure, file| structure.measures(file).functions.iter().map(|function| function.rows.len() as u32).collect();
const COPIED: MetricFn = |structure, file| {
    let cloned = structure.cloned(file);
    let count = |function: &Function| function.rows.clone().filter(|row| cloned[*row as usize]).count() as u32;
    structure.measures(file).functions.iter().map(count).collect()
};

pub fn complexity(diff: &StructureDiff<'_>) -> RuleCheck {
    let budget = diff.rules.architecture().max_complexity;
    let mut check = RuleCheck::if_set(budget.is_some(), || {
        let over = grown(diff, budget, COMPLEXITIES);
        over.iter()
            .map(|metric| metric.finding(&format!("has a complexity of {}", metric.figure), budget, ""))
            .collect()
    });
    let files =
        diff.change.iter().flat_map(|change| &change.files).filter(|file| budget.is_some() && file.after.is_some());
    for file in files.filter(|file| Language::of(file.path).is_some() && !diff.rules.is_unread(file.path)) {
        let why = diff.after().why_unmeasured(file.path);
        check.unchecked.extend(why.map(|why| format!("{} is not measured: it is {why}", file.path)));
    }
    check
}

pub fn size(diff: &StructureDiff<'_>) -> RuleCheck {
    let of_function = diff.rules.architecture().max_function_lines;
    let of_file = diff.rules.architecture().max_file_lines;
    RuleCheck::if_set(of_function.or(of_file).is_some(), || {
        let after = diff.after();
        let long = grown(diff, of_function, LENGTHS);
        let functions =
            long.iter().map(|metric| metric.finding(&format!("has {} source lines", metric.figure), of_function, ""));
        let files = diff.changed(after).into_iter().filter_map(|file| {
            let path = after.path(file);
            let lines = after.measures(file).rows.len();
            let most = of_file? as usize;
            let was = |origin: &RepoPath| {
                diff.before().and_then(|before| Some(before.measures(before.file(origin)?).rows.len()))
            };
            let message = format!("{path} has {lines} source lines, and the budget is {most}");
            (lines > most && diff.origins(path).filter_map(was).all(|was| lines > was))
                .then(|| Finding::new(path, 1, message, "").rejecting())
        });
        functions.chain(files).collect()
    })
}

pub fn duplication(diff: &StructureDiff<'_>) -> RuleCheck {
    let budget = diff.rules.architecture().max_duplicate_lines;
    let share = diff.rules.architecture().max_cloned;
    RuleCheck::if_set(budget.is_some() || share.is_some(), || {
        let describe = |metric: &FunctionMetric<'_>, budget| {
            let duplicate = metric
                .structure
                .find_duplicate(metric.file, metric.function)
                .map(|(path, line)| format!("the same code is at {path}:{line}"));
            metric.finding(&format!("has {} duplicated lines", metric.figure), budget, &duplicate.unwrap_or_default())
        };
        let mut findings: Vec<_> = grown(diff, budget, COPIED).iter().map(|metric| describe(metric, budget)).collect();
        let culprits = || grown(diff, Some(0), COPIED).iter().map(|metric| describe(metric, None)).collect();
        findings.extend(risen(diff, "the share of cloned lines", share, |measured| measured.cloned, &culprits));
        findings
    })
}

pub fn erosion(diff: &StructureDiff<'_>) -> RuleCheck {
    let share = diff.rules.architecture().max_erosion;
    let describe =
        |metric: &FunctionMetric<'_>| metric.finding(&format!("has a complexity of {}", metric.figure), None, "");
    let culprits = || grown(diff, Some(Measured::ERODED), COMPLEXITIES).iter().map(describe).collect();
    RuleCheck::if_set(share.is_some(), || {
        Vec::from_iter(risen(diff, "erosion", share, |measured| measured.erosion, &culprits))
    })
}

/// A finding if a project-wide share has risen and is over its budget. A share also rises when good code is deleted, so
/// some function must have got worse too.
fn risen(
    diff: &StructureDiff<'_>,
    what: &str,
    budget: Option<Share>,
    share: fn(Measured) -> f64,
    culprits: &dyn Fn() -> Vec<Finding>,
) -> Option<Finding> {
    let Share(most) = budget?;
    let now = share(diff.after().measured());
    let was = diff.before().map_or(0.0, |before| share(before.measured()));
    let culprits = (now > most && now > was).then(culprits)?;
    let message = format!("{what} rises from {was:.3} to {now:.3}, and the budget is {most}");
    let first = culprits.first()?;
    let evidence = text::list_truncated(culprits.iter().map(|culprit| &culprit.message));
    Some(Finding::new(first.path.as_ref(), first.line, message, evidence).rejecting())
}

struct FunctionMetric<'s> {
    structure: &'s Structure,
    file: u32,
    function: &'s Function,
    figure: u32,
}

impl FunctionMetric<'_> {
    fn path(&self) -> &RepoPath {
        self.structure.path(self.file)
    }

    fn line(&self, row: u32) -> usize {
        self.structure.measures(self.file).rows[row as usize] as usize
    }

    fn finding(&self, what: &str, budget: Option<u32>, evidence: &str) -> Finding {
        let budget = budget.map(|most| format!(", and the budget is {most}")).unwrap_or_default();
        let message = format!("`{}` {what}{budget}", self.function.name);
        Finding::new(self.path(), self.line(self.function.rows.start), message, evidence).rejecting()
    }

    /// Charges `new`, which descends from this function, against this function's figure. Returns whether enough of the
    /// figure was left to cover it.
    fn accounts_for(&mut self, new: &Self) -> bool {
        let is_enough = new.figure <= self.figure;
        if is_enough {
            // Every function's figure starts at one, so that one is not charged.
            self.figure -= new.figure - 1;
        }
        is_enough
    }
}

/// The distinct lines of each function, without very short ones. `metrics` should be grouped by file.
fn lines(metrics: &[FunctionMetric<'_>], state: &State) -> Vec<HashSet<String>> {
    let mut all = Vec::new();
    for of_file in metrics.chunk_by(|one, next| one.file == next.file) {
        let text = text::decode(&state.read(of_file[0].path()).unwrap_or_default());
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        for metric in of_file {
            let rows = &metric.function.rows;
            let own = lines.get(metric.line(rows.start) - 1..metric.line(rows.end - 1)).unwrap_or_default();
            all.push(own.iter().filter(|line| line.len() > 3).map(|line| line.to_string()).collect());
        }
    }
    all
}

/// Removes from `new` each function that an old one with the same `key` accounts for.
fn inherit<'s, K: Hash + Eq>(
    new: &mut Vec<FunctionMetric<'s>>,
    old: &mut [FunctionMetric<'s>],
    key: impl Fn(&FunctionMetric<'s>) -> K,
) {
    let mut ancestors: HashMap<K, Vec<&mut FunctionMetric<'s>>> = HashMap::new();
    for ancestor in old.iter_mut().rev() {
        ancestors.entry(key(ancestor)).or_default().push(ancestor);
    }
    new.retain(|descendant| {
        let Some(kin) = ancestors.get_mut(&key(descendant)) else { return true };
        let is_accounted_for = kin.iter_mut().rev().any(|ancestor| ancestor.accounts_for(descendant));
        // Drop an ancestor whose figure is used up, so that it is not tried again.
        kin.pop_if(|ancestor| ancestor.figure <= 1);
        !is_accounted_for
    });
}

/// The functions that are over budget, and that no function of the base accounts for. An old function accounts for at
/// most its own figure, so it may be split, but not copied.
fn grown<'s>(diff: &'s StructureDiff<'_>, budget: Option<u32>, measure: MetricFn) -> Vec<FunctionMetric<'s>> {
    let Some(budget) = budget else { return Vec::new() };
    let metrics = |structure: &'s Structure| -> Vec<_> {
        let of = |file| {
            let figures = structure.measures(file).functions.iter().zip(measure(structure, file));
            figures.map(move |(function, figure)| FunctionMetric { structure, file, function, figure })
        };
        diff.changed(structure).into_iter().flat_map(of).collect()
    };
    let mut new = metrics(diff.after());
    new.retain(|metric| metric.figure > budget);
    let Some((change, before)) = diff.change.as_ref().zip(new.first().and_then(|_| diff.before())) else {
        return new;
    };
    let mut old = metrics(before);
    let name = |metric: &FunctionMetric<'s>| &metric.function.name;
    let path = |metric: &FunctionMetric<'s>| metric.structure.path(metric.file);
    // An unchanged function is not to blame, even if another function is now a copy of it.
    let mut unchanged: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, metric) in old.iter().enumerate() {
        unchanged.entry((path(metric), name(metric), metric.function.shape)).or_default().push(index);
    }
    new.retain(|metric| {
        let same = unchanged.get_mut(&(path(metric), name(metric), metric.function.shape)).and_then(Vec::pop);
        if let Some(index) = same {
            old[index].figure = 0;
        }
        same.is_none()
    });
    old.retain(|metric| metric.figure > budget);
    inherit(&mut new, &mut old, |metric| (path(metric), name(metric)));
    inherit(&mut new, &mut old, |metric| metric.function.shape);
    inherit(&mut new, &mut old, name);

    // Finally, match a new function to an old one that has at least half of its lines.
    let mut holders: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, lines) in lines(&old, change.before).into_iter().enumerate() {
        for line in lines {
            holders.entry(line).or_default().push(index);
        }
    }
    let mut new_lines = lines(&new, diff.state).into_iter();
    new.retain(|descendant| {
        let own = new_lines.next().unwrap_or_default();
        let mut shared: BTreeMap<usize, usize> = BTreeMap::new();
        for index in own.iter().filter_map(|line| holders.get(line)).flatten() {
            *shared.entry(*index).or_default() += 1;
        }
        !shared.into_iter().any(|(index, count)| count * 2 >= own.len() && old[index].accounts_for(descendant))
    });
    new
}
