//! Adapts a search to building a new feature, rather than fixing existing code.

use switchback_events::{NodeId, RepoPathBuf};
use switchback_languages::{Language, Source};
use switchback_perception::{CodeIndex, Focus, RankedSuspect, Signal, map};
use switchback_state::State;
use switchback_text as text;

use crate::StateAnalysis;

/// The most bytes of one test file that a worker is shown.
const LONGEST_TESTS: usize = 12_000;
/// The same for a planned file that is not code.
const LONGEST_OTHER: usize = 3000;

/// The work that one checkpoint of a build gives to a search.
#[derive(Default)]
pub struct Assignment {
    /// The files that the plan names for the checkpoint, whether or not they exist.
    pub files: Vec<RepoPathBuf>,
    /// The files that hold the checkpoint's tests.
    pub tests: Vec<RepoPathBuf>,
    /// Solutions that were found earlier and discarded, which the search must not offer again.
    pub spent: Vec<State>,
}

impl Assignment {
    /// Makes each planned file a suspect as a whole. Files that are unchanged since `start` come first.
    pub(crate) fn suspect_planned_files(&self, analysis: &mut StateAnalysis, index: &CodeIndex, start: &State) {
        let state = analysis.state.clone();
        let written = start.differences(&state);
        let is_stuck_loading = analysis.red.iter().all(|id| analysis.report.tests[id].group);
        analysis.unwritten = self.files.iter().filter(|path| !written.contains(&***path)).cloned().collect();
        for suspect in &mut analysis.suspects {
            let is_planned = self.files.contains(&suspect.node.path) || written.contains(&*suspect.node.path);
            // Tests that cannot load need something that does not exist yet, so no existing function is the cause.
            suspect.score *= if is_planned && !(is_stuck_loading && written.is_empty()) { 0.8 } else { 0.2 };
        }
        let files = self.files.iter().filter_map(|path| {
            let node = NodeId { path: path.clone(), symbol: Source::FILE.into(), nth: 0 };
            let score = match state.mode(path) {
                None => 1.0,
                _ if !written.contains(&**path) && (written.is_empty() || is_stuck_loading) => 0.9,
                _ => 0.6,
            };
            let outline = index.find(&state, &node)?.node().clone();
            let signals = [(Signal::Planned, score)].into();
            Some(RankedSuspect { node, outline, score, signals, lines: Default::default() })
        });
        analysis
            .suspects
            .retain(|suspect| suspect.node.symbol != Source::FILE || !self.files.contains(&suspect.node.path));
        analysis.suspects.extend(files);
        analysis.suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    }

    /// Context for a worker: the tests' source, since a test that cannot load has no trace to show it, and the nearby
    /// definitions.
    pub(crate) fn context(&self, index: &CodeIndex, state: &State, budget: usize) -> String {
        let tests = self.tests.iter().filter_map(|path| {
            Some(format!(
                "--- the tests, in {path}\n{}\n",
                text::cut(text::decode(&state.read(path)?).trim_end(), LONGEST_TESTS)
            ))
        });
        // No outline shows a changelog or a file of settings, so these are quoted.
        let others = self.files.iter().filter(|path| Language::of(path).is_none()).map(|path| match state.read(path) {
            Some(bytes) => {
                format!(
                    "--- the plan also changes {path}\n{}\n",
                    text::cut(text::decode(&bytes).trim_end(), LONGEST_OTHER)
                )
            }
            None => format!("--- the plan also creates {path}\n"),
        });
        tests.chain(others).chain([self.surroundings(index, state, budget)]).collect()
    }

    /// The signatures of the definitions in and around the planned files.
    pub fn surroundings(&self, index: &CodeIndex, state: &State, budget: usize) -> String {
        let focus = Focus { files: self.files.clone(), ..Focus::default() };
        let graph = index.graph(state);
        let map = map(&graph, &focus, budget / 3, &|path| path.contains("test")).text;
        if map.trim().is_empty() { String::new() } else { format!("--- what the project defines\n{map}\n") }
    }
}
