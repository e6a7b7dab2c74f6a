//! Chooses the path for a test that is written from a description, and checks that the test fails as described.

use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Failure, FailureKind, RepoPath, RepoPathBuf, TestId};
use switchback_languages::{LANGUAGES, Language, NewTest, Tag};
use switchback_runners::Report;

use crate::Baseline;

/// A path at which the runner of `report` would find a new test of the file `source`. `name` is words joined by `_`,
/// and `folder` is the project's.
pub fn place_for_test(report: &Report, folder: &RepoPath, source: &RepoPath, name: &str) -> RepoPathBuf {
    let extension = source.extension();
    let places =
        report.tests.values().filter(|result| !result.group && !result.doc).filter_map(|result| result.place.as_ref());
    let beside = places.map(|place| place.path.as_path()).find(|path| path.ends_with(extension)).map(RepoPath::folder);
    let test = NewTest { name, source, project: folder, beside };
    match Language::of(source) {
        Some(language) => (language.testing.new_file)(&test),
        None => test.among_tests(&format!("{name}.test.{extension}")),
    }
}

impl Baseline {
    /// Why the tests that this baseline adds to `green` fail to reproduce `issue`. `None` if they do reproduce it.
    pub fn flaw_as_reproduction(&self, green: &Self, issue: &str) -> Option<String> {
        self.flaw(green, false, |failure| shows(failure, issue))
    }

    /// Why the tests that this baseline adds to `green` fail to specify code that is yet to be written in `files`.
    /// `None` if they do specify it. `test` is their source.
    pub fn flaw_as_specification(&self, green: &Self, test: &str, files: &[RepoPathBuf]) -> Option<String> {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            let assertion = Language::any_pattern(|language| language.words(Tag::Assertion));
            [
                format!(r"(?i:assert|expect\(|\.should|should_panic)|raises\(|\.{assertion}\("),
                Language::any_pattern(|language| language.messages.unknown_module),
                r"^\W*(NameError|ReferenceError|SyntaxError: [^T])|fixture '.*' not found".into(),
            ]
            .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
        });
        let [assertion, missing, slip] = &*PATTERNS;
        let is_planned = |module: &str| {
            let last =
                module.rsplit(['/', '.']).find(|part| Language::of(RepoPath::new(&format!(".{part}"))).is_none());
            files.is_empty() || files.iter().any(|path| path.split(['/', '.']).any(|part| Some(part) == last))
        };
        let is_apt = |failure: &Failure| {
            (!slip.is_match(&failure.headline()) || test.contains("import *"))
                && missing.captures(&failure.message).is_none_or(|found| first_group(&found).is_some_and(is_planned))
        };
        (!assertion.is_match(test)).then(|| "it asserts nothing".into()).or_else(|| self.flaw(green, true, is_apt))
    }

    fn flaw(&self, green: &Self, may_not_build: bool, is_apt: impl Fn(&Failure) -> bool) -> Option<String> {
        // A compile error stands for all the tests at once.
        let is_build = |id: &TestId| may_not_build && self.report.tests[id].group && !self.report.passed(id);
        let is_new = |id: &TestId| !green.report.tests.contains_key(id) || is_build(id);
        if let Some((id, failure)) = self.report.failures().find(|(id, _)| green.keeps(id) && !is_build(id)) {
            return Some(format!("it breaks {id}: {}", failure.headline()));
        } else if !self.report.tests.keys().any(is_new) {
            return Some("the test command did not run it".into());
        }
        let red: Vec<_> =
            self.targets.iter().filter(|id| is_new(id)).filter_map(|id| self.report.failure(id)).collect();
        match red.iter().find(|failure| !is_apt(failure)) {
            Some(failure) => Some(format!("it fails on a mistake of its own: {}", failure.headline())),
            None if self.flaky.iter().any(is_new) => Some("it fails only now and then".into()),
            None => red.is_empty().then(|| "it passes without a fix".into()),
        }
    }
}

/// Whether a test failed on an assertion, or in the way that the issue reports.
fn shows(failure: &Failure, issue: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"\b([A-Z]\w*(?:Error|Exception)|StopIteration)\b(?::\s*(.*))?",
            r"(?i)^\W*(assert|expect\(|Failed: DID NOT)|Assertion(Failed)?Problem|ComparisonFailure|assertion.* failed",
            r"(?i)\b(hang(s|ing)?|forever|for ever|infinite|endless|freez|never (ends|returns|finishes|terminates))",
            r"(?i)\b(crash|panic|segfault|abort|overflow)",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [error, assertion, hang, crash] = &*PATTERNS;
    let headline = failure.headline();
    let Some(raised) = raised_in(&headline, error).or_else(|| raised_in(&failure.message, error)) else {
        // Some tests, and plain scripts, say in their own words what they found wrong.
        return match failure.kind {
            FailureKind::Failed => !failure.message.contains("fixture '"),
            FailureKind::Hung { .. } => hang.is_match(issue),
            FailureKind::Crashed => crash.is_match(issue),
            FailureKind::Unloadable => false,
        };
    };
    let said = raised.message.trim();
    let is_quoted = said.len() > 8 && issue.contains(said);
    let is_named = raised.type_name.map_or(crash.is_match(issue), |name| issue.contains(name));
    // An error of the type that the issue names may still be a mistake in the test, unless the tested code raised it.
    let is_from_code =
        failure.frames.first().zip(failure.frames.last()).is_some_and(|(inner, outer)| inner.path != outer.path);
    let is_asserted =
        assertion.is_match(&headline) || assertion.is_match(said) || raised.may_be_assertion && !is_from_code;
    is_quoted || failure.kind != FailureKind::Unloadable && (is_asserted || is_named && is_from_code)
}

/// An error or a panic that appears in a test's output.
struct Raised<'a> {
    at: usize,
    /// The error's type. `None` for a panic.
    type_name: Option<&'a str>,
    message: &'a str,
    may_be_assertion: bool,
}

/// The first error or panic in `text`. The pattern `error` captures a type and a message.
fn raised_in<'a>(text: &'a str, error: &Regex) -> Option<Raised<'a>> {
    static PANICS: LazyLock<Vec<(Regex, bool)>> = LazyLock::new(|| {
        let messages = LANGUAGES.iter().map(|language| &language.messages);
        let patterns =
            messages.flat_map(|messages| messages.panic.iter().map(|pattern| (pattern, messages.assertions_panic)));
        patterns.map(|(pattern, asserts)| (Regex::new(pattern).expect("a valid pattern"), asserts)).collect()
    });
    let typed = error.captures(text).map(|found| Raised {
        at: found.get_match().start(),
        type_name: first_group(&found),
        message: found.get(2).map_or("", |message| message.as_str()),
        may_be_assertion: false,
    });
    let panics = PANICS.iter().filter_map(|(pattern, asserts)| {
        let found = pattern.captures(text)?;
        Some(Raised {
            at: found.get_match().start(),
            type_name: None,
            message: first_group(&found)?,
            may_be_assertion: *asserts,
        })
    });
    typed.into_iter().chain(panics).min_by_key(|raised| raised.at)
}

fn first_group<'a>(found: &regex::Captures<'a>) -> Option<&'a str> {
    found.iter().skip(1).flatten().next().map(|group| group.as_str())
}
