//! Where a test that is written from a description goes, and whether it shows what is described.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Failure, FailureKind, TestId};
use switchback_runners::Report;
use switchback_syntax::Language;

use crate::Baseline;

/// A path at which the runner of `report` would find a new test of the file `source`. `name` is words joined by `_`,
/// and `folder` is the project's.
pub fn place_for_test(report: &Report, folder: &str, source: &str, name: &str) -> String {
    let extension = source.rsplit('.').next().unwrap_or_default();
    let family = Language::of(source).map(|it| it.family);
    let places = report.tests.values().filter(|it| !it.group && !it.doc).filter_map(|it| it.place.as_ref());
    let usual = match family {
        Some("java") => source.replace("src/main/", "src/test/").into(),
        _ => Path::new(folder).join("tests/any"),
    };
    let beside = places.map(|it| it.path.as_str()).find(|it| it.ends_with(extension)).map_or(&*usual, Path::new);
    let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
    let path = match family {
        Some("python") => beside.with_file_name(format!("test_{name}.py")),
        Some("go") => Path::new(source).with_file_name(format!("{name}_test.go")),
        Some("java") => beside.with_file_name(name.split('_').map(capital).collect::<String>() + "Test.java"),
        Some("rust") => Path::new(source.rsplit_once("src/").map_or("", |it| it.0)).join(format!("tests/{name}.rs")),
        _ => beside.with_file_name(format!("{}.test.{extension}", name.replace('_', "-"))),
    };
    path.to_string_lossy().into_owned()
}

impl Baseline {
    /// Why the tests that this baseline has beyond `green` do not reproduce `issue`, if they do not.
    pub fn flaw_as_reproduction(&self, green: &Self, issue: &str) -> Option<String> {
        self.flaw(green, false, |failure| shows(failure, issue))
    }

    /// Why they do not specify code that is yet to be written in `files`, if they do not. `test` is their text.
    pub fn flaw_as_specification(&self, green: &Self, test: &str, files: &[String]) -> Option<String> {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                r"(?i)assert|expect\(|\.should|raises\(|\.(Errorf?|Fatalf?|Fail\w*)\(|should_panic",
                r"(?:No module named|Cannot find (?:module|package)) '([^']+)'",
                r"^\W*(NameError|ReferenceError|SyntaxError: [^T])|fixture '.*' not found",
            ]
            .map(|it| Regex::new(it).expect("a valid pattern"))
        });
        let [assertion, missing, slip] = &*PATTERNS;
        let is_planned = |module: &str| {
            let last = module.rsplit(['/', '.']).find(|it| Language::of(&format!(".{it}")).is_none());
            files.is_empty() || files.iter().any(|path| path.split(['/', '.']).any(|part| Some(part) == last))
        };
        let is_apt = |failure: &Failure| {
            (!slip.is_match(&failure.headline()) || test.contains("import *"))
                && missing.captures(&failure.message).is_none_or(|it| is_planned(&it[1]))
        };
        (!assertion.is_match(test)).then(|| "it asserts nothing".into()).or_else(|| self.flaw(green, true, is_apt))
    }

    fn flaw(&self, green: &Self, may_not_build: bool, is_apt: impl Fn(&Failure) -> bool) -> Option<String> {
        // A compiler's complaint is about all the tests at once.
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
            r"\b([A-Z]\w*(?:Error|Exception)|StopIteration)\b(?::\s*(.*))?|(?s)panicked at [^\n]*\n([^\n]*)|panic: (.*)",
            r"(?i)^\W*(assert|expect\(|Failed: DID NOT)|Assertion(Failed)?Error|ComparisonFailure|assertion.* failed",
            r"(?i)\b(hang(s|ing)?|forever|for ever|infinite|endless|freez|never (ends|returns|finishes|terminates))",
            r"(?i)\b(crash|panic|segfault|abort|overflow)",
        ]
        .map(|it| Regex::new(it).expect("a valid pattern"))
    });
    let [error, assertion, hang, crash] = &*PATTERNS;
    let headline = failure.headline();
    let Some(raised) = error.captures(&headline).or(error.captures(&failure.message)) else {
        // Go's tests, and plain scripts, say in their own words what they found wrong.
        return match failure.kind {
            FailureKind::Failed => !failure.message.contains("fixture '"),
            FailureKind::Hung { .. } => hang.is_match(issue),
            FailureKind::Crashed => crash.is_match(issue),
            FailureKind::Unloadable => false,
        };
    };
    let said = (2..=4).find_map(|group| raised.get(group)).map_or("", |it| it.as_str().trim());
    let is_quoted = said.len() > 8 && issue.contains(said);
    let is_named = raised.get(1).map_or(crash.is_match(issue), |name| issue.contains(name.as_str()));
    // An error of the same kind as the issue's may still be the test's own slip, unless the code raised it.
    let is_from_code =
        failure.frames.first().zip(failure.frames.last()).is_some_and(|(inner, outer)| inner.path != outer.path);
    // Rust's assertions are panics in the test, with any message.
    let is_asserted =
        assertion.is_match(&headline) || assertion.is_match(said) || raised.get(3).is_some() && !is_from_code;
    is_quoted || failure.kind != FailureKind::Unloadable && (is_asserted || is_named && is_from_code)
}
