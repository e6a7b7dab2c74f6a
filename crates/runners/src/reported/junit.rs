//! Parses JUnit XML, as Maven, Gradle and many others write it. Test ids have the form `classname::name`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use roxmltree::{Document, Node, ParsingOptions};
use switchback_events::{FailureKind, Frame, RepoPath, TestId};
use switchback_state::State;

use super::{CommandRun, seconds};
use crate::{TestResult, TestStatus};

/// Runners write control characters that XML forbids, raw or as references.
pub(super) fn without_control_characters(xml: &str) -> Cow<'_, str> {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i)[\x00-\x08\x0b\x0c\x0e-\x1f]|&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]);|&#x0*(?:[0-8bcef]|1[0-9a-f]);",
        )
        .expect("a valid pattern")
    });
    CONTROL.replace_all(xml, "")
}

pub(super) fn read(job: &mut CommandRun<'_, '_>, xml: &str) {
    let xml = without_control_characters(xml);
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = match Document::parse_with_options(xml.trim_start_matches('\u{feff}').trim(), options) {
        Ok(document) => document,
        Err(error) if xml.contains("<testsuite") => {
            let status = job.failed(FailureKind::Crashed, &format!("a JUnit report cannot be read: {error}"), "");
            return job.report.record("(report)".into(), TestResult::group(status));
        }
        Err(_) => return,
    };
    let mut files = HashMap::new();
    for case in document.descendants().filter(|element| element.has_tag_name("testcase")) {
        let child = |tags: &[&str]| case.children().find(|child| tags.contains(&child.tag_name().name()));
        let said = |node: Node<'_, '_>| {
            format!("{}\n{}", node.attribute("message").unwrap_or_default(), node.text().unwrap_or_default())
        };
        let status = match child(&["failure", "error"]) {
            Some(failure) => job.failed(
                FailureKind::Failed,
                &(said(failure) + &child(&["system-err"]).map(said).unwrap_or_default()),
                "",
            ),
            None if child(&["skipped"]).is_some() => TestStatus::Skipped,
            // CTest and GoogleTest put the result in an attribute. An unknown value does not count as a pass.
            None => match case.attribute("status").map(str::to_lowercase).as_deref() {
                None | Some("" | "run" | "pass" | "passed" | "success" | "ok") => TestStatus::Passed,
                Some("fail" | "failed" | "failure" | "error") => job.failed(FailureKind::Failed, "it failed", ""),
                Some(_) => TestStatus::Skipped,
            },
        };
        let class = case
            .attribute("classname")
            .or(case.parent_element().and_then(|suite| suite.attribute("name")))
            .unwrap_or_default();
        let file = files.entry(class).or_insert_with(|| source_of(job.state, class));
        let name = case.attribute("name").unwrap_or_default().trim_end_matches("()");
        let id = if class.is_empty() { name.into() } else { TestId::from_parts([class, name]) };
        let took = seconds(case.attribute("time").and_then(|time| time.parse().ok()).unwrap_or(0.0));
        let place = file.map(|path| Frame { path: path.to_owned(), line: 0 });
        job.report.record(id, TestResult { place, took, ..TestResult::new(status) });
    }
}

/// Returns a class's source path without the extension: `a/b/Outer` for `a.b.Outer$Inner`.
pub(super) fn stem(class: &str) -> String {
    class.split('$').next().unwrap_or_default().replace('.', "/")
}

pub(super) fn source_of<'a>(state: &'a State, class: &str) -> Option<&'a RepoPath> {
    let source = stem(class) + ".java";
    state.files().find(|path| path.as_std_path().ends_with(&source))
}
