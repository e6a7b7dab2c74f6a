//! `[architecture]`: which code may use which, and how large and tangled it may get.

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;
use switchback_events::RepoPath;
use switchback_languages::Language;
use switchback_state::State;

use crate::SourceLayout;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Architecture {
    /// The layers, from the highest to the lowest. Code may import from its own layer, and from those below.
    pub layers: Vec<Patterns>,
    pub(crate) forbid: Vec<ForbidRule>,
    pub(crate) private: Vec<PrivateRule>,
    /// Paths that are neither measured nor searched for imports.
    pub(crate) exclude: Patterns,
    pub(crate) max_complexity: Option<u32>,
    pub(crate) max_function_lines: Option<u32>,
    pub(crate) max_file_lines: Option<u32>,
    pub(crate) max_duplicate_lines: Option<u32>,
    pub(crate) max_erosion: Option<Share>,
    pub(crate) max_cloned: Option<Share>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ForbidRule {
    pub(crate) from: Patterns,
    #[serde(default)]
    pub(crate) to: Patterns,
    /// Packages from outside the repository that `from` may not import.
    #[serde(default)]
    pub(crate) packages: Vec<String>,
    #[serde(default)]
    pub(crate) indirect: bool,
    pub(crate) reason: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PrivateRule {
    pub(crate) paths: Patterns,
    /// The code that may import `paths`, besides those paths themselves.
    #[serde(default)]
    pub(crate) to: Patterns,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub(crate) struct Share(pub(crate) f64);

/// Glob patterns, relative to the project's directory. A pattern that names a directory covers everything in it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenPatterns")]
#[schemars(with = "WrittenPatterns")]
pub struct Patterns {
    written: Vec<String>,
    /// Two globs for each pattern: one for the path itself, and one for everything below it.
    globs: GlobSet,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path pattern in quotes, or a list of them")]
enum WrittenPatterns {
    One(String),
    Many(Vec<String>),
}

impl Architecture {
    /// The index of a path's layer. If several patterns match, the longest wins.
    pub(crate) fn layer_of(&self, path: &RepoPath) -> Option<usize> {
        let matches =
            self.layers.iter().enumerate().filter_map(|(at, layer)| Some((layer.longest_match(path)?.len(), at)));
        matches.rev().max_by_key(|(length, _)| *length).map(|(_, layer)| layer)
    }

    /// The patterns that match no source file in any of `states`, each described with its settings key.
    pub(crate) fn unmatched(&self, layout: &dyn SourceLayout, states: &[&State]) -> Vec<String> {
        let layers = self.layers.iter().map(|layer| ("layers", layer));
        let forbid = self.forbid.iter().flat_map(|rule| [("forbid.from", &rule.from), ("forbid.to", &rule.to)]);
        let private = self.private.iter().flat_map(|rule| [("private.paths", &rule.paths), ("private.to", &rule.to)]);
        let sources = || {
            let all = states.iter().flat_map(|state| state.files().map(|path| layout.local(path)));
            all.filter(|path| Language::of(path).is_some())
        };
        let mut unmatched = Vec::new();
        for (key, patterns) in layers.chain(forbid).chain(private) {
            let is_idle =
                |at: &usize| !sources().any(|path| patterns.globs.matches(path).iter().any(|glob| glob / 2 == *at));
            let idle = (0..patterns.written.len()).filter(is_idle);
            unmatched.extend(idle.map(|at| format!("`{}` under `architecture.{key}`", patterns.written[at])));
        }
        unmatched
    }
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn matches(&self, path: &RepoPath) -> bool {
        self.globs.is_match(path)
    }

    fn longest_match(&self, path: &RepoPath) -> Option<&str> {
        self.globs.matches(path).into_iter().map(|at| &*self.written[at / 2]).max_by_key(|pattern| pattern.len())
    }
}

impl std::fmt::Display for Patterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&switchback_text::list_truncated(&self.written))
    }
}

impl TryFrom<WrittenPatterns> for Patterns {
    type Error = globset::Error;

    fn try_from(written: WrittenPatterns) -> Result<Self, Self::Error> {
        let written = match written {
            WrittenPatterns::One(pattern) => vec![pattern],
            WrittenPatterns::Many(patterns) => patterns,
        };
        let plain = written.iter().map(|pattern| pattern.trim().trim_start_matches("./").trim_matches('/'));
        let both = plain.flat_map(|pattern| [pattern.to_owned(), format!("{pattern}/**")]);
        let globs = both.map(|pattern| GlobBuilder::new(&pattern).literal_separator(true).build());
        Ok(Self { globs: GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)?, written })
    }
}

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        if (0.0..=1.0).contains(&share) { Ok(Self(share)) } else { Err("expected a share from 0 to 1, such as 0.35") }
    }
}
