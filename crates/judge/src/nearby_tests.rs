//! Guesses which tests are about some code, by names alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use memchr::memmem;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{Language, Node, NodeKind, Source};
use switchback_state::State;
use switchback_text as text;

use crate::TestLayout;
use crate::words::words_of;

/// How far callers are followed from a function that no test names.
const MOST_CALLS: usize = 3;
/// Shorter words turn up in the names of files by chance.
const SHORTEST_WORD: usize = 4;

pub(crate) struct NearbyTests<'a> {
    state: &'a State,
    test_files: Vec<(&'a RepoPath, Arc<[u8]>)>,
    changed_files: Vec<&'a RepoPath>,
    names: BTreeSet<String>,
}

/// Up to `most` test files that have some of `names` in their path or their code.
pub fn test_files_naming(state: &State, layout: &TestLayout, names: BTreeSet<String>, most: usize) -> Vec<RepoPathBuf> {
    NearbyTests { names, ..NearbyTests::new(state, layout) }.files(most)
}

impl<'a> NearbyTests<'a> {
    fn new(state: &'a State, layout: &TestLayout) -> Self {
        // A folder of tests also holds their data and helpers.
        let is_named_as_test = |path: &RepoPath| {
            let name = path.file_name().to_lowercase();
            Language::of(path).is_some() && (name.contains("test") || name.contains("spec"))
        };
        let paths = state.files().filter(|path| is_named_as_test(path) && layout.is_test_file(path));
        let test_files = paths.map(|path| (path, state.read(path).unwrap_or_default())).collect();
        Self { state, test_files, changed_files: Vec::new(), names: BTreeSet::new() }
    }

    /// Goes by the names of the changed files and definitions. One that no test names brings in its callers in the same file.
    pub(crate) fn of_change(before: &'a State, after: &'a State, layout: &TestLayout) -> Self {
        let mut nearby = Self::new(after, layout);
        nearby.changed_files.extend(before.differences(after));
        let hunks = before.hunks_to(after);
        for edits in hunks.chunk_by(|one, other| one.path == other.path) {
            let path = &edits[0].path;
            nearby.names.insert(path.stem().into());
            if let Some(source) = before.read(path).and_then(|bytes| Source::parse(path, bytes)) {
                let changed: BTreeSet<_> = edits.iter().filter_map(|edit| source.index_at(edit.range.start)).collect();
                nearby.add_with_callers(&source, changed.into_iter().map(|index| &source.nodes[index]).collect());
            }
        }
        nearby
    }

