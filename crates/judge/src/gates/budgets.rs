//! Functions and files stay within the budgets that the project sets. One that was over may stay so, wherever it
//! moves and whatever it is called, but may not grow.

use std::collections::HashSet;

use switchback_events::{Finding, text};
use switchback_perception::{Measured, Structure};
use switchback_state::State;
use switchback_syntax::{Function, Language};

use super::{Check, Gate};
use crate::architecture::Share;
use crate::case::Ruling;
use crate::shift::{Kinship, Shift};

pub(super) const COMPLEXITY: Gate = Gate {
    name: "complexity",
    owns: "a function with more branches than `max_complexity`",
    remedy: "split the function, or put a table in place of its branches",
    stage: 0,
    check: Check::Structure(complexity),
};

pub(super) const SIZE: Gate = Gate {
    name: "size",
    owns: "a function or a file with more source lines than its budget",
    remedy: "split it, into parts that have one job each",
    stage: 0,
    check: Check::Structure(size),
};

pub(super) const DUPLICATION: Gate = Gate {
    name: "duplication",
    owns: "copied code, past `max_duplicate_lines` or `max_cloned`",
    remedy: "put the shared lines in one function, and call it from both places",
    stage: 0,
    check: Check::Structure(duplication),
};

pub(super) const EROSION: Gate = Gate {
    name: "erosion",
    owns: "a rise of erosion past `max_erosion`",
    remedy: "bring the functions that it adds to down to a complexity of 10",
    stage: 0,
    check: Check::Structure(erosion),
};

/// One figure for each function of a file.
type Measure = fn(&Structure, u32) -> Vec<u32>;

const COMPLEXITIES: Measure = |it, file| it.measures(file).functions.iter().map(|it| it.complexity).collect();
const LENGTHS: Measure = |it, file| it.measures(file).functions.iter().map(|it| it.rows.len() as u32).collect();
const COPIED: Measure = |it, file| {
    let cloned = it.cloned(file);
    let count = |it: &Function| it.rows.clone().filter(|row| cloned[*row as usize]).count() as u32;
    it.measures(file).functions.iter().map(count).collect()
};

fn complexity(shift: &Shift<'_>) -> Ruling {
    let budget = shift.law.architecture().max_complexity;
    let mut ruling = Ruling::if_set(budget.is_some(), || {
        let over = grown(shift, budget, COMPLEXITIES);
        over.iter().map(|it| it.finding(&format!("has a complexity of {}", it.figure), budget, "")).collect()
    });
    let files = shift.change.iter().flat_map(|it| &it.files).filter(|it| budget.is_some() && it.after.is_some());
    for file in files.filter(|it| Language::of(&it.path).is_some() && !shift.law.is_unread(&it.path)) {
        let why = shift.after().why_unmeasured(&file.path);
        ruling.unchecked.extend(why.map(|why| format!("{} is not measured: it is {why}", file.path)));
    }
    ruling
}

fn size(shift: &Shift<'_>) -> Ruling {
    let (of_function, of_file) = (shift.law.architecture().max_function_lines, shift.law.architecture().max_file_lines);
    Ruling::if_set(of_function.or(of_file).is_some(), || {
        let (after, long) = (shift.after(), grown(shift, of_function, LENGTHS));
        let functions = long.iter().map(|it| it.finding(&format!("has {} source lines", it.figure), of_function, ""));
        let files = shift.changed(after).into_iter().filter_map(|file| {
            let (path, lines, most) = (after.path(file), after.measures(file).rows.len(), of_file? as usize);
            let was = |it: &str| shift.before().and_then(|before| Some(before.measures(before.file(it)?).rows.len()));
            let message = format!("{path} has {lines} source lines, and the budget is {most}");
            (lines > most && shift.origins(path).filter_map(was).all(|was| lines > was))
                .then(|| Finding::new(path, 1, message, "").rejecting())
        });
        functions.chain(files).collect()
    })
}

fn duplication(shift: &Shift<'_>) -> Ruling {
    let (budget, share) = (shift.law.architecture().max_duplicate_lines, shift.law.architecture().max_cloned);
    Ruling::if_set(budget.is_some() || share.is_some(), || {
        let describe = |it: &Specimen<'_>, budget| {
            let twin = it
                .structure
                .twin(it.file, it.function)
                .map(|(path, line)| format!("the same code is at {path}:{line}"));
            it.finding(&format!("has {} duplicated lines", it.figure), budget, &twin.unwrap_or_default())
        };
        let mut findings: Vec<_> = grown(shift, budget, COPIED).iter().map(|it| describe(it, budget)).collect();
        let culprits = || grown(shift, Some(0), COPIED).iter().map(|it| describe(it, None)).collect();
        findings.extend(risen(shift, "the share of cloned lines", share, |it| it.cloned, &culprits));
        findings
    })
}

