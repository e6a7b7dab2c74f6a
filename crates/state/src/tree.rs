//! The files of a commit or an index, as git lists them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A tree's entries, keyed by path relative to the root of their repository.
pub(crate) type GitTree = BTreeMap<PathBuf, GitEntry>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct GitEntry {
    pub(crate) kind: GitEntryKind,
    /// The id of the blob, or of the submodule's commit. `None` if git has not hashed the entry, as with an untracked
    /// file.
    pub(crate) id: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GitEntryKind {
    File,
    Executable,
    Link,
    Submodule,
}

const MODES: [(GitEntryKind, &str); 4] = [
    (GitEntryKind::File, "100644"),
    (GitEntryKind::Executable, "100755"),
    (GitEntryKind::Link, "120000"),
    (GitEntryKind::Submodule, "160000"),
];

/// One entry of an index.
pub(crate) struct Staged {
    pub(crate) path: PathBuf,
    pub(crate) item: GitEntry,
    /// Whether git skips comparing the file with this entry, because it is in conflict or is marked as unchanged or
    /// skipped.
    pub(crate) is_unwatched: bool,
    /// Whether the entry is marked as skipped, so that a sparse checkout may lack the file.
    pub(crate) is_skipped: bool,
}

impl GitEntry {
    fn parse(mode: &str, id: &str) -> Self {
        let kind = MODES.iter().find(|(_, known)| *known == mode).map_or(GitEntryKind::File, |(kind, _)| *kind);
        Self { kind, id: Some(id.to_owned()) }
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.kind, GitEntryKind::File | GitEntryKind::Executable)
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.kind == GitEntryKind::Submodule
    }
}

impl GitEntryKind {
    /// Returns the kind of a regular file with these permission bits.
    pub(crate) fn of_file(mode: u32) -> Self {
        if mode & 0o100 == 0 { Self::File } else { Self::Executable }
    }

    pub(crate) fn permissions(self) -> u32 {
        if self == Self::Executable { 0o755 } else { 0o644 }
    }
}

pub(crate) fn is_attributes(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == ".gitattributes")
}

/// Whether `path` lies inside one of the submodules of `tree`.
pub(crate) fn is_in_submodule(tree: &GitTree, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| tree.get(folder).is_some_and(GitEntry::is_submodule))
}

/// Reads what `ls-tree -r -z` prints.
pub(crate) fn from_ls_tree(listing: &[u8]) -> GitTree {
    let entry = |(fields, path): (Vec<&str>, PathBuf)| match fields[..] {
        [mode, _, id] => Some((path, GitEntry::parse(mode, id))),
        _ => None,
    };
    rows(listing).filter_map(entry).collect()
}

/// Reads what `ls-files -z --stage -v` prints.
pub(crate) fn from_ls_files(listing: &[u8]) -> impl Iterator<Item = Staged> {
    rows(listing).filter_map(|(fields, path)| match fields[..] {
        [tag, mode, id, stage] => Some(Staged {
            path,
            item: GitEntry::parse(mode, id),
            is_unwatched: tag != "H" || stage != "0",
            is_skipped: tag.eq_ignore_ascii_case("S"),
        }),
        _ => None,
    })
}

/// Writes what `update-index -z --index-info` reads.
pub(crate) fn index_info<'a>(entries: impl Iterator<Item = (&'a PathBuf, &'a GitEntry)>) -> Vec<u8> {
    let row = |(path, item): (&PathBuf, &GitEntry)| {
        let (_, mode) = MODES.iter().find(|(kind, _)| *kind == item.kind)?;
        Some([format!("{mode} {}\t", item.id.as_ref()?).as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat())
    };
    entries.filter_map(row).flatten().collect()
}

fn rows(listing: &[u8]) -> impl Iterator<Item = (Vec<&str>, PathBuf)> {
    listing.split(|byte| *byte == 0).filter_map(|row| {
        let tab = row.iter().position(|byte| *byte == b'\t')?;
        let fields = str::from_utf8(&row[..tab]).ok()?.split(' ').collect();
        Some((fields, OsStr::from_bytes(&row[tab + 1..]).into()))
    })
}