    fn add_with_callers<'s>(&mut self, source: &'s Source, mut nodes: Vec<&'s Node>) {
        for _ in 0..MOST_CALLS {
            self.names.extend(nodes.iter().flat_map(|node| node.symbol.split('.')).map(String::from));
            if nodes.iter().any(|node| self.test_files.iter().any(|(_, code)| has(code, node.name()))) {
                break;
            }
            let calls_one = |caller: &&Node| {
                let used = text::identifiers(&source.bytes[caller.range.clone()]);
                nodes.iter().any(|node| node != caller && used.contains(node.name()))
            };
            nodes = source.nodes.iter().filter(|node| node.kind == NodeKind::Function).filter(calls_one).collect();
        }
    }

    pub(crate) fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    /// The likeliest test files, at `most` so many. A name or a word that few files have counts for more.
    pub(crate) fn files(&self, most: usize) -> Vec<RepoPathBuf> {
        let mut scores = BTreeMap::<&RepoPath, f64>::new();
        let mut share_among = |paths: Vec<&'a RepoPath>| {
            for path in &paths {
                *scores.entry(path).or_default() += 1.0 / paths.len() as f64;
            }
        };
        for name in &self.names {
            share_among(self.test_files.iter().filter(|(_, code)| has(code, name)).map(|(path, _)| *path).collect());
        }
        let paths = || self.test_files.iter().map(|(path, _)| *path);
        let words = self.names.iter().flat_map(|name| words_of(name)).filter(|word| word.len() >= SHORTEST_WORD);
        for word in BTreeSet::from_iter(words) {
            share_among(paths().filter(|path| path.file_name().to_lowercase().contains(&word)).collect());
        }
        for name in &self.names {
            for path in paths().filter(|path| path.file_name().contains(name)) {
                *scores.entry(path).or_default() += 1.0;
            }
        }
        let shared_folders = |path: &RepoPath| {
            let is_shared = |folder: &&RepoPath| self.changed_files.iter().any(|changed| changed.is_in(folder));
            path.folders().filter(is_shared).count()
        };
        let weighed = scores.into_iter().map(|(path, score)| (path, score * (1 + shared_folders(path)) as f64));
        let mut ranked = Vec::from_iter(weighed);
        ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
        ranked.into_iter().take(most).map(|(path, _)| path.to_owned()).collect()
    }

    /// The names of the test functions in `files` that have none of the telling names. Empty if all are like that.
    pub(crate) fn unrelated_functions(&self, files: &[RepoPathBuf]) -> Vec<String> {
        let sources: Vec<_> = files.iter().filter_map(|path| Source::parse(path, self.state.read(path)?)).collect();
        let mut tests = Vec::new();
        for source in &sources {
            let functions = source.nodes.iter().filter(|node| node.test && node.kind == NodeKind::Function);
            tests.extend(functions.map(|node| (node.name(), &source.bytes[node.range.clone()])));
        }
        let naming = |name: &String| Vec::from_iter(tests.iter().filter(|(_, code)| has(code, name)));
        let related = self.names.iter().map(naming).filter(|naming| naming.len() * 4 <= tests.len()).flatten();
        let related: BTreeSet<_> = related.map(|(test, _)| test).collect();
        let unrelated = tests.iter().filter(|(test, _)| !related.is_empty() && !related.contains(test));
        unrelated.map(|(test, _)| test.to_string()).collect()
    }
}

fn has(code: &[u8], name: &str) -> bool {
    memmem::find(code, name.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use switchback_events::Edit;
    use switchback_runners::Report;

    use super::*;

    const CODE: &str =
        "def _gap(a):\n    return a - 1\n\ndef suggest(a):\n    return _gap(a)\n\ndef other():\n    pass\n";

    /// The likeliest of `tests` for a change to `_gap`, and the functions there that are left out.
    fn check(tests: &[(&str, &str)]) -> (String, Vec<String>) {
        let before = State::in_memory(tests.iter().copied().chain([("v1/lib.py", CODE)]));
        let edit = Edit::between("v1/lib.py".as_ref(), CODE.as_bytes(), CODE.replace('1', "2").as_bytes());
        let after = before.edit(&[edit]).unwrap();
        let layout = TestLayout::new(&before, &[], &Report::default(), &[]).unwrap();
        let nearby = NearbyTests::of_change(&before, &after, &layout);
        let files = nearby.files(1);
        (text::list(&files), nearby.unrelated_functions(&files))
    }

    #[test]
    fn a_private_function_is_found_through_its_caller() {
        let tests = ["other", "suggest", "other", "other"].iter().enumerate();
        let tests: String = tests.map(|(at, name)| format!("def test_{at}():\n    {name}()\n")).collect();
        let (file, left_out) = check(&[("test_a.py", "other()"), ("test_b.py", &tests)]);
        assert_eq!((&*file, &*left_out.join(" ")), ("test_b.py", "test_0 test_2 test_3"));
    }

    #[test]
    fn a_word_in_a_name_counts_and_so_does_a_shared_folder() {
        let files = ["test_a.py", "v0/test_suggestions.py", "v1/a.suggestions_test.py", "v2/test_suggestions.py"];
        assert_eq!(check(&files.map(|path| (path, ""))), ("v1/a.suggestions_test.py".into(), Vec::new()));
    }
}