fn erosion(shift: &Shift<'_>) -> Ruling {
    let share = shift.law.architecture().max_erosion;
    let describe = |it: &Specimen<'_>| it.finding(&format!("has a complexity of {}", it.figure), None, "");
    let culprits = || grown(shift, Some(Measured::ERODED), COMPLEXITIES).iter().map(describe).collect();
    Ruling::if_set(share.is_some(), || Vec::from_iter(risen(shift, "erosion", share, |it| it.erosion, &culprits)))
}

/// A share rises too when good code is deleted, so there has to be a function that has got worse.
fn risen(
    shift: &Shift<'_>,
    what: &str,
    budget: Option<Share>,
    share: fn(Measured) -> f64,
    culprits: &dyn Fn() -> Vec<Finding>,
) -> Option<Finding> {
    let (Share(most), now) = (budget?, share(shift.after().measured()));
    let was = shift.before().map_or(0.0, |it| share(it.measured()));
    let culprits = (now > most && now > was).then(culprits)?;
    let message = format!("{what} rises from {was:.3} to {now:.3}, and the budget is {most}");
    let (first, evidence) = (culprits.first()?, text::some(culprits.iter().map(|it| &it.message)));
    Some(Finding::new(&first.path, first.line, message, evidence).rejecting())
}

struct Specimen<'s> {
    structure: &'s Structure,
    file: u32,
    function: &'s Function,
    figure: u32,
}

impl Specimen<'_> {
    fn path(&self) -> &str {
        self.structure.path(self.file)
    }

    fn line(&self, row: u32) -> usize {
        self.structure.measures(self.file).rows[row as usize] as usize
    }

    fn finding(&self, what: &str, budget: Option<u32>, evidence: &str) -> Finding {
        let budget = budget.map(|it| format!(", and the budget is {it}")).unwrap_or_default();
        let message = format!("`{}` {what}{budget}", self.function.name);
        Finding::new(self.path(), self.line(self.function.rows.start), message, evidence).rejecting()
    }

    fn lines(&self, state: &State) -> HashSet<String> {
        let (text, rows) = (text::of(&state.read(self.path()).unwrap_or_default()), &self.function.rows);
        let own = text.lines().take(self.line(rows.end - 1)).skip(self.line(rows.start) - 1);
        own.map(str::trim).filter(|it| it.len() > 3).map(String::from).collect()
    }
}

/// The functions that are over the budget, and that no function of the base accounts for. One of the base accounts
/// for as much as its own figure, so it may be split, but not copied.
fn grown<'s>(shift: &'s Shift<'_>, budget: Option<u32>, measure: Measure) -> Vec<Specimen<'s>> {
    let Some(budget) = budget else { return Vec::new() };
    let specimens = |structure: &'s Structure| -> Vec<_> {
        let of = |file| {
            let figures = structure.measures(file).functions.iter().zip(measure(structure, file));
            figures.map(move |(function, figure)| Specimen { structure, file, function, figure })
        };
        shift.changed(structure).into_iter().flat_map(of).collect()
    };
    let mut new = specimens(shift.after());
    new.retain(|it| it.figure > budget);
    let Some((change, before)) = shift.change.zip(new.first().and_then(|_| shift.before())) else { return new };
    let mut old = specimens(before);
    let is_namesake = |a: &Specimen<'_>, b: &Specimen<'_>| a.function.name == b.function.name;
    let is_alike = |a: &Specimen<'_>, b: &Specimen<'_>| a.function.shape == b.function.shape;
    // What has not changed is not to blame, though another function may now be a copy of it.
    new.retain(|it| {
        let is_same = |old: &Specimen<'_>| is_alike(it, old) && is_namesake(it, old) && old.path() == it.path();
        old.iter().position(is_same).map(|at| old.swap_remove(at)).is_none()
    });
    old.retain(|it| it.figure > budget);
    let shares_lines = |new: &Specimen<'_>, old: &Specimen<'_>| {
        let lines = new.lines(change.after);
        lines.intersection(&old.lines(change.before)).count() * 2 >= lines.len()
    };
    let kinships: [Kinship<'_, Specimen<'_>>; 4] =
        [&|a, b| is_namesake(a, b) && a.path() == b.path(), &is_alike, &is_namesake, &shares_lines];
    for is_heir in kinships {
        new.retain(|it| {
            let ancestor = old.iter_mut().find(|old| it.figure <= old.figure && is_heir(it, old));
            // Each function counts one for being there at all.
            ancestor.map(|old| old.figure -= it.figure - 1).is_none()
        });
    }
    new
}
