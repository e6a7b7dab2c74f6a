//! Writes commit subjects in the repository's own style.

use std::sync::LazyLock;

use regex::Regex;
use switchback_events::RepoPath;
use switchback_state::Base;

/// The style of most of the repository's recent commit subjects.
pub struct CommitConvention {
    lead: SubjectPrefixes,
    is_lower: bool,
    has_stop: bool,
}

/// The subject prefixes for a feature and for a fix. `@` stands for the name of the changed module.
type SubjectPrefixes = [&'static str; 2];

/// Patterns of known subject styles, with their prefixes. The first that matches more than half of the subjects is
/// used.
const SUBJECT_STYLES: &[(&str, SubjectPrefixes)] = &[
    (r"^(feat|fix|chore|docs|refactor|test|perf|build|ci|style)\(.*?\)!?: ", ["feat(@): ", "fix(@): "]),
    (r"^(feat|fix|chore|docs|refactor|test|perf|build|ci|style)(\(.*?\))?!?: ", ["feat: ", "fix: "]),
    (r"^(ENH|BUG|DOC|MAINT|TST|FIX|API|MNT):? ", ["ENH: ", "BUG: "]),
    (r"^:\w+: ", [":sparkles: ", ":bug: "]),
    (r"^\p{Extended_Pictographic}\S* ", ["✨ ", "🐛 "]),
    (r"^\[[\w/. -]+\] ", ["[@] "; 2]),
    (r"^[\w/.,-]+: ", ["@: "; 2]),
];

impl CommitConvention {
    pub fn of(base: &Base) -> Self {
        static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            SUBJECT_STYLES.iter().map(|(pattern, _)| Regex::new(pattern).expect("a valid pattern")).collect()
        });
        let subjects: Vec<_> = base.history().into_iter().take(50).map(|commit| commit.subject).collect();
        let mostly = |holds: &dyn Fn(&str) -> bool| {
            subjects.iter().filter(|subject| holds(subject)).count() * 2 > subjects.len()
        };
        let is_linted = base.files().any(|path| path.trim_start_matches('.').starts_with("commitlint"));
        let lead =
            PATTERNS.iter().position(|lead| mostly(&|subject| lead.is_match(subject))).or(is_linted.then_some(1));
        let rest = |subject: &str| lead.map_or(subject.into(), |at| PATTERNS[at].replace(subject, "").into_owned());
        let is_lower = is_linted || mostly(&|subject| rest(subject).starts_with(char::is_lowercase));
        Self {
            lead: lead.map_or([""; 2], |at| SUBJECT_STYLES[at].1),
            is_lower,
            has_stop: mostly(&|subject| subject.ends_with('.')),
        }
    }

    /// The subject of a commit that changes `path`.
    pub fn subject(&self, title: &str, path: &RepoPath, is_fix: bool) -> String {
        let stem = path.rsplit_once('.').map_or(path.as_str(), |(stem, _)| stem);
        let part = stem.rsplit('/').find(|part| !["__init__", "mod", "lib", "index", "main", "src"].contains(part));
        let mut letters = title.trim_end_matches('.').chars();
        let first = letters.next().unwrap_or_default();
        // An acronym or a name from the code keeps its case.
        let is_word = letters.as_str().split(' ').next().is_some_and(|part| part.chars().all(char::is_lowercase));
        let first = match self.is_lower {
            _ if !is_word => first.to_string(),
            true => first.to_lowercase().to_string(),
            false => first.to_uppercase().to_string(),
        };
        let lead = self.lead[usize::from(is_fix)].replace('@', part.unwrap_or("core"));
        format!("{lead}{first}{}{}", letters.as_str(), if self.has_stop { "." } else { "" })
    }
}
