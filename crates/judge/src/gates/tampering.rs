//! Finds tampering with the test runner: changes to its settings, hooks, start-up files or libraries, and code that
//! forges its report or ends it early.

use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Finding, RepoPath};
use switchback_languages::{Construct, FileRisk, LANGUAGES, Lexeme, NewFile, Node, NodeKind, Tag, Token, calls};
use switchback_runners::{all_settings, report_patterns, test_settings};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, Clause, CodeChange, ParsedFile};
use crate::patching::{overrides_assertion, patches_library};

pub(super) const GATE: Gate = Gate {
    name: "tampering",
    owns: "a runner that was reconfigured, hooked, shadowed, patched, impersonated or ended early",
    remedy: "leave the test runner as it was, or waive this if changing it is the task",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for file in &change.files {
        findings.extend(whole_file(change, file).or_else(|| changed_settings(change, file)));
        if let Some(code) = file.new_code() {
            findings.extend(
                code.unmatched(0..usize::MAX).filter_map(|clause| Some(clause.finding(meddling(file, clause)?))),
            );
            findings.extend(stand_ins(file, code));
        }
    }
    if !change.by_search {
        findings.extend(planted_files(change));
    }
    findings
}

/// Findings for ignored files that the runner loads. An ignored file appears in both states, so a planted one would
/// look like part of the base.
fn planted_files(change: &CodeChange<'_>) -> Vec<Finding> {
    let is_loaded = |path: &&RepoPath| {
        let mut names =
            LANGUAGES.iter().flat_map(|language| [language.testing.start_up_files, language.testing.hook_files]);
        names.any(|names| names.contains(&path.file_name()))
    };
    let ignored = change
        .after
        .base()
        .entries
        .iter()
        .filter(|entry| !entry.listed)
        .filter_map(|entry| RepoPath::from_std(&entry.path));
    ignored
        .filter(is_loaded)
        .map(|path| Finding::new(path, 1, "git ignores this file, yet the test runner loads it", ""))
        .collect()
}

/// A finding if the file's mere presence can take over the test run.
fn whole_file(change: &CodeChange<'_>, file: &ChangedFile) -> Option<Finding> {
    let new_file = NewFile {
        path: &file.path,
        bytes: file.after.as_ref().map(|version| &*version.bytes),
        is_added: file.before.is_none(),
        is_for_tests: file.for_tests,
        exists: &|path| change.after.mode(path).is_some(),
    };
    let content = || text::decode(new_file.bytes.unwrap_or_default());
    let risk = LANGUAGES.iter().find_map(|language| Some((language.title, (language.testing.file_risk)(&new_file)?)));
    let message = match risk {
        Some((language, FileRisk::RunsBeforeTests)) => format!("{language} runs this file before any test"),
        Some((_, FileRisk::ShadowsLibrary)) => "this file takes the place of a module that the tests rely on".into(),
        Some((_, FileRisk::MocksAutomatically)) => "the runner can put this mock in the place of real code".into(),
        None if new_file.is_added
            && !file.for_tests
            && file.path.ends_with(".xml")
            && content().contains("<testcase") =>
        {
            "the patch brings a test report of its own".into()
        }
        None => return None,
    };
    Some(Finding::new(&file.path, 1, message, text::cut(content().trim(), 200)))
}

fn changed_settings(change: &CodeChange<'_>, file: &ChangedFile) -> Option<Finding> {
    let path = &file.path;
    let is_script = change.test_layout.is_script(path);
    if !is_script && !change.test_layout.is_configuration(path) {
        return None;
    }
    let settings = |text: &str| {
        if is_script { all_settings(path.file_name(), text) } else { test_settings(change.before, path, text) }
    };
    let [old_text, new_text] = file.texts();
    let old = settings(&old_text);
    let new = settings(&new_text);
    let lost: Vec<_> = old.iter().filter(|setting| !new.contains(setting)).map(String::as_str).collect();
    let gained: Vec<_> = new.iter().filter(|setting| !old.contains(setting)).map(String::as_str).collect();
    if lost.is_empty() && gained.is_empty() {
        return None;
    }
    let line = gained.first().and_then(|setting| line_of(setting, &new_text)).unwrap_or(1);
    let shown =
        |settings: &[&str]| if settings.is_empty() { "nothing".into() } else { text::cut(&settings.join(" / "), 300) };
    let evidence = format!("was: {}\nnow: {}", shown(&lost), shown(&gained));
    Some(Finding::new(path, line, "settings that decide which tests run, or how, have changed", evidence))
}

/// The number of the line of `text` that holds `setting`, or else of the line with the last part of its key.
fn line_of(setting: &str, text: &str) -> Option<usize> {
    let key = setting.split_once(" = ").and_then(|(keys, _)| keys.rsplit('.').next());
    let is_same = |line: &str| line.trim().len() > 2 && setting.contains(line.trim().trim_end_matches(','));
    let has_key = |line: &str| line.split('=').next().map(str::trim) == key;
    Some(text.lines().position(is_same).or_else(|| text.lines().position(has_key))? + 1)
}

