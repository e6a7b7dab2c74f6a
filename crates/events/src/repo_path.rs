//! Paths inside a repository. [`RepoPath`] and [`RepoPathBuf`] are a pair, as `Path` and `PathBuf` are.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use ref_cast::{RefCastCustom, ref_cast_custom};
use serde::{Deserialize, Serialize};

/// A path from the root of a repository, in UTF-8, with `/` between its parts. The root itself is the empty path.
///
/// It dereferences to its text, and compares and sorts as that text does. Making one checks nothing: a state refuses
/// a path that leaves the repository when it is asked to write there.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, RefCastCustom)]
#[serde(transparent)]
#[repr(transparent)]
pub struct RepoPath(str);

/// An owned [`RepoPath`].
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RepoPathBuf(String);

impl RepoPath {
    pub const ROOT: &Self = Self::new("");

    #[ref_cast_custom]
    pub const fn new(text: &str) -> &Self;

    /// The same path, given as a relative path of the system. `None` if it is not UTF-8.
    pub fn from_std(path: &Path) -> Option<&Self> {
        path.to_str().map(Self::new)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_std_path(&self) -> &Path {
        Path::new(&self.0)
    }

    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// The file name up to its first dot: `cart` for `cart.test.js`.
    pub fn stem(&self) -> &str {
        self.file_name().split('.').next().unwrap_or_default()
    }

    /// The file name after its last dot. It is empty for `Makefile` and for `.env`.
    pub fn extension(&self) -> &str {
        self.as_std_path().extension().and_then(OsStr::to_str).unwrap_or_default()
    }

    /// The folder that holds this path.
    pub fn folder(&self) -> &Self {
        self.0.rsplit_once('/').map_or(Self::ROOT, |(folder, _)| Self::new(folder))
    }

    /// The folders that hold this path, from the nearest to the root.
    pub fn folders(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self.folder()), |inner| (!inner.is_empty()).then(|| inner.folder()))
    }

    /// Whether this path is `folder` or lies below it. Whole parts are compared, so `src2/a` is not in `src`.
    pub fn is_in(&self, folder: impl AsRef<Path>) -> bool {
        self.as_std_path().starts_with(folder)
    }

    /// The rest of this path below `folder`, or `None` if it does not lie below it.
    pub fn relative_to(&self, folder: &Self) -> Option<&Self> {
        if folder.is_empty() {
            return Some(self);
        }
        self.0.strip_prefix(folder.as_str())?.strip_prefix('/').map(Self::new)
    }

    /// This path with `suffix` added to its last part, as `a/b` and `.py` give `a/b.py`.
    pub fn with_suffix(&self, suffix: &str) -> RepoPathBuf {
        RepoPathBuf(format!("{self}{suffix}"))
    }

    /// The reverse of [`RepoPath::with_suffix`]. `None` if the path does not end with `suffix`.
    pub fn without_suffix(&self, suffix: &str) -> Option<&Self> {
        self.0.strip_suffix(suffix).map(Self::new)
    }

    /// Follows `relative` from this folder, and resolves each `.` and `..`. A `..` that leaves the root is kept.
    pub fn join(&self, relative: &str) -> RepoPathBuf {
        let mut parts = Vec::new();
        for part in self.0.split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
                _ => parts.push(part),
            }
        }
        RepoPathBuf(parts.join("/"))
    }
}

impl RepoPathBuf {
    /// The same path, given as a relative path of the system. Bytes that are not UTF-8 are replaced.
    pub fn from_std_lossy(path: &Path) -> Self {
        Self(path.to_string_lossy().into_owned())
    }

    pub fn as_path(&self) -> &RepoPath {
        RepoPath::new(&self.0)
    }
}

impl Deref for RepoPath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Deref for RepoPathBuf {
    type Target = RepoPath;

    fn deref(&self) -> &RepoPath {
        self.as_path()
    }
}

impl ToOwned for RepoPath {
    type Owned = RepoPathBuf;

    fn to_owned(&self) -> RepoPathBuf {
        RepoPathBuf(self.0.to_owned())
    }
}

impl Borrow<RepoPath> for RepoPathBuf {
    fn borrow(&self) -> &RepoPath {
        self
    }
}

impl Default for &RepoPath {
    fn default() -> Self {
        RepoPath::ROOT
    }
}

impl From<&RepoPath> for RepoPathBuf {
    fn from(path: &RepoPath) -> Self {
        path.to_owned()
    }
}

impl From<&str> for RepoPathBuf {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<String> for RepoPathBuf {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<RepoPathBuf> for String {
    fn from(path: RepoPathBuf) -> Self {
        path.0
    }
}

impl AsRef<RepoPath> for str {
    fn as_ref(&self) -> &RepoPath {
        RepoPath::new(self)
    }
}

impl AsRef<RepoPath> for String {
    fn as_ref(&self) -> &RepoPath {
        RepoPath::new(self)
    }
}

/// Implements for the borrowed and the owned path alike what both take from their text.
macro_rules! like_text {
    ($($path:ty),*) => {$(
        impl AsRef<RepoPath> for $path {
            fn as_ref(&self) -> &RepoPath {
                self
            }
        }

        impl AsRef<str> for $path {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<Path> for $path {
            fn as_ref(&self) -> &Path {
                self.as_std_path()
            }
        }

        impl AsRef<OsStr> for $path {
            fn as_ref(&self) -> &OsStr {
                self.0.as_ref()
            }
        }

        impl fmt::Display for $path {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $path {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }
    )*};
}

like_text!(RepoPath, RepoPathBuf);

/// Implements `left == right` for pairs of types that both hold text.
macro_rules! comparable {
    ($(($left:ty, $right:ty)),*) => {$(
        impl PartialEq<$right> for $left {
            fn eq(&self, other: &$right) -> bool {
                AsRef::<str>::as_ref(self) == AsRef::<str>::as_ref(other)
            }
        }
    )*};
}

comparable!(
    (RepoPath, str),
    (RepoPath, RepoPathBuf),
    (&RepoPath, RepoPathBuf),
    (RepoPathBuf, RepoPath),
    (RepoPathBuf, &RepoPath),
    (RepoPathBuf, str),
    (RepoPathBuf, &str)
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_taken_apart_at_slashes() {
        let path = RepoPath::new("web/src/cart.test.js");
        assert_eq!((path.file_name(), path.stem(), path.extension()), ("cart.test.js", "cart", "js"));
        assert_eq!(Vec::from_iter(path.folders()), ["web/src", "web", ""]);
        assert!(path.is_in("web") && path.is_in(RepoPath::ROOT) && !path.is_in("we"));
        assert_eq!(RepoPath::new("a.d/.env").extension(), "");
    }

    #[test]
    fn joining_resolves_dots_and_never_hides_a_step_out_of_the_repository() {
        assert_eq!(RepoPath::new("a/b").join("./../c//d.js"), "a/c/d.js");
        assert_eq!(RepoPath::ROOT.join("a"), "a");
        assert_eq!(RepoPath::new("a").join("../../../x"), "../../x");
    }
}
