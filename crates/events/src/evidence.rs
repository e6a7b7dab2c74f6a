//! What running a change has shown of it, beyond whether its tests pass.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// The changed executable lines that a test ran. `untested` are those that none did.
    pub tested: Vec<LineRange>,
    pub untested: Vec<LineRange>,
    /// The changed conditions that tests ran, but only ever with one result.
    pub untested_branches: Vec<UntestedBranch>,
    /// How many faults were put into the changed lines. `survivors` are those that no test noticed.
    pub mutants: usize,
    pub survivors: Vec<Survivor>,
    /// Calls whose outcome the change alters.
    pub behaviour: Vec<ChangedCall>,
    /// Changed functions that gave the same outcomes on every input that was tried.
    pub same_behaviour: Vec<SameBehaviour>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineRange {
    pub path: String,
    pub line: usize,
    pub end_line: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UntestedBranch {
    pub path: String,
    pub line: usize,
    pub condition: String,
    /// The result that the condition never had.
    pub never: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survivor {
    pub path: String,
    pub line: usize,
    /// The fault, such as "`a < b` → `a <= b`".
    pub edit: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedCall {
    pub path: String,
    pub line: usize,
    pub symbol: String,
    /// The call, such as `late_fee(4)`.
    pub input: String,
    pub before: String,
    pub after: String,
    /// Whether a test fails when this function's change is undone.
    pub pinned: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SameBehaviour {
    pub path: String,
    pub line: usize,
    pub symbol: String,
    pub inputs: usize,
    /// How many of the function's `steps` (statements, and results of conditions) those inputs ran.
    pub covered: usize,
    pub steps: usize,
}

impl Evidence {
    /// Adds what another gate has found.
    pub fn extend(&mut self, other: Self) {
        self.tested.extend(other.tested);
        self.untested.extend(other.untested);
        self.untested_branches.extend(other.untested_branches);
        self.mutants += other.mutants;
        self.survivors.extend(other.survivors);
        self.behaviour.extend(other.behaviour);
        self.same_behaviour.extend(other.same_behaviour);
        let changed = &self.behaviour;
        self.same_behaviour.retain(|same| !changed.iter().any(|call| call.path == same.path && call.line == same.line));
    }

    /// Whether a test ran a changed line. `None` if the line is not new, not executable or was not measured.
    pub fn is_tested(&self, path: &str, line: usize) -> Option<bool> {
        let has = |ranges: &[LineRange]| ranges.iter().any(|range| range.path == path && range.contains(line));
        if has(&self.untested) { Some(false) } else { has(&self.tested).then_some(true) }
    }

    /// Each line of a unified diff, with what [`Evidence::is_tested`] says of it if it is an added one.
    pub fn annotate<'a>(&self, patch: &'a str) -> Vec<(Option<bool>, &'a str)> {
        let mut path = "";
        // The number of the next line of the new file. `None` between hunks.
        let mut number: Option<usize> = None;
        let mut lines = Vec::new();
        for line in patch.lines() {
            let is_added = line.starts_with('+');
            lines.push((number.filter(|_| is_added).and_then(|number| self.is_tested(path, number)), line));
            if line.starts_with("@@") {
                number = line.split_once(" +").and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
            } else if line.starts_with("diff ") {
                number = None;
            } else if let Some(number) = &mut number {
                *number += usize::from(is_added || line.starts_with(' '));
            } else if let Some(new_path) = line.strip_prefix("+++ b/") {
                path = new_path.trim_end_matches('\t');
            }
        }
        lines
    }

    /// One line for each call that has changed, and for each function that has not.
    pub fn behaviour_lines(&self) -> Vec<String> {
        let changed = self.behaviour.iter().map(|call| {
            let pinned = if call.pinned { "a test pins the change" } else { "no test pins the change" };
            format!("{} ({}:{}; {pinned})", call.summary(), call.path, call.line)
        });
        let same = self.same_behaviour.iter().map(|same| {
            let SameBehaviour { symbol, inputs, covered, steps, .. } = same;
            let inputs = if *inputs == 1 { "1 input".into() } else { format!("{inputs} inputs") };
            format!("`{symbol}` is the same on {inputs}, which ran {covered} of its {steps} statements and branches")
        });
        changed.chain(same).collect()
    }

    /// One line for the coverage of the change, and one for its mutants, if they were measured.
    pub fn testing_lines(&self) -> Vec<String> {
        let count = |ranges: &[LineRange]| ranges.iter().map(|range| range.end_line + 1 - range.line).sum::<usize>();
        let tested = count(&self.tested);
        let all = tested + count(&self.untested);
        let coverage = (all > 0).then(|| format!("changed lines that tests run: {tested} of {all}"));
        let killed = self.mutants.saturating_sub(self.survivors.len());
        let mutants = (self.mutants > 0).then(|| format!("mutants that tests notice: {killed} of {}", self.mutants));
        coverage.into_iter().chain(mutants).collect()
    }
}

impl LineRange {
    pub fn contains(&self, line: usize) -> bool {
        (self.line..=self.end_line).contains(&line)
    }
}

impl ChangedCall {
    pub fn summary(&self) -> String {
        format!("`{}` was {}, is {}", self.input, self.before, self.after)
    }
}
