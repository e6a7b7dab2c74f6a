//! What changes when a search builds something new, in place of mending what is there.

use switchback_events::{NodeId, RepoPathBuf};
use switchback_languages::Source;
use switchback_perception::{CodeIndex, Focus, RankedSuspect, Signal, map};
use switchback_state::State;
use switchback_text as text;

use crate::StateAnalysis;

/// In bytes, of one file of tests.
const LONGEST_TESTS: usize = 12_000;

/// One checkpoint.
#[derive(Default)]
pub struct Assignment {
    /// The files that it is planned in, whether or not they exist.
    pub files: Vec<RepoPathBuf>,
    /// The files of its tests.
    pub tests: Vec<RepoPathBuf>,
    /// Solutions that are known, and are not wanted.
    pub spent: Vec<State>,
}

impl Assignment {
    /// Makes each planned file a suspect as a whole. Those that nothing has been written in since `start` come first.
    pub(crate) fn direct(&self, analysis: &mut StateAnalysis, index: &CodeIndex, start: &State) {
        let state = analysis.state.clone();
        let written = start.differences(&state);
        let is_stuck_loading = analysis.red.iter().all(|id| analysis.report.tests[id].group);
        analysis.unwritten = self.files.iter().filter(|path| !written.contains(&***path)).cloned().collect();
        for suspect in &mut analysis.suspects {
            let is_planned = self.files.contains(&suspect.node.path) || written.contains(&*suspect.node.path);
            // Tests that cannot load miss something, and no function that is there will supply it.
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

    /// The tests, since those that cannot load show nothing of themselves, and the definitions around.
    pub(crate) fn context(&self, index: &CodeIndex, state: &State, budget: usize) -> String {
        let tests = self.tests.iter().filter_map(|path| {
            Some(format!(
                "--- the tests, in {path}\n{}\n",
                text::cut(text::decode(&state.read(path)?).trim_end(), LONGEST_TESTS)
            ))
        });
        tests.chain([self.surroundings(index, state, budget)]).collect()
    }

    /// The headings of the definitions in and around the planned files.
    pub fn surroundings(&self, index: &CodeIndex, state: &State, budget: usize) -> String {
        let focus = Focus { files: self.files.clone(), ..Focus::default() };
        let graph = index.graph(state);
        let map = map(&graph, &focus, budget / 3, &|path| path.contains("test")).text;
        if map.trim().is_empty() { String::new() } else { format!("--- what the project defines\n{map}\n") }
    }
}
