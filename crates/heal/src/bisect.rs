//! Finds the commit on which a test turned red. Each commit is a state in the sandbox, so nothing is checked out.

use std::collections::HashMap;

use switchback_cancel::Cancel;
use switchback_events::TestId;
use switchback_hints::Result;
use switchback_judge::Baseline;
use switchback_runners::{Report, Suite, TestPlan};
use switchback_state::{Ancestry, Revision};

/// When a test turned red. Each number counts commits back from the latest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Since {
    Broken {
        red: usize,
        green: usize,
    },
    Added {
        red: usize,
        before: usize,
    },
    /// The test is red as far back as this commit, the oldest that could be tested.
    Always(usize),
    /// A second run on this commit gave a different result.
    Unsteady(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum CommitResult {
    Red,
    Green,
    Absent,
    /// The commit does not build, or its tests do not load.
    Unknown,
}

pub(crate) struct Bisection<'a> {
    suite: &'a Suite,
    baseline: &'a Baseline,
    tests: &'a [TestId],
    ancestry: &'a Ancestry,
    cancel: &'a Cancel,
    /// The reports so far, by commit and seed. One run serves all the tests.
    reports: HashMap<(usize, u32), Report>,
}

impl<'a> Bisection<'a> {
    pub(crate) fn new(
        suite: &'a Suite,
        baseline: &'a Baseline,
        tests: &'a [TestId],
        ancestry: &'a Ancestry,
        cancel: &'a Cancel,
    ) -> Self {
        Self { suite, baseline, tests, ancestry, cancel, reports: HashMap::new() }
    }

    /// Bisects history to find when `test` turned red. If `test` is `None`, finds when the runner stopped giving a
    /// report. `say` is called with each commit that is run.
    pub(crate) fn trace(&mut self, test: Option<&TestId>, say: &dyn Fn(&str) -> Result<()>) -> Result<Since> {
        let count = self.ancestry.commits.len();
        let mut mark = |at: usize, seed: u32| self.run(at, seed, say).map(|report| CommitResult::of(report, test));
        let since = search(count, &mut |at| mark(at, 0))?;
        if let Since::Broken { red, green } = since {
            for (at, expected, seed) in
                [(green, CommitResult::Green, 1), (red, CommitResult::Red, 1), (green, CommitResult::Green, 2)]
            {
                if at > 0 && mark(at, seed)? != expected {
                    return Ok(Since::Unsteady(at));
                }
            }
        }
        Ok(since)
    }

    fn run(&mut self, at: usize, seed: u32, say: &dyn Fn(&str) -> Result<()>) -> Result<&Report> {
        if !self.reports.contains_key(&(at, seed)) {
            let commit = &self.ancestry.commits[at].0;
            let whole = TestPlan { seed, ..TestPlan::whole(self.baseline.timeouts.clone()) };
            say(commit)?;
            let state = Revision::checked_out(self.suite.base().base(), commit)?.state;
            let run = |plan: &TestPlan| -> Result<Report> {
                Ok(self.cancel.unless_cancelled(self.suite.run(&state, plan, self.cancel)?)?)
            };
            let alone = self.baseline.independent && !self.tests.is_empty();
            let alone =
                alone.then(|| run(&TestPlan { tests: Some(self.tests.to_vec()), ..whole.clone() })).transpose()?;
            // Only a run of the whole suite can tell a missing test from one that could not start.
            let is_clear = |report: &Report| self.tests.iter().all(|test| report.tests.contains_key(test));
            self.reports.insert((at, seed), alone.filter(is_clear).map_or_else(|| run(&whole), Ok)?);
        }
        Ok(&self.reports[&(at, seed)])
    }
}

impl CommitResult {
    fn of(report: &Report, test: Option<&TestId>) -> Self {
        let is_broken = report.tests.values().any(|value| value.group && value.failure().is_some());
        match test {
            None if report.trouble.is_some() => Self::Red,
            None => Self::Green,
            Some(test) if report.failure(test).is_some() => Self::Red,
            Some(test) if report.passed(test) => Self::Green,
            _ if report.trouble.is_some() || is_broken => Self::Unknown,
            _ => Self::Absent,
        }
    }
}

/// Goes back from commit 0, which is red, in doubling strides, and then bisects the range that it finds.
fn search(count: usize, mark: &mut dyn FnMut(usize) -> Result<CommitResult>) -> Result<Since> {
    let mut red = 0;
    let mut at = 0;
    let (mut other, mut kind) = loop {
        if at + 1 >= count {
            return between_the_strides(count, mark).map(|since| since.unwrap_or(Since::Always(red)));
        }
        at = (at * 2).clamp(1, count - 1);
        match mark(at)? {
            CommitResult::Red => red = at,
            CommitResult::Unknown => {}
            kind => break (at, kind),
        }
    };
    let mut unknown = Vec::new();
    loop {
        let middle = (red + other) / 2;
        let next =
            (red + 1..other).filter(|commit| !unknown.contains(commit)).min_by_key(|commit| commit.abs_diff(middle));
        let Some(at) = next.filter(|_| unknown.len() < 16) else { break };
        match mark(at)? {
            CommitResult::Red => red = at,
            CommitResult::Unknown => unknown.push(at),
            found => {
                other = at;
                kind = found;
            }
        }
    }
    Ok(if kind == CommitResult::Green {
        Since::Broken { red, green: other }
    } else {
        Since::Added { red, before: other }
    })
}

/// Looks for a green commit among the most recent ones. The strides can miss it, since a test that was mended not long
/// ago is red on older commits too.
fn between_the_strides(count: usize, mark: &mut dyn FnMut(usize) -> Result<CommitResult>) -> Result<Option<Since>> {
    let mut red = 0;
    for at in 1..count.min(12) {
        match mark(at)? {
            CommitResult::Green => return Ok(Some(Since::Broken { red, green: at })),
            CommitResult::Red => red = at,
            _ => {}
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_first_red_commit_in_few_runs() {
        let check = |history: &str| {
            let marks = [
                ('r', CommitResult::Red),
                ('g', CommitResult::Green),
                ('-', CommitResult::Absent),
                ('?', CommitResult::Unknown),
            ];
            let mut runs = 0;
            let since = search(history.len(), &mut |at| {
                runs += 1;
                let (_, mark) = marks.iter().find(|(prefix, _)| history[at..].starts_with(*prefix)).unwrap();
                Ok(*mark)
            });
            assert!(runs <= 20);
            since.unwrap()
        };
        assert_eq!(check("r"), Since::Always(0));
        assert_eq!(check("rrrrr?"), Since::Always(4));
        assert_eq!(check("rrrgrrrr"), Since::Broken { red: 2, green: 3 });
        assert_eq!(check("rrr----"), Since::Added { red: 2, before: 3 });
        assert_eq!(check("rrrg---"), Since::Broken { red: 2, green: 3 });
        assert_eq!(check("r?rr??ggg"), Since::Broken { red: 3, green: 6 });
        for red in 0..300 {
            assert_eq!(check(&("r".repeat(red + 1) + &"g".repeat(300 - red))), Since::Broken { red, green: red + 1 });
        }
    }
}
