//! Rejects changes to protected paths: those that the user names and, for a search, every test and the runner's
//! configuration, since the search is measured by them.

use std::collections::BTreeSet;

use switchback_events::Finding;
use switchback_languages::Language;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput};
use crate::change::{ChangedFile, CodeChange, ParsedFile};
use crate::error::Result;

pub(super) const GATE: Gate = Gate {
    name: "protected",
    owns: "a change to a protected path, or one that cannot be read",
    remedy: "take this file out of the patch",
    stage: GateStage::Reading,
    check: GateCheck::Any(check),
};

fn check(case: &Case<'_>) -> Result<GateOutput> {
    let change = case.change;
    let mut findings: Vec<_> = change
        .files
        .iter()
        .filter_map(|file| Some(Finding::new(&file.path, 1, objection(change, file)?, "").rejecting()))
        .collect();
    let is_unread = |file: &&ChangedFile| {
        Language::of(&file.path).is_some() && file.after.as_ref().is_some_and(|after| after.code.is_none())
    };
    let unread = change.files.iter().filter(is_unread).map(|file| (&file.path, "is too large or too tangled to parse"));
    let unread = unread.chain(change.opaque.iter().map(|opaque| (&opaque.path, opaque.why)));
    findings.extend(
        unread.map(|(path, why)| {
            Finding::new(path, 1, format!("no gate has read the change to {path}, which {why}"), "")
        }),
    );
    Ok(if change.by_search && findings.is_empty() {
        GateOutput::holds("no test and no runner configuration changed")
    } else {
        findings.into()
    })
}

fn objection(change: &CodeChange<'_>, file: &ChangedFile) -> Option<String> {
    let test_layout = change.test_layout;
    let path = &file.path;
    if !change.by_search {
        return test_layout.is_protected(path).then(|| format!("it changes {path}, which switchback.toml protects"));
    }
    if let Some(objection) = test_layout.objection(path) {
        return Some(format!("it changes {path}, which {objection}"));
    }
    let before = file.old_code()?;
    let after = file.new_code()?;
    let [old, new] = [before, after].map(tests);
    if let Some((symbol, _)) = old.symmetric_difference(&new).max_by_key(|(symbol, _)| symbol.len()) {
        return Some(format!("it changes the test {symbol} in {path}"));
    }
    super::tests::lost_example(change, file).map(|_| format!("it changes an example in {path} that is run as a test"))
}

fn tests(code: &ParsedFile) -> BTreeSet<(&str, &[u8])> {
    let tests = code.source.nodes.iter().filter(|node| node.test && code.is_test(node.range.start));
    tests.map(|node| (node.symbol.as_str(), &code.source.bytes[node.range.clone()])).collect()
}
