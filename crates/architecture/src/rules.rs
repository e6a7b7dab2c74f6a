//! A project's rules, together with what they need to know about its files.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use switchback_events::{Finding, RepoPath};
use switchback_perception::{Structure, StructureCache};
use switchback_state::State;
use switchback_text as text;

use crate::{Architecture, forbidden, layers, private};

#[derive(Clone, Copy)]
pub struct ArchitectureRules<'a> {
    /// `None` if the settings have no `[architecture]`.
    pub settings: Option<&'a Architecture>,
    pub layout: &'a dyn SourceLayout,
}

/// Where a project's source is.
pub trait SourceLayout: Sync {
    /// Whether a whole file is tests or test support. No rule applies to such a file.
    fn is_for_tests(&self, path: &RepoPath) -> bool;

    /// Makes a repository path relative to the project's directory, which is how patterns are written.
    fn local<'a>(&self, path: &'a RepoPath) -> &'a RepoPath;
}

/// What one rule has found.
pub struct RuleCheck {
    /// Whether the settings give the rule anything to check.
    pub is_set: bool,
    pub findings: Vec<Finding>,
    /// One sentence for each thing that the rule could not check.
    pub unchecked: Vec<String>,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("no source file matches {} in switchback.toml", text::list_truncated(.0))]
pub struct UnmatchedPatterns(Vec<String>);

impl<'a> ArchitectureRules<'a> {
    pub(crate) fn architecture(self) -> &'a Architecture {
        static NONE: LazyLock<Architecture> = LazyLock::new(Architecture::default);
        self.settings.unwrap_or(&NONE)
    }

    /// Whether a file is a test, or is excluded.
    pub fn is_unread(self, path: &RepoPath) -> bool {
        self.layout.is_for_tests(path) || self.architecture().exclude.matches(self.layout.local(path))
    }

    pub fn structure(self, cache: &StructureCache, state: &State) -> Arc<Structure> {
        cache.of(state, &|path| self.is_unread(path))
    }

    /// A file's path relative to the project's directory, for matching against patterns.
    pub fn local(self, structure: &Structure, file: u32) -> &RepoPath {
        self.layout.local(structure.path(file))
    }

    /// Fails if a pattern matches no source file in any of `states`, since its rule would then let everything pass.
    pub fn check_patterns(self, states: &[&State]) -> Result<(), UnmatchedPatterns> {
        let unmatched = self.architecture().unmatched(self.layout, states);
        if unmatched.is_empty() { Ok(()) } else { Err(UnmatchedPatterns(unmatched)) }
    }

    /// How many distinct pairs of a file and its import break a rule.
    pub fn count_breaches(self, structure: &Structure) -> usize {
        if self.settings.is_none() {
            return 0;
        }
        let finders = [layers::breaches, forbidden::breaches, private::breaches];
        let breaches: Vec<_> = finders.iter().flat_map(|find| find(self, structure)).collect();
        breaches.iter().map(|breach| breach.first_step(structure)).collect::<HashSet<_>>().len()
    }
}

impl RuleCheck {
    pub(crate) fn if_set(is_set: bool, findings: impl FnOnce() -> Vec<Finding>) -> Self {
        Self { is_set, findings: if is_set { findings() } else { Vec::new() }, unchecked: Vec::new() }
    }
}
