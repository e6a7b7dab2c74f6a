//! Lets a search start on a few test files, if the whole suite takes too long to wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_environment::StateAnalysis;
use switchback_events::{RepoPath, RepoPathBuf, TestId};
use switchback_hints::Result;
use switchback_judge::{Goal, TestLayout, test_files_naming};
use switchback_languages::{Language, Node, NodeKind, Source};
use switchback_perception::CodeIndex;
use switchback_runners::{Report, Suite};
use switchback_state::State;
use switchback_text as text;

const PATIENCE: Duration = Duration::from_secs(10);
/// How long the files in focus may take.
const LONGEST_RUN: Duration = Duration::from_secs(8);
const MOST_FILES: usize = 20;
/// How many suspects and files are looked at, if only an issue's text is known.
const SUSPECTS: usize = 5;
const FILES_NEAR_SUSPECTS: usize = 4;

/// How long the whole suite is waited for, if the tests to mend are named.
pub fn patience(suite: &Suite) -> Duration {
    if suite.is_large() { Duration::ZERO } else { PATIENCE }
}

/// The suite with only the files that hold the `tests`. `None` if they are not all found, or the runner cannot select
/// files.
pub fn on_named_tests(suite: &Suite, test_layout: &TestLayout, tests: &[String]) -> Option<Suite> {
    let mut files = BTreeSet::new();
    for name in tests {
        files.extend(Some(files_of(suite.base(), test_layout, name)).filter(|own| !own.is_empty())?);
    }
    let fits = (1..=MOST_FILES).contains(&files.len());
    (fits && suite.runner().can_select_files()).then(|| suite.focused_on(Vec::from_iter(files)))
}

/// The suite with only the test files that are nearest to the code that `issue` is about.
pub(crate) fn near_suspects(suite: &Suite, test_layout: &TestLayout, index: &CodeIndex, issue: &str) -> Option<Suite> {
    let state = suite.base();
    let suspects = StateAnalysis::of_text(test_layout, index, state, issue, SUSPECTS).suspects;
    let names = suspects
        .iter()
        .flat_map(|suspect| suspect.node.symbol.split('.').chain([suspect.node.path.stem()]).map(String::from));
    let files = test_files_naming(state, test_layout, names.collect(), FILES_NEAR_SUSPECTS);
    (!files.is_empty() && suite.runner().can_select_files()).then(|| suite.focused_on(files))
}

/// Runs `part` of a suite on its base. If even that is long, the tests that it has not come to in time are left out of
/// it, unless the goal names them. Returns the part that is left, and its report.
pub fn first_run(part: Suite, goal: &Goal, cancel: &Cancel) -> Result<(Suite, Report)> {
    // A compiler may take that long by itself.
    let soon = if part.runner().compiles() { cancel.clone() } else { cancel.after(LONGEST_RUN) };
    let report = part.run(part.base(), &goal.first_run(), &soon)?;
    if !report.cancelled || cancel.is_cancelled() {
        return Ok((part, report));
    }
    let quick = quick_functions(&report);
    let mut slow = Vec::new();
    for source in part.focus().iter().filter_map(|path| Source::parse(path, part.base().read(path)?)) {
        let is_named = |node: &Node| {
            let id = TestId::from_parts([source.path.as_str()].into_iter().chain(node.symbol.split('.')));
            let code = source.text(node).unwrap_or_default();
            goal.tests.iter().any(|name| {
                id.is_named_by(name)
                    || TestId::from(name).function_name() == node.name()
                    || name.contains(' ') && code.contains(name)
            })
        };
        let tests = source.nodes.iter().filter(|node| node.test && node.kind == NodeKind::Function);
        let named: BTreeSet<_> = tests.clone().filter(|node| is_named(node)).map(Node::name).collect();
        slow.extend(
            tests.map(Node::name).filter(|name| !quick.contains(name) && !named.contains(name)).map(String::from),
        );
    }
    let part = part.without(slow);
    let report = part.run(part.base(), &goal.first_run(), cancel)?;
    Ok((part, report))
}

/// The quickest test functions of a run that was cut short, with all their cases. Together they take half as long.
fn quick_functions(report: &Report) -> BTreeSet<&str> {
    let tests = || report.tests.iter().filter(|(_, result)| !result.group);
    let mut times = BTreeMap::<&str, Duration>::new();
    for (id, result) in tests() {
        *times.entry(id.function_name()).or_default() += result.took.wall;
    }
    // The last one may have more cases.
    if let Some((last, _)) = tests().max_by_key(|(_, result)| result.order) {
        times.remove(last.function_name());
    }
    let mut functions = Vec::from_iter(times);
    functions.sort_by_key(|(_, time)| *time);
    let mut spent = Duration::ZERO;
    functions.retain(|(_, time)| {
        spent += *time;
        spent < LONGEST_RUN / 2
    });
    functions.into_iter().map(|(name, _)| name).collect()
}

/// The test files that may hold the test or tests that `name` means.
fn files_of(state: &State, test_layout: &TestLayout, name: &str) -> Vec<RepoPathBuf> {
    let id = TestId::from(name);
    let has_tests = |path: &&RepoPath| test_layout.has_tests(state, path);
    let by_path = state.files().filter(|path| TestId::from(path.as_str()).is_named_by(id.scope()));
    // A Rust test's id starts with the root of its crate, which need not be its own file.
    let by_path: Vec<_> = by_path.filter(|path| test_layout.is_test_file(path)).map(RepoPath::to_owned).collect();
    if !by_path.is_empty() {
        return by_path;
    }
    // The name is a function's or a class's, perhaps with its module, or else a title or the first line of a docstring.
    let word = id.function_name().rsplit('.').next().unwrap_or_default();
    let holds = |path: &&RepoPath| {
        let code = text::decode(&state.read(path).unwrap_or_default());
        if word.contains(' ') {
            code.contains(id.name())
        } else {
            code.contains(word) && text::identifiers(code.as_bytes()).contains(word)
        }
    };
    let mut files: Vec<_> =
        state.files().filter(|path| Language::of(path).is_some()).filter(holds).filter(has_tests).collect();
    let is_in_module = |path: &&RepoPath| name.contains(path.stem());
    if name.contains('.') && files.iter().any(is_in_module) {
        files.retain(is_in_module);
    }
    files.into_iter().map(RepoPath::to_owned).collect()
}
