//! Carries out a worker's look-ups in one state, and keeps a record of them for the log.
//!
//! A worker sees the files that git tracks, and source code. Other untracked or ignored files stay on this machine.

mod reading;
mod running;

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_events::{Edit, LookupRecord, NodeId, RepoPath};
use switchback_judge::{Judge, TestLayout};
use switchback_languages::Language;
use switchback_perception::CodeIndex;
use switchback_secrets::{mask, unmask};
use switchback_state::State;
use switchback_text as text;
use switchback_workers::{Change, Explorer, Lookup};

use crate::{StateAnalysis, with_changes};

/// The most bytes in one result.
const LONGEST_RESULT: usize = 48 << 10;

pub struct StateExplorer<'a> {
    pub(crate) index: &'a CodeIndex,
    state: &'a State,
    test_layout: &'a TestLayout,
    /// Without a judge, nothing can be run.
    judge: Option<&'a Judge<'a>>,
    analysis: Option<&'a StateAnalysis>,
    /// Whether the worker's edits are tests, and not a fix.
    writes_tests: bool,
    /// The node that the worker is asked about. The search cannot be moved to it.
    asked: Option<NodeId>,
    records: Mutex<Vec<LookupRecord>>,
}

impl<'a> StateExplorer<'a> {
    pub fn new(index: &'a CodeIndex, state: &'a State, test_layout: &'a TestLayout) -> Self {
        Self {
            index,
            state,
            test_layout,
            judge: None,
            analysis: None,
            writes_tests: false,
            asked: None,
            records: Mutex::default(),
        }
    }

    /// An explorer of the judge's base, for a worker that writes tests.
    pub fn for_tests(index: &'a CodeIndex, judge: &'a Judge<'a>) -> Self {
        let explorer = Self::new(index, &judge.baseline.state, judge.test_layout).with_judge(judge, None);
        Self { writes_tests: true, ..explorer }
    }

    pub(crate) fn with_judge(self, judge: &'a Judge<'a>, analysis: Option<&'a StateAnalysis>) -> Self {
        Self { judge: Some(judge), analysis, ..self }
    }

    pub(crate) fn asked_about(self, node: NodeId) -> Self {
        Self { asked: Some(node), ..self }
    }

    /// The state that the search has started from.
    pub(crate) fn start(&self) -> &State {
        self.judge.map_or(self.state, |judge| &judge.baseline.state)
    }

    pub(crate) fn take_records(&self) -> Vec<LookupRecord> {
        std::mem::take(&mut self.records.lock())
    }

    /// The untracked files that are not source code.
    fn private_files(&self) -> impl Iterator<Item = &RepoPath> {
        self.state.base().untracked_files().filter(|path| Language::of(path).is_none())
    }

    /// The state with `changes`. They were written against masked text, so its secrets are put back first.
    fn changed(&self, changes: &[Change]) -> Result<State, String> {
        let restored = |change: &Change| {
            let mut change = change.clone();
            // Some models give every optional key, with an empty value.
            for key in [&mut change.symbol, &mut change.after, &mut change.old] {
                key.take_if(|value| value.is_empty());
            }
            let path = RepoPath::new(change.path.as_deref().unwrap_or_default().trim_start_matches("./"));
            if self.private_files().any(|private| private == path) {
                return Err(format!("{path} is neither source code nor tracked by git"));
            }
            let file = text::decode(&self.state.read(path).unwrap_or_default());
            change.source = unmask(&change.source, &file);
            change.old = change.old.map(|old| unmask(&old, &file));
            Ok(change)
        };
        with_changes(self.state, &changes.iter().map(restored).collect::<Result<Vec<_>, _>>()?)
    }
}

impl Explorer for StateExplorer<'_> {
    fn look(&self, lookup: &Lookup, room: usize, cancel: &Cancel) -> String {
        let room = room.min(LONGEST_RESULT);
        let result = match lookup {
            Lookup::Read { places } => self.read(places, room),
            Lookup::Search { pattern, path } => self.search(pattern, path, cancel),
            Lookup::List { path } => self.list(path),
            Lookup::Definitions { symbol } => self.definitions(symbol),
            Lookup::References { symbol } => self.references(symbol),
            Lookup::Run { command, edits } => self.run(command, edits, cancel),
            Lookup::Test { tests, edits } => self.test(tests, edits, cancel),
        };
        let result = mask(&text::cut(&result.unwrap_or_else(|why| why), room));
        let mut lookup = serde_json::json!(lookup);
        switchback_secrets::mask_known_in(&mut lookup, &[]);
        self.records.lock().push(LookupRecord { lookup, result: result.clone() });
        result
    }

    fn edits(&self, changes: &[Change]) -> Result<Vec<Edit>, String> {
        let state = self.changed(changes)?;
        let objection = self.judge.and_then(|judge| {
            if self.writes_tests { judge.objection_to_tests(&state) } else { judge.objection(&state) }
        });
        let edits = self.state.hunks_to(&state);
        objection.or(edits.is_empty().then(|| "the edits change nothing".into())).map_or(Ok(edits), Err)
    }

    fn editable(&self, symbol: &str) -> Result<String, String> {
        let found = self.nodes(symbol)?;
        if found.iter().all(|found| Some(found.id()) == self.asked) {
            return Err(format!("`{symbol}` is the place that you were given; if the fault is there, edit it"));
        }
        let editable = found.iter().filter(|found| self.test_layout.is_editable(&found.source.path, found.node()));
        let mut names: Vec<_> =
            editable.map(|found| format!("{}:{}", found.source.path, found.node().symbol)).collect();
        names.dedup();
        match &names[..] {
            [] => Err(format!("`{symbol}` is a test, or is protected")),
            [only] => Ok(only.clone()),
            all => Err(format!("`{symbol}` could be any of {}", text::list_truncated(all))),
        }
    }
}
