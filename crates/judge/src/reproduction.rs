//! Chooses the path for a test that is written from a description, and checks that the test fails as described.

use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Failure, FailureKind, RepoPath, RepoPathBuf, TestId};
use switchback_languages::{LANGUAGES, Language, NewTest, Source, Tag};
use switchback_runners::Report;
use switchback_text as text;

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
        self.flaw(green, false, |failure| shows(failure, &self.failing_statement(failure), issue))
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
        let is_new =
            |id: &TestId| self.is_rewritten(green, id).unwrap_or(!green.report.tests.contains_key(id)) || is_build(id);
        if let Some((id, failure)) = self.report.failures().find(|(id, _)| green.keeps(id) && !is_new(id)) {
            return Some(format!("it breaks {id}: {}", failure.headline()));
        } else if !self.report.tests.keys().any(is_new) {
            return Some("the test command did not run it".into());
        }
        let red: Vec<_> =
            self.targets.iter().filter(|id| is_new(id)).filter_map(|id| self.report.failure(id)).collect();
        if let Some(id) = self.targets.iter().find(|id| !is_new(id) && !green.report.tests.contains_key(id)) {
            return Some(format!("its file has {id}, which already fails; put the test in another file"));
        }
        match red.iter().find(|failure| !is_apt(failure)) {
            Some(failure) => Some(format!("it fails on a mistake of its own: {}", failure.headline())),
            None if self.flaky.iter().any(is_new) => Some("it fails only now and then".into()),
            None => red.is_empty().then(|| "it passes without a fix".into()),
        }
    }

    /// Whether the definition of a test differs from `green`'s. `None` if that cannot be told, or its file is new.
    fn is_rewritten(&self, green: &Self, id: &TestId) -> Option<bool> {
        let result = self.report.tests.get(id).filter(|result| !result.group)?;
        let path = &result.place.as_ref()?.path;
        let [was, now] = [green.state.read(path)?, self.state.read(path)?];
        if was == now {
            return None;
        }
        let [was, now] = [was, now].map(|bytes| {
            let source = Source::parse(path, bytes)?;
            let namesakes = source.nodes.iter().filter(|node| node.name() == id.function_name());
            Some(namesakes.map(|node| source.bytes[node.range.clone()].to_vec()).collect::<Vec<_>>())
        });
        Some(was? != now.filter(|definitions| !definitions.is_empty())?)
    }

    /// The line of the test itself at which it has failed.
    fn failing_statement(&self, failure: &Failure) -> String {
        let line = failure.frames.last().and_then(|frame| {
            let file = text::decode(&self.state.read(&frame.path)?);
            file.lines().nth(frame.line.checked_sub(1)?).map(String::from)
        });
        line.unwrap_or_default()
    }
}

/// Whether a test failed on an assertion, in the way that the issue reports, or on the issue's own example.
fn shows(failure: &Failure, statement: &str, issue: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"\b([A-Z]\w*(?:Error|Exception)|StopIteration)\b(?::\s*(.*))?",
            r"(?i)^\W*(assert|expect\(|Failed: DID NOT)|Assertion(Failed)?Error|ComparisonFailure|assertion.* failed",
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
    // A name that the test has not imported or defined is its own mistake, even in the issue's example.
    let is_slip = matches!(raised.type_name, Some("NameError" | "ReferenceError" | "SyntaxError")) && !is_from_code;
    let is_example =
        !is_slip && (has_example(statement, issue) || is_from_code && fails_in_named_call(statement, issue));
    // An assertion about an entry that the result lacks raises an error before it can compare anything.
    let lacks_entry = assertion.is_match(statement)
        && raised.type_name.is_some_and(|name| name.starts_with("Key") || name.contains("Index"));
    let is_apt = is_asserted || is_named && is_from_code || is_example || lacks_entry && !is_from_code;
    is_quoted || failure.kind != FailureKind::Unloadable && is_apt
}

/// Each call in a line of code: the function's name, and the call with its arguments. Spaces are left out.
fn calls_in(code: &str) -> Vec<(String, String)> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+)\(").expect("a valid pattern"));
    let call = |found: regex::Captures<'_>| {
        let rest = &code[found.get_match().start()..];
        let mut depth = 0;
        let end = rest.find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ')' && depth == 0
        });
        (found[1].to_owned(), compact(&rest[..end.map_or(rest.len(), |at| at + 1)]))
    };
    CALL.captures_iter(code).map(call).collect()
}

fn compact(code: &str) -> String {
    code.replace('"', "'").split_whitespace().collect()
}

/// Whether a statement makes a call that the issue makes too, with the same arguments.
fn has_example(statement: &str, issue: &str) -> bool {
    let issue = compact(issue);
    calls_in(statement).iter().any(|(_, call)| call.ends_with(')') && issue.contains(call))
}

/// Whether the issue reports an error, and a statement calls a function that it names. The test's input may be another
/// than the issue's, and so may the error's type and words.
fn fails_in_named_call(statement: &str, issue: &str) -> bool {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)error\b|exception|traceback|\b(rais|throw|crash|panic|fail)").expect("a valid pattern")
    });
    let names = text::identifiers(issue.as_bytes());
    REPORT.is_match(issue) && calls_in(statement).iter().any(|(name, _)| names.contains(name))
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
