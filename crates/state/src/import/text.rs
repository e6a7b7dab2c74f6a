//! Cleans a patch of what a terminal or an editor has added, and works out which folder its paths are relative to.

use std::path::{Path, PathBuf};

use switchback_error::Reason;

use crate::error::Result;
use crate::git::Git;
use crate::{Base, StateError};

pub(super) struct PatchText {
    bytes: Vec<u8>,
    /// Whether the patch's lines ended in CRLF, as an editor may leave them.
    pub(super) had_crlf: bool,
    place: PathMapping,
}

/// How a file name in the patch maps to a path relative to the repository root.
#[derive(Debug, Default, PartialEq, Eq)]
struct PathMapping {
    /// Whether the name's first component, such as `a/`, is dropped.
    has_prefix: bool,
    /// The folder that the name is relative to.
    folder: PathBuf,
}

impl PatchText {
    pub(super) fn read(patch: &[u8], base: &Base) -> Result<Self> {
        if patch.starts_with(b"\xFF\xFE") || patch.starts_with(b"\xFE\xFF") {
            return Err(StateError::Utf16Patch);
        }
        let patch = patch.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(patch);
        if patch.trim_ascii().is_empty() {
            return Err(StateError::EmptyPatch);
        }
        let patch = patch.strip_suffix(b"\n").unwrap_or(patch);
        let mut lines: Vec<Vec<u8>> = patch.split(|byte| *byte == b'\n').map(Vec::from).collect();
        if lines.iter().any(|line| line.starts_with(b"\x1B[") && is_header(&without_colour(line))) {
            lines = lines.iter().map(|line| without_colour(line)).collect();
        }
        // No diff tool ends a header in CRLF, so such a header shows that the whole patch was converted.
        let had_crlf = lines.iter().any(|line| is_header(line) && line.ends_with(b"\r"));
        if had_crlf {
            for line in &mut lines {
                line.pop_if(|byte| *byte == b'\r');
            }
        }
        let bytes = [&lines.join(&b'\n')[..], b"\n"].concat();
        let cwd = base.project.cwd.strip_prefix(&base.project.root).unwrap_or(Path::new(""));
        let place = PathMapping::of(&String::from_utf8_lossy(&bytes), cwd, &|path| base.tree.join(path).is_file());
        Ok(Self { bytes, had_crlf, place })
    }

    pub(super) fn refusal(&self, source: Reason) -> StateError {
        let has_colour_codes = self.bytes.windows(2).any(|pair| pair == b"\n\x1B");
        StateError::PatchDoesNotApply { has_colour_codes, source }
    }

    /// Runs `git apply` on the patch.
    pub(super) fn apply(&self, git: &Git, options: &[&str]) -> Result<Vec<u8>> {
        let strip = format!("-p{}", u8::from(self.place.has_prefix));
        let directory = format!("--directory={}", self.place.folder.display());
        git.feed([&["apply", "--whitespace=nowarn", &strip, &directory], options].concat(), &self.bytes)
    }
}

fn is_header(line: &[u8]) -> bool {
    line.starts_with(b"diff --git ") || line.starts_with(b"+++ ")
}

/// Strips the colour codes that git and `diff` add: those at either end of a line, each reset, and a code right after a
/// reset. Any other escape sequence belongs to the file.
fn without_colour(mut line: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    let mut expects_colour = true;
    while let Some(first) = line.first() {
        let length = colour_length(line);
        let is_reset = line.starts_with(b"\x1B[m");
        let is_last = matches!(&line[length..], b"" | b"\r");
        if length > 0 && (expects_colour || is_reset || is_last) {
            line = &line[length..];
        } else {
            plain.push(*first);
            line = &line[1..];
        }
        expects_colour = is_reset;
    }
    plain
}

/// Returns the length of the colour code at the start of `text`, or 0 if there is none.
fn colour_length(text: &[u8]) -> usize {
    let Some(rest) = text.strip_prefix(b"\x1B[") else { return 0 };
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b';').count();
    if rest.get(digits) == Some(&b'm') { digits + 3 } else { 0 }
}

impl PathMapping {
    /// Infers the mapping from the patch's headers. Trial and error would not work, since a new file applies in any
    /// folder.
    fn of(patch: &str, cwd: &Path, is_file: &dyn Fn(&Path) -> bool) -> Self {
        let lines: Vec<_> = patch.lines().collect();
        match lines.iter().position(|line| line.starts_with("diff --git ")) {
            Some(at) => Self { has_prefix: git_header_has_prefix(&lines[at..]), folder: PathBuf::new() },
            None => Self::of_plain_diff(&plain_headers(&lines), cwd, is_file),
        }
    }

