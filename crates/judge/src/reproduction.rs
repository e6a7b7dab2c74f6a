//! Where a test that is written from a description goes, and whether it shows the bug that is described.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Failure, FailureKind, TestId};
use switchback_runners::Report;
use switchback_syntax::Source;

use crate::Baseline;

/// A path at which the runner of `report` would find a new test of `source`. `name` is words joined by `_`.
pub fn place_for_test(report: &Report, source: &Source, name: &str) -> String {
    let extension = source.path.rsplit('.').next().unwrap_or_default();
    let places = report.tests.values().filter(|it| !it.group && !it.doc).filter_map(|it| it.place.as_ref());
    let beside = places.map(|it| it.path.as_str()).find(|it| it.ends_with(extension)).unwrap_or(&source.path);
    let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
    let path = match source.language.family {
        "python" => Path::new(beside).with_file_name(format!("test_{name}.py")),
        "go" => Path::new(&source.path).with_file_name(format!("{name}_test.go")),
        "java" => Path::new(beside).with_file_name(name.split('_').map(capital).collect::<String>() + "Test.java"),
        "rust" => Path::new(source.path.rsplit_once("src/").map_or("", |it| it.0)).join(format!("tests/{name}.rs")),
        _ => Path::new(beside).with_file_name(format!("{}.test.{extension}", name.replace('_', "-"))),
    };
    path.to_string_lossy().into_owned()
}

impl Baseline {
    /// Why the tests that this baseline has beyond `green` do not reproduce `issue`, if they do not.
    pub fn flaw_as_reproduction(&self, green: &Self, issue: &str) -> Option<String> {
        let is_new = |id: &TestId| !green.report.tests.contains_key(id);
        if let Some((id, failure)) = self.report.failures().find(|(id, _)| green.keeps(id)) {
            return Some(format!("it breaks {id}: {}", failure.headline()));
        } else if !self.report.tests.keys().any(is_new) {
            return Some("the test command did not run it".into());
        }
        let red: Vec<_> =
            self.targets.iter().filter(|id| is_new(id)).filter_map(|id| self.report.failure(id)).collect();
        match red.iter().find(|failure| !shows(failure, issue)) {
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
    let ([error, assertion, hang, crash], headline) = (&*PATTERNS, failure.headline());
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
