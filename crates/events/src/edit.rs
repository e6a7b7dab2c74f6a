use std::ops::Range;

use crate::{RepoPath, RepoPathBuf};
use serde::{Deserialize, Serialize};

/// One change to one file. Paths are relative to the repository root.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edit {
    pub path: RepoPathBuf,
    /// The bytes to replace. `0..0` of a file that does not exist creates it.
    pub range: Range<usize>,
    #[serde(with = "bytes")]
    pub text: Vec<u8>,
}

impl Edit {
    /// The edit that turns `old` into `new` and leaves their common start and end alone.
    pub fn between(path: &RepoPath, old: &[u8], new: &[u8]) -> Self {
        let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        Self { path: path.to_owned(), range: start..old.len() - end, text: new[start..new.len() - end].to_vec() }
    }

    /// The edit that takes a whole file away, whatever it holds.
    pub fn removal(path: &RepoPath) -> Self {
        Self { path: path.to_owned(), range: 0..usize::MAX, text: Vec::new() }
    }

    pub fn is_removal(&self) -> bool {
        self.range.end == usize::MAX
    }

    /// The edit's fields as byte strings, for hashing.
    pub fn parts(&self) -> [Vec<u8>; 2] {
        [format!("{} {:?}", self.path, self.range).into_bytes(), self.text.clone()]
    }

    /// Applies edits of one file together. `None` if they overlap or reach past its end.
    pub fn apply<'a>(source: &[u8], edits: impl IntoIterator<Item = &'a Self>) -> Option<Vec<u8>> {
        let mut edits: Vec<_> = edits.into_iter().collect();
        edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
        let mut result = Vec::with_capacity(source.len() + 64);
        let mut done = 0;
        for edit in edits {
            result.extend_from_slice(source.get(done..edit.range.start)?);
            result.extend_from_slice(&edit.text);
            done = edit.range.end;
        }
        result.extend_from_slice(source.get(done..)?);
        Some(result)
    }
}

/// A whole file before and after a fix: enough to print the patch, and to apply it safely later.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: RepoPathBuf,
    /// The file did not exist before.
    pub created: bool,
    /// The file does not exist afterwards.
    #[serde(default)]
    pub removed: bool,
    /// Whether the repository uses SHA-256 object ids, which a binary patch of this file must then use too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sha256: bool,
    #[serde(with = "bytes")]
    pub before: Vec<u8>,
    #[serde(with = "bytes")]
    pub after: Vec<u8>,
}

impl FileChange {
    /// What the file holds afterwards, if it exists.
    pub fn result(&self) -> Option<&[u8]> {
        (!self.removed).then_some(&self.after)
    }

    pub fn edit(&self) -> Edit {
        if self.removed { Edit::removal(&self.path) } else { Edit::between(&self.path, &self.before, &self.after) }
    }
}

/// Source is bytes, not text, so it is stored as base64.
mod bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(Error::custom)
    }
}