    /// Infers the mapping of a diff without git's headers. As with `git apply`, its names may be relative to the
    /// current directory.
    fn of_plain_diff(headers: &[[&str; 2]], cwd: &Path, is_file: &dyn Fn(&Path) -> bool) -> Self {
        let looks_prefixed = headers.first().is_some_and(|names| match names.map(|name| name.split_once('/')) {
            _ if names.contains(&"/dev/null") => names.iter().any(|name| name.find('/') == Some(1)),
            [Some((old, _)), Some((new, _))] => !old.is_empty() && old != new || old == ".",
            _ => false,
        });
        let names = || headers.iter().flatten().filter(|name| **name != "/dev/null");
        for folder in [cwd, Path::new("")] {
            for has_prefix in [looks_prefixed, !looks_prefixed] {
                let place = Self { has_prefix, folder: folder.to_owned() };
                let mut changed = headers.iter().filter(|[old, _]| *old != "/dev/null").flatten();
                if changed.any(|name| place.path(name).is_some_and(|path| is_file(&path))) {
                    return place;
                }
            }
        }
        let from_top = Self { has_prefix: looks_prefixed, folder: PathBuf::new() };
        if names().any(|name| from_top.path(name).is_some_and(|path| path.starts_with(cwd))) {
            return from_top;
        }
        Self { folder: cwd.to_owned(), ..from_top }
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        let name = if self.has_prefix { name.split_once('/')?.1 } else { name };
        Some(self.folder.join(name)).filter(|path| path.is_relative())
    }
}

/// Whether the names in a git header have prefixes such as `a/`. `lines` must start with `diff --git OLD NEW`. Without
/// prefixes, the two names are equal or are those of a rename.
fn git_header_has_prefix(lines: &[&str]) -> bool {
    let names = lines.first().and_then(|line| line.strip_prefix("diff --git ")).unwrap_or_default();
    let header = lines.iter().skip(1).take_while(|line| !line.starts_with("diff --git ") && !line.starts_with("@@"));
    let source = header.filter_map(|line| line.strip_prefix("rename from ").or(line.strip_prefix("copy from "))).next();
    let old = source.or(names.get(..names.len() / 2)).unwrap_or_default();
    match names.strip_prefix(old).and_then(|rest| rest.strip_prefix(' ')) {
        Some(new) => source.is_none() && new != old,
        None => true,
    }
}

/// The old and new name of each file, without its date.
fn plain_headers<'a>(lines: &[&'a str]) -> Vec<[&'a str; 2]> {
    let name = |line: &'a str, mark: &str| Some(line.strip_prefix(mark)?.split('\t').next()?.trim_matches('"'));
    let header =
        |[old, new, hunk]: &[&'a str; 3]| hunk.starts_with("@@ ").then_some([name(old, "--- ")?, name(new, "+++ ")?]);
    lines.array_windows().filter_map(header).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_to_the_file_that_was_meant() {
        let is_file = |path: &Path| ["x.py", "src/x.py", "app/y.py"].iter().any(|file| path == *file);
        for (cwd, old, new, expected) in [
            ("", "a/src/x.py", "b/src/x.py", "src/x.py"),
            ("", "src/x.py.orig", "src/x.py", "src/x.py"),
            ("", "./x.py", "./x.py", "x.py"),
            ("", "/tmp/old.py", "src/x.py", "src/x.py"),
            ("", "project/src/x.py~", "project/src/x.py", "src/x.py"),
            ("", "/dev/null", "tests/new.py", "tests/new.py"),
            ("", "/dev/null", "src/x.py", "src/x.py"),
            ("", "/dev/null", "b/tests/new.py", "tests/new.py"),
            ("", "old/tests/new.py", "new/tests/new.py", "tests/new.py"),
            ("app", "a/y.py", "b/y.py", "app/y.py"),
            ("app", "a/src/x.py", "b/src/x.py", "src/x.py"),
            ("app", "/dev/null", "new.py", "app/new.py"),
            ("app", "/dev/null", "b/app/new.py", "app/new.py"),
        ] {
            let place =
                PathMapping::of(&format!("--- {old}\t2020-01-01\n+++ {new}\n@@ -1 +1 @@\n"), cwd.as_ref(), &is_file);
            assert_eq!(place.path(new), Some(expected.into()), "{old} {new}");
        }
    }

    #[test]
    fn a_git_header_says_whether_it_has_prefixes() {
        for (header, expected) in [
            ("diff --git a/x y b/x y", true),
            ("diff --git i/x w/x", true),
            ("diff --git a/x y a/x y", false),
            ("diff --git \"d/\\303\" \"d/\\303\"", false),
            ("diff --git a/src/x b/lib/x\nrename from src/x", true),
            ("diff --git src/x lib/x\nrename from src/x", false),
        ] {
            assert_eq!(git_header_has_prefix(&header.lines().collect::<Vec<_>>()), expected, "{header}");
        }
    }

    #[test]
    fn the_files_own_escapes_outlast_the_colours() {
        let line = b"\x1B[32m+\x1B[m\x1B[32m\x1B[1mbold\x1B[0m\x1B[m\x1B[41m \x1B[m";
        assert_eq!(without_colour(line), b"+\x1B[1mbold\x1B[0m ");
    }
}
