//! The states that a policy has made, and the current one. The search, `serve env` and MCP all use this.

use std::collections::BTreeMap;

use switchback_events::{Edit, RepoPath, StateId};
use switchback_hints::{Error, Result};
use switchback_languages::Source;
use switchback_state::State;
use switchback_text as text;
use switchback_workers::Change;

/// A set of states, each with the `Info` that the owner keeps about it. The tree structure comes from each state's
/// lineage.
#[derive(Clone)]
pub struct StateTree<Info> {
    states: BTreeMap<StateId, (State, Info)>,
    current: Option<StateId>,
}

impl<Info> Default for StateTree<Info> {
    fn default() -> Self {
        Self { states: BTreeMap::new(), current: None }
    }
}

impl<Info> StateTree<Info> {
    /// Adds a state. If it is already known, it keeps its original `info`.
    pub fn add(&mut self, state: State, info: Info) {
        self.states.entry(state.id()).or_insert((state, info));
    }

    pub fn get(&self, id: StateId) -> Option<&(State, Info)> {
        self.states.get(&id)
    }

    /// The state that [`short_name`] gives this name.
    pub fn named(&self, name: &str) -> Option<&(State, Info)> {
        self.states.values().find(|(state, _)| short_name(state) == name)
    }

    pub fn ids(&self) -> impl Iterator<Item = StateId> {
        self.states.keys().copied()
    }

    pub fn current(&self) -> Option<&(State, Info)> {
        self.get(self.current?)
    }

    /// Makes `id` the current state, to branch from it or roll back to it. No state is lost.
    pub fn go_to(&mut self, id: StateId) {
        self.current = Some(id);
    }

    pub fn retain(&mut self, keep: impl Fn(&Info) -> bool) {
        self.states.retain(|_, (_, info)| keep(info));
    }
}

/// The abbreviated id by which clients refer to a state.
pub fn short_name(state: &State) -> String {
    format!("{:.12}", state.id().0.to_string())
}

/// Reads a file of a state, or just one `symbol` in that file.
pub fn read_text(state: &State, path: &RepoPath, symbol: Option<&str>) -> Result<String> {
    let bytes = state.read(path.trim_start_matches("./")).ok_or_else(|| {
        Error::new(format!("the state has no file {path}"))
            .hint("give its path from the top of the repository; a file that git ignores cannot be read")
    })?;
    let Some(symbol) = symbol else { return Ok(text::decode(&bytes)) };
    let nodes = Source::parse(path, bytes.clone()).map(|source| source.nodes).unwrap_or_default();
    match nodes.iter().find(|node| node.symbol == symbol) {
        Some(node) => Ok(text::decode(&bytes[node.range.clone()])),
        None => Err(Error::new(format!("{path} has no symbol `{symbol}`")).hint("read the whole file")),
    }
}

/// Applies a client's `changes` to `parent` in order, each to the result of the one before. Returns the new state, or
/// why the changes cannot be made.
pub fn with_changes(parent: &State, changes: &[Change]) -> Result<State, String> {
    let mut state = parent.clone();
    for change in changes {
        let path = change.path.as_deref().ok_or("each edit needs a path")?;
        let path = RepoPath::new(path.trim_start_matches("./"));
        let content = state.read(path);
        let source = Source::parse(path, content.clone().unwrap_or_default());
        let edits = match (&change.symbol, &change.after, &change.old) {
            (None, None, None) => {
                vec![Edit::between(path, content.as_deref().unwrap_or_default(), change.source.as_bytes())]
            }
            _ => change.edits(path, content.as_deref(), source.as_ref(), None)?,
        };
        if source.is_some_and(|source| !source.parses_after(&edits)) {
            return Err(format!("{path} would not parse"));
        }
        state = state.edit(&edits).map_err(|unwritable| unwritable.to_string())?;
    }
    // Make the result a direct child of `parent`, leaving the intermediate states out of its lineage.
    Ok(parent.changed(&parent.changes_to(&state)).unwrap_or(state))
}
