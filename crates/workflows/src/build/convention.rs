//! Commit messages as the repository writes its own.

use std::sync::LazyLock;

use regex::Regex;
use switchback_events::Solution;
use switchback_state::Base;

use super::Step;

/// What most of the latest subjects do.
pub(super) struct Convention {
    lead: Lead,
    is_lower: bool,
    has_stop: bool,
}

/// `@` stands for the part of the code.
type Lead = &'static str;

/// The first that more than half of the subjects match is the repository's.
const LEADS: &[(&str, Lead)] = &[
    (r"^(feat|fix|chore|docs|refactor|test|perf|build|ci|style)\(.*?\)!?: ", "feat(@): "),
    (r"^(feat|fix|chore|docs|refactor|test|perf|build|ci|style)(\(.*?\))?!?: ", "feat: "),
    (r"^(ENH|BUG|DOC|MAINT|TST|FIX|API|MNT):? ", "ENH: "),
    (r"^:\w+: ", ":sparkles: "),
    (r"^\p{Extended_Pictographic}\S* ", "✨ "),
    (r"^\[[\w/. -]+\] ", "[@] "),
    (r"^[\w/.,-]+: ", "@: "),
];

impl Convention {
    pub(super) fn of(base: &Base) -> Self {
        static PATTERNS: LazyLock<Vec<Regex>> =
            LazyLock::new(|| LEADS.iter().map(|it| Regex::new(it.0).expect("a valid pattern")).collect());
        let subjects: Vec<_> = base.history().into_iter().take(50).map(|it| it.subject).collect();
        let mostly = |holds: &dyn Fn(&str) -> bool| subjects.iter().filter(|it| holds(it)).count() * 2 > subjects.len();
        let is_linted = base.files().any(|it| it.trim_start_matches('.').starts_with("commitlint"));
        let lead = PATTERNS.iter().position(|lead| mostly(&|it| lead.is_match(it))).or(is_linted.then_some(1));
        let rest = |subject: &str| lead.map_or(subject.into(), |at| PATTERNS[at].replace(subject, "").into_owned());
        let is_lower = is_linted || mostly(&|it| rest(it).starts_with(char::is_lowercase));
        Self { lead: lead.map_or("", |at| LEADS[at].1), is_lower, has_stop: mostly(&|it| it.ends_with('.')) }
    }

    pub(super) fn message(&self, step: &Step, solution: &Solution) -> String {
        let written = solution.files.iter().map(|it| &it.path).filter(|it| !solution.tests.contains(it));
        let path = step.files.iter().chain(written).next().map_or("", |it| it.rsplit_once('.').map_or(it, |it| it.0));
        let part = path
            .rsplit('/')
            .find(|it| !["__init__", "mod", "lib", "index", "main", "src"].contains(it))
            .unwrap_or("core");
        let mut letters = step.title.trim_end_matches('.').chars();
        let first = letters.next().unwrap_or_default();
        // An acronym or a name from the code keeps its case.
        let is_word = letters.as_str().split(' ').next().is_some_and(|it| it.chars().all(char::is_lowercase));
        let first = match self.is_lower {
            _ if !is_word => first.to_string(),
            true => first.to_lowercase().to_string(),
            false => first.to_uppercase().to_string(),
        };
        let list = |items: &[String]| String::from_iter(items.iter().map(|it| format!("- {it}\n")));
        let subject = format!(
            "{}{first}{}{}",
            self.lead.replace('@', part),
            letters.as_str(),
            if self.has_stop { "." } else { "" }
        );
        let parts = [
            subject,
            step.goal.clone(),
            list(&step.criteria),
            format!("Checked by switchback:\n{}", list(&solution.checked)),
        ];
        parts.iter().map(|it| it.trim()).filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}
