use std::collections::BTreeMap;
use std::ops::Range;

use switchback_events::{Edit, RepoPath, RepoPathBuf};

/// The code to insert into some files, by path and then by offset.
#[derive(Default)]
pub(crate) struct Insertions(BTreeMap<RepoPathBuf, BTreeMap<usize, String>>);

impl Insertions {
    pub(crate) fn has(&self, path: &RepoPath) -> bool {
        self.0.contains_key(path)
    }

    /// Inserts `code` after what is already inserted at `offset`.
    pub(crate) fn add(&mut self, path: &RepoPath, offset: usize, code: &str) {
        *self.at(path, offset) += code;
    }

    /// Inserts code around `range`. Outer ranges have to be wrapped first.
    pub(crate) fn wrap(&mut self, path: &RepoPath, range: Range<usize>, first: &str, last: &str) {
        self.add(path, range.start, first);
        self.at(path, range.end).insert_str(0, last);
    }

    fn at(&mut self, path: &RepoPath, offset: usize) -> &mut String {
        self.0.entry(path.to_owned()).or_default().entry(offset).or_default()
    }

    pub(crate) fn into_edits(self) -> Vec<Edit> {
        let mut edits = Vec::new();
        for (path, insertions) in self.0 {
            let edit = |(at, text): (usize, String)| Edit { path: path.clone(), range: at..at, text: text.into() };
            edits.extend(insertions.into_iter().filter(|(_, text)| !text.is_empty()).map(edit));
        }
        edits
    }
}
