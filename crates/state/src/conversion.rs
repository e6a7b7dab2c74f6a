//! The conversions that git applies between a blob and a checked-out file, according to the file's attributes and the
//! repository's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::git::Git;

/// A shell prefix that makes a filter run in the live tree. Git would run it in our throw-away work tree, which lacks
/// the filter's script and keys, and may hold a script from the patch that is being judged.
const IN_THE_LIVE_TREE: &str = "unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY; \
                                cd \"$SWITCHBACK_LIVE_TREE\" || exit; ";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Conversion {
    pub(crate) line_ends: Option<LineEnds>,
    /// Whether line endings are converted only if the file looks like text.
    detects_text: bool,
    pub(crate) filter: Option<String>,
    ident: bool,
    encoding: Option<String>,
}

/// The line endings of a checked-out file. A blob has LF.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LineEnds {
    Lf,
    Crlf,
}

impl Conversion {
    pub(crate) fn is_lfs(&self) -> bool {
        self.filter.as_deref() == Some("lfs")
    }

    /// Whether the conversion can change more than line endings.
    pub(crate) fn rewrites(&self) -> bool {
        self.filter.is_some() || self.ident || self.encoding.is_some()
    }
}

/// Whether `content` is an LFS pointer, which LFS stores in place of a file.
pub(crate) fn is_lfs_pointer(content: &[u8]) -> bool {
    content.len() < 1024 && content.starts_with(b"version https://git-lfs.github.com/spec/")
}

/// The git settings that affect conversion, by key.
pub(crate) struct GitConfig(BTreeMap<String, String>);

impl GitConfig {
    pub(crate) fn read(git: &Git) -> Self {
        Self(git.config(&[], r"^(filter\..*\.(clean|smudge|process)|core\.(autocrlf|eol))$").into_iter().collect())
    }

    /// Returns the conversion for a file with these attributes, or `None` if it is stored unchanged.
    pub(crate) fn conversion(&self, attributes: &BTreeMap<String, String>) -> Option<Conversion> {
        let attribute = |name: &str| attributes.get(name).map(String::as_str);
        let named = |name: &str| attribute(name).filter(|value| !matches!(*value, "set" | "unset")).map(String::from);
        let setting = |key: &str| self.0.get(key).map(|value| value.to_ascii_lowercase());
        // `crlf` is the old name of `text`.
        let text = attribute("text").or(attribute("crlf"));
        let line_ends = match (text, attribute("eol"), setting("core.autocrlf").as_deref()) {
            (Some("unset"), ..) => None,
            (_, Some("crlf"), _) => Some(LineEnds::Crlf),
            (_, Some("lf"), _) | (Some("input"), ..) | (.., Some("input")) => Some(LineEnds::Lf),
            (.., Some("true" | "yes" | "on" | "1")) => Some(LineEnds::Crlf),
            (Some(_), ..) if setting("core.eol").as_deref() == Some("crlf") => Some(LineEnds::Crlf),
            (Some(_), ..) => Some(LineEnds::Lf),
            (None, ..) => None,
        };
        let conversion = Conversion {
            line_ends,
            detects_text: text == Some("auto"),
            filter: named("filter"),
            ident: attribute("ident") == Some("set"),
            encoding: named("working-tree-encoding"),
        };
        (line_ends.is_some() || conversion.rewrites()).then_some(conversion)
    }

    /// Configures `git` to run each filter in `live`, whatever its own work tree is.
    pub(crate) fn filtering_in(&self, live: &Path, mut git: Git) -> Git {
        for (key, command) in self.filter_commands() {
            git = git.set(format!("{key}={IN_THE_LIVE_TREE}{command}"));
        }
        git.env("SWITCHBACK_LIVE_TREE", live)
    }

    /// Configures `git` to fail when a filter fails. By default it continues with the unfiltered content.
    pub(crate) fn requiring_filters(&self, mut git: Git) -> Git {
        let filters: BTreeSet<_> =
            self.filter_commands().filter_map(|(key, _)| Some(key.rsplit_once('.')?.0)).collect();
        for filter in filters {
            git = git.set(format!("{filter}.required=true"));
            // A required filter has to have both directions.
            for key in [format!("{filter}.clean"), format!("{filter}.smudge")] {
                if self.0.get(&key).is_none_or(String::is_empty) {
                    git = git.set(format!("{key}=cat"));
                }
            }
        }
        git
    }

    fn filter_commands(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(key, command)| key.starts_with("filter.") && !command.is_empty())
    }
}
