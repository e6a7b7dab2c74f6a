//! Explains why a checkpoint is blocked, and picks the earlier checkpoints that may be to blame.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{AcceptedState, RedResult, RepoPath, RepoPathBuf};
use switchback_judge::Baseline;
use switchback_text as text;

use crate::checkpoints::FinishedCheckpoint;
use crate::plan::PlanStep;

/// The most times that a blocked checkpoint sends the build back to an earlier one.
const MOST_RETREATS: usize = 3;

#[derive(Clone)]
pub(crate) struct Obstacle {
    pub(crate) why: String,
    pub(crate) red: Vec<RedResult>,
    /// The text of the checkpoint's tests, and the paths in their traces. `None` if changing earlier code cannot help.
    clues: Option<String>,
}

/// A description of the state that came closest to a solution.
pub(crate) struct ClosestAttempt {
    pub(crate) text: String,
    pub(crate) breaks_tests: bool,
}

impl Obstacle {
    pub(crate) fn before_any_code(why: String) -> Self {
        Self { why, red: Vec::new(), clues: None }
    }

    /// The obstacle after a failed search. `best` is the partial fix that the judge accepted, if any, and `unpaid`
    /// lists the objections to the last green solution.
    pub(crate) fn of_search(
        start: &Baseline,
        tests: &[RepoPathBuf],
        best: Option<AcceptedState>,
        closest: Option<ClosestAttempt>,
        unpaid: &[String],
        advice: &str,
    ) -> Self {
        let read = |path: &RepoPath| text::decode(&start.state.read(path).unwrap_or_default());
        let failures = || start.targets.iter().filter_map(|id| Some((id, start.report.failure(id)?)));
        let red = best.map_or_else(
            || failures().map(|(id, failure)| RedResult::new(id.clone(), failure.headline())).collect(),
            |best| best.remaining,
        );
        let others = start.report.tests.values().filter_map(|value| Some(&value.place.as_ref()?.path));
        let files = BTreeSet::from_iter(others.chain(tests));
        let clash = contradiction(files.into_iter().map(|path| (path.as_path(), read(path))), tests);
        let why = match (&clash, closest) {
            _ if !unpaid.is_empty() => {
                format!(
                    "its tests can be made green, but no way was found without this: {}",
                    text::list_truncated(unpaid)
                )
            }
            (Some(clash), _) => format!("the tests contradict each other: {clash}"),
            (None, Some(closest)) if closest.breaks_tests => {
                format!(
                    "its tests may contradict each other, or earlier ones. The closest attempt was {}",
                    closest.text
                )
            }
            (None, Some(closest)) => format!("its tests stay red. The closest attempt was {}", closest.text),
            (None, None) => "its tests stay red, and no worker proposed code that runs".into(),
        };
        let frames = failures().flat_map(|(_, failure)| &failure.frames).map(|frame| frame.path.to_string());
        let clues =
            clash.is_none().then(|| tests.iter().map(|test| read(test)).chain(frames).collect::<Vec<_>>().join("\n"));
        Self { why: [&why, advice].join(". ").trim_end_matches([' ', '.']).into(), red, clues }
    }

    /// The indices of the checkpoints to try again, in order. First come the earlier ones that wrote code which this
    /// one touches, or else the previous one; then this checkpoint itself.
    pub(crate) fn ways_out(&self, step: &PlanStep, chain: &[FinishedCheckpoint]) -> VecDeque<usize> {
        let Some(clues) = &self.clues else { return VecDeque::new() };
        let words: HashSet<_> = clues.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let code = |at: usize| {
            chain[at]
                .solution
                .files
                .iter()
                .map(|file| &file.path)
                .filter(move |path| !chain[at].solution.tests.contains(path))
        };
        let is_touched = |path: &RepoPathBuf| {
            step.files.iter().any(|file| path.ends_with(file))
                || path.rsplit(['/', '.']).nth(1).is_some_and(|stem| words.contains(stem))
        };
        let all = || (0..chain.len()).rev().filter(|at| code(*at).next().is_some());
        let touched: Vec<_> = all().filter(|at| code(*at).any(is_touched)).collect();
        let earlier = if touched.is_empty() { all().take(1).collect() } else { touched };
        earlier.into_iter().cycle().take(MOST_RETREATS).chain([chain.len()]).collect()
    }
}

/// Describes two assertions that expect different literals from the same call with literal arguments, if there are any.
/// At least one of them must be in a file of `ours`.
fn contradiction<'a>(files: impl Iterator<Item = (&'a RepoPath, String)>, ours: &[RepoPathBuf]) -> Option<String> {
    static CLAIM: LazyLock<Regex> = LazyLock::new(|| {
        let literal = r#"(?:"[^"]*"|'[^']*'|True|False|None|true|false|null|[-\d.,\[\] ])+"#;
        let opening = r"(?:assert |(?:assert_eq!|[eE]quals?|expect)\()";
        let equals = r"(?: *== *| is |, *|\)\.to(?:Be|Equal)\()";
        Regex::new(&format!(r"{opening}([\w:]+\({literal}\)){equals}({literal})\)?;?\s*$")).expect("a valid pattern")
    });
    let mut claims = HashMap::<String, (String, String, bool)>::new();
    for (path, text) in files {
        for (found, line) in text.lines().zip(1..).filter_map(|(text, line)| Some((CLAIM.captures(text)?, line))) {
            let [call, value] = [1, 2].map(|at| found[at].trim().replace('\'', "\""));
            let place = format!("{path}:{line}");
            let is_ours = ours.iter().any(|own| own == path);
            let (first, there, was_ours) =
                claims.entry(call.replace(", ", ",")).or_insert((value.clone(), place.clone(), is_ours));
            let is_same = *first == value || first.parse::<f64>().is_ok_and(|number| value.parse() == Ok(number));
            if !is_same && (is_ours || *was_ours) {
                return Some(format!("{there} wants {call} to be {first}, and {place} wants {value}"));
            }
        }
    }
    None
}