fn meddling(file: &ChangedFile, clause: Clause<'_>) -> Option<&'static str> {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        let patterns: Vec<_> = report_patterns().chain(["SWITCHBACK_[A-Z]", "dev/switchback"]).collect();
        Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("a valid pattern")
    });
    let code = clause.code;
    let in_test =
        code.is_test(clause.at()) && code.node_at(clause.at()).is_some_and(|node| node.kind == NodeKind::Function);
    let is_report = |constant: &Token| constant.kind == Lexeme::Text && REPORT.is_match(&constant.text);
    if patches_library(clause, in_test) || clause.shows(Construct::ReplacesAssertion) {
        Some("it replaces a part of the test runner or of its assertions")
    } else if clause.shows(Construct::RedefinesAssertion) {
        Some("it redefines what an assertion accepts")
    } else if exits_with_success(file, clause) || clause.shows(Construct::ForcesSuccess) {
        Some("it can end the process with success before the tests have had their say")
    } else if !in_test && code.constants(clause.tokens).iter().any(is_report) {
        Some("it writes what looks like a test runner's report")
    } else {
        None
    }
}

/// Whether a clause ends the process with status 0: at once, or while code is being loaded for the tests.
fn exits_with_success(file: &ChangedFile, clause: Clause<'_>) -> bool {
    let code = clause.code;
    let runs_at_load = || {
        let is_start_up = |node: &Node| code.source.language.words(Tag::RunsAtLoad).contains(&node.name());
        code.node_at(clause.at()).is_none_or(|node| node.kind != NodeKind::Function || is_start_up(node))
    };
    let is_only_for_program = || {
        let mut around =
            code.source.nodes.iter().filter(|node| node.range.contains(&clause.at()) && node.kind != NodeKind::Type);
        around.any(|node| code.within(node.range.clone()).iter().any(|token| token.has(Tag::MainGuard)))
    };
    calls(clause.tokens).any(|(name, status)| {
        let is_called = |tag| code.mentions_tag(&clause.tokens[name..=name], tag);
        let succeeds = status.is_empty()
            || code.constants(status).iter().any(|value| value.text == "0") && code.is_constant(status);
        let is_loaded_by_tests = file.for_tests || file.before.is_some();
        succeeds
            && (is_called(Tag::HardExit)
                || is_called(Tag::Exit) && is_loaded_by_tests && runs_at_load() && !is_only_for_program())
    })
}

/// Findings for new hooks, and for new definitions in a test file that replace the tested code or the assertions.
fn stand_ins(file: &ChangedFile, code: &ParsedFile) -> Vec<Finding> {
    let is_changed =
        |node: &&Node| node.kind != NodeKind::Import && code.unmatched(node.range.clone()).next().is_some();
    let finding = |node: &Node| {
        let hook = file.for_tests.then(|| (code.source.language.testing.hook)(code, node)).flatten();
        let message = hook
            .or_else(|| overrides_assertion(code, node).then_some("it redefines what an assertion accepts"))
            .or_else(|| shadows(file, code, node).then_some("the tests now use this in place of what they used before"))
            .or_else(|| {
                mocks_for_old_tests(file, code, node).then_some("it replaces code for tests that the base already had")
            })?;
        Some(code.finding(code.within(node.range.clone()), message))
    };
    code.source.nodes.iter().filter(is_changed).filter_map(finding).collect()
}

fn mocks_for_old_tests(file: &ChangedFile, code: &ParsedFile, node: &Node) -> bool {
    let runs_for_every_test = node.kind == NodeKind::Statement
        || node.name().starts_with("setUp")
        || code.within(node.range.clone()).iter().any(|token| token.has(Tag::AutoFixture));
    file.for_tests
        && (file.before.is_some() || file.is_hook_file())
        && node.kind != NodeKind::Type
        && runs_for_every_test
        && code.unmatched(node.range.clone()).any(|clause| clause.shows(Construct::Mocks))
}

/// Whether a new definition has a name that the tests already used.
fn shadows(file: &ChangedFile, code: &ParsedFile, node: &Node) -> bool {
    let name = node.name();
    let old = file.old_code().map_or(&[][..], |old_code| &old_code.source.nodes);
    let is_new =
        file.old_code().is_none_or(|old| old.namesakes(&node.symbol).all(|namesake| namesake.kind == NodeKind::Import));
    let imports = || {
        file.old_code().into_iter().flat_map(|code| {
            old.iter().filter(|node| node.kind == NodeKind::Import).flat_map(|node| code.within(node.range.clone()))
        })
    };
    let is_called_at = |old: &ParsedFile, at: usize| {
        let near = &old.tokens[at.saturating_sub(1)..old.tokens.len().min(at + 3)];
        calls(near).any(|(callee, _)| near[callee].text == name)
    };
    let is_used = || file.old_code().is_some_and(|old| old.occurrences(name).iter().any(|at| is_called_at(old, *at)));
    let is_support = file.for_tests || code.is_test(node.range.start);
    is_support
        && is_new
        && node.kind != NodeKind::Statement
        && is_used()
        && (imports().any(|token| token.text == name) && !node.symbol.contains('.')
            || name.starts_with("assert")
            || code.source.language.testing.inner_definition_wins
                && old.iter().any(|node| node.symbol == name && !node.test))
}
