//! A fix changes no test and no configuration of the runner, since those are what it is measured by.

use std::collections::BTreeSet;

use switchback_events::Result;
use switchback_state::State;
use switchback_syntax::Source;

use super::Ruling;
use crate::Guard;
use crate::judge::Case;

pub(super) fn check(case: &Case<'_>) -> Result<Ruling> {
    Ok(objection(case.judge.guard, case.state)
        .map_or(Ruling::Holds("no test and no runner configuration changed".into()), Ruling::Fails))
}

pub(crate) fn objection(guard: &Guard, state: &State) -> Option<String> {
    state.changes().iter().find_map(|edit| {
        let path = edit.path.as_str();
        if let Some(objection) = guard.objection(path) {
            return Some(format!("it changes {path}, which {objection}"));
        }
        let before = Source::parse(path, state.base().read(path)?)?;
        let Some(after) = state.read(path).and_then(|bytes| Source::parse(path, bytes)) else {
            return Some(format!("{path} can no longer be parsed"));
        };
        let [old, new] = [&before, &after].map(|source| tests(guard, source));
        if let Some((symbol, _)) = old.symmetric_difference(&new).max_by_key(|(symbol, _)| symbol.len()) {
            return Some(format!("it changes the test {symbol} in {path}"));
        }
        let kept = after.examples();
        let lost = guard.runs_examples(path) && !before.examples().iter().all(|example| kept.contains(example));
        lost.then(|| format!("it changes an example in {path} that is run as a test"))
    })
}

fn tests<'a>(guard: &Guard, source: &'a Source) -> BTreeSet<(&'a str, &'a [u8])> {
    let tests = source.nodes.iter().filter(|node| guard.is_test(source, node));
    tests.map(|node| (node.symbol.as_str(), &source.bytes[node.range.clone()])).collect()
}
