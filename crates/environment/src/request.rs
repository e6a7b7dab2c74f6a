//! Builds a worker's request. It is given one situation and nothing else, so no other attempt can reach the worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use switchback_events::{Cancel, Intent, text};
use switchback_perception::{Found, Index, context};
use switchback_state::State;
use switchback_syntax::Source;
use switchback_workers::{Answer, Files, Request, Worker};

use crate::situation::Situation;

/// The failures that a worker reads in full. The others are named.
const SHOWN: usize = 2;

pub(crate) struct Brief<'a> {
    pub(crate) index: &'a Index,
    pub(crate) situation: &'a Situation,
    pub(crate) node: &'a Found,
    pub(crate) intent: Intent,
    /// What the user said about the bug.
    pub(crate) text: &'a str,
    /// Symbols that the worker has asked to see.
    pub(crate) asked: &'a [String],
    pub(crate) sample: u32,
    pub(crate) seed: u64,
}

impl Brief<'_> {
    pub(crate) fn put_to(&self, worker: &dyn Worker, cancel: &Cancel) -> Answer {
        let (situation, no_lines) = (self.situation, BTreeMap::new());
        let red = situation.red_tests(situation.red_for(self.node).into_iter());
        let failures: Vec<_> = red.iter().map(|test| test.failure).collect();
        let mut request = Request {
            source: &self.node.source,
            node: self.node.node(),
            lines: situation.suspect(&self.node.id()).map_or(&no_lines, |suspect| &suspect.lines),
            failures: &failures,
            failure: String::new(),
            intent: String::new(),
            context: String::new(),
            sample: self.sample,
            seed: self.seed,
            files: self,
        };
        if worker.is_metered() {
            let (shown, others) = red.split_at(red.len().min(SHOWN));
            let shown_text =
                shown.iter().map(|test| format!("{}\n{}", test.id, text::cut(test.failure.message.trim(), 2500)));
            let more = (!others.is_empty())
                .then(|| format!("Also failing: {}", text::some(others.iter().map(|test| test.id))));
            request.failure = shown_text.chain(more).collect::<Vec<_>>().join("\n\n");
            request.intent = match self.text {
                "" => self.intent.describe().to_owned(),
                text => format!("{}\nThe user describes the bug so:\n{text}", self.intent.describe()),
            };
            let asked: Vec<_> = self.asked.iter().flat_map(|symbol| self.look_up(symbol)).collect();
            request.context = context(self.index, self.state(), self.node, shown, &asked);
        }
        worker.propose(&request, cancel)
    }

    fn state(&self) -> &State {
        &self.situation.state
    }

    /// `name`, `Class.name` or `path:Class.name`.
    fn look_up(&self, symbol: &str) -> Vec<Found> {
        let symbol = symbol.replace("::", ".");
        let (path, symbol) = symbol.rsplit_once(':').unwrap_or((&self.node.source.path, &symbol));
        let mut found = self.index.definitions(self.state(), symbol.rsplit('.').next().unwrap_or_default(), path);
        if found.iter().any(|it| it.node().symbol == symbol) {
            found.retain(|it| it.node().symbol == symbol);
        }
        found.into_iter().take(3).collect()
    }
}

impl Files for Brief<'_> {
    fn read(&self, path: &str) -> Option<Arc<[u8]>> {
        self.state().read(path)
    }

    fn source(&self, path: &str) -> Option<Arc<Source>> {
        self.index.source(self.state(), path)
    }

    fn defining(&self, name: &str) -> Vec<String> {
        let found = self.index.definitions(self.state(), name, &self.node.source.path);
        found.iter().filter(|it| it.node().symbol == name).map(|it| it.source.path.clone()).collect()
    }
}
