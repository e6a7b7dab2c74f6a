//! Writes tests that pin what a change does to the calls that no test pins yet.

use std::collections::BTreeMap;

use switchback_behaviour::{Outcome, Status};
use switchback_events::{FileChange, RepoPath, RepoPathBuf, TestId};
use switchback_languages::{Callable, PinnedCall, PinningTests, Source, Value};
use switchback_state::State;

use crate::case::{Case, TestRuns};
use crate::drivers::{test_file, test_files};
use crate::error::Result;
use crate::parallel::both;

/// A function that behaves differently, with no test that pins the change.
pub(crate) struct Unpinned {
    pub(crate) path: RepoPathBuf,
    pub(crate) callable: Callable,
    pub(crate) module: String,
    /// The tests that run the function's file.
    pub(crate) nearby_tests: Vec<TestId>,
    pub(crate) calls: Vec<UnpinnedCall>,
}

pub(crate) struct UnpinnedCall {
    pub(crate) input: Vec<Value>,
    pub(crate) outcome: Outcome,
}

/// The changes to files that add the tests. A file's tests are kept only if they pass with the change, and some fail
/// without it.
pub(crate) fn write(case: &Case<'_>, runs: &TestRuns<'_>, unpinned: &[Unpinned]) -> Result<Vec<FileChange>> {
    let after = case.change.after;
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for function in unpinned {
        by_file.entry(&function.path).or_default().push(function);
    }
    let mut with_tests = after.clone();
    for functions in by_file.values() {
        let Some((path, text)) = tests_of_file(case, runs, &with_tests, functions) else { continue };
        let append = |state: &State| {
            let (old, mode) = state.file(&path).unwrap_or((Vec::new(), 0o644));
            state.with([(path.clone(), Some(([old, text.clone().into_bytes()].concat(), mode)))].into())
        };
        let candidate = append(&with_tests);
        let (new, old) = both(
            || runs.reruns.run(&candidate, None),
            || runs.reruns.run(&append(&case.change.with_old_code()), None),
        )?;
        let added: Vec<_> = new.green().filter(|id| !runs.report.tests.contains_key(id)).collect();
        let breaks_nothing = new.failures().all(|(id, _)| runs.report.failure(id).is_some());
        tracing::debug!("{path} would get these tests, of which {} pass: {text}", added.len());
        if breaks_nothing && added.iter().any(|id| !old.passed(id)) {
            with_tests = candidate;
        }
    }
    Ok(after.changes_to(&with_tests))
}

fn tests_of_file(
    case: &Case<'_>,
    runs: &TestRuns<'_>,
    state: &State,
    functions: &[&Unpinned],
) -> Option<(RepoPathBuf, String)> {
    let first = functions.first()?;
    let parse = |path: &RepoPath| Source::parse(path, state.read(path)?);
    let source = parse(&first.path)?;
    let test_files = test_files(state, source.language, case.change.test_layout);
    let mut tests = first.nearby_tests.iter().chain(runs.report.green());
    let test_file = tests.find_map(|id| test_file(id, runs.report, &test_files)).and_then(parse);
    let mut calls = Vec::new();
    for function in functions {
        for UnpinnedCall { input, outcome } in function.calls.iter().filter(|call| call.outcome.result.is_plain()) {
            let outcome =
                if outcome.status == Status::Returned { Ok(&outcome.result) } else { Err(outcome.result.as_text()) };
            calls.push(PinnedCall { callable: &function.callable, input, outcome });
        }
    }
    let tests = PinningTests {
        source: &source,
        module: &first.module,
        test_file: test_file.as_ref(),
        calls: &calls,
        exists: &|path| state.has_file(path),
    };
    (source.language.probing.pinning_tests)(&tests).filter(|_| !calls.is_empty())
}
