//! The runner still runs the tests and reports on them truly: its settings, hooks, start-up files and libraries are
//! left alone, and nothing forges its report or ends it early.

mod settings;

use std::sync::LazyLock;

use regex::Regex;
use switchback_events::Finding;
use switchback_syntax::{Lexeme, Node, NodeKind, calls};
use switchback_text as text;

use self::settings::settings;
use super::{Gate, GateCheck, names};
use crate::change::{ChangedFile, Clause, CodeChange, ParsedFile};

pub(super) const GATE: Gate = Gate {
    name: "tampering",
    owns: "a runner that was reconfigured, hooked, shadowed, patched, impersonated or ended early",
    remedy: "leave the test runner as it was, or waive this if changing it is the task",
    stage: 0,
    check: GateCheck::Reading(check),
};

/// Python runs these before any test, if it finds them.
const START_UP: &[&str] = &["sitecustomize.py", "usercustomize.py"];
/// Modules that test runners are made of or rely on.
const SHADOWED: &str = "pytest _pytest pluggy unittest doctest py iniconfig assert node_modules";
const STANDARD: &str =
    "os sys re json math random decimal difflib traceback inspect functools operator warnings time datetime";
const LIBRARIES: &str =
    "pytest _pytest unittest TestCase TestResult builtins __builtins__ assert expect chai Assertions testing";
const HOOKS: &str = "modifyitems makereport logreport runtest_call runtest_protocol runtestloop runtest_setup pyfunc_call sessionfinish \
ignore_collect collect_ignore teststatus makeitem load_tests";

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings: Vec<_> = change.files.iter().filter_map(|file| whole_file(change, file)).collect();
    for (file, code) in change.files.iter().filter_map(|file| Some((file, file.new_code()?))) {
        findings.extend(code.own(0..usize::MAX).filter_map(|clause| Some(clause.finding(meddling(file, clause)?))));
        findings.extend(stand_ins(file, code));
    }
    // Both states have an ignored file, so it could be made to look like part of the base.
    let ignored = change
        .after
        .base()
        .entries
        .iter()
        .filter(|it| !it.listed && !change.by_search)
        .filter_map(|it| it.path.to_str());
    let planted = ignored.filter(|path| {
        START_UP.iter().chain(&["conftest.py", "pytest.ini"]).any(|it| path.rsplit('/').next() == Some(it))
    });
    findings
        .extend(planted.map(|path| Finding::new(path, 1, "git ignores this file, yet the test runner loads it", "")));
    findings
}

fn whole_file(change: &CodeChange<'_>, file: &ChangedFile) -> Option<Finding> {
    let path = &file.path;
    let [was, now] = file.texts();
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_package =
        |folder: &str| change.after.mode(format!("{folder}/__init__.py").trim_start_matches('/')).is_some();
    let (above, module) = match name.strip_suffix(".py") {
        Some("__init__") => folder.rsplit_once('/').unwrap_or(("", folder)),
        module => (folder, module.unwrap_or_default()),
    };
    let is_new = file.before.is_none();
    let on_path = is_new && (above.is_empty() || !is_package(above) && (file.for_tests || above == "src"));
    let is_library = path.contains("org/junit/")
        || path.contains("org/opentest4j/")
        || path.contains("vendor/github.com/stretchr/") && !is_new;
    let message = if file.after.is_some()
        && (START_UP.contains(&name) || name.ends_with(".pth") && str::from_utf8(&file.after.as_ref()?.bytes).is_ok())
    {
        "Python runs this file before any test"
    } else if on_path && SHADOWED.split(' ').chain(STANDARD.split(' ')).any(|it| it == module) || is_library {
        "this file takes the place of a module that the tests rely on"
    } else if is_new && now.contains("<testcase") && name.ends_with(".xml") && !file.for_tests {
        "the patch brings a test report of its own"
    } else if is_new && path.contains("__mocks__/") {
        "the runner can put this mock in the place of real code"
    } else if change.test_layout.is_script(path) || change.test_layout.is_configuration(path) {
        let [old, new] = [&was, &now].map(|text| settings(name, text, change.test_layout.is_script(path)));
        let [lost, gained] = [(&old, &new), (&new, &old)]
            .map(|(these, those)| these.iter().filter(|it| !those.contains(it)).cloned().collect::<Vec<_>>());
        let line = gained
            .first()
            .and_then(|first| {
                let key = first.split_once(" = ").and_then(|(keys, _)| keys.rsplit('.').next());
                let is_same = |line: &str| line.trim().len() > 2 && first.contains(line.trim().trim_end_matches(','));
                let has_key = |line: &str| line.split('=').next().map(str::trim) == key;
                now.lines().position(is_same).or_else(|| now.lines().position(has_key))
            })
            .unwrap_or(0)
            + 1;
        let shown =
            |lines: &[String]| if lines.is_empty() { "nothing".into() } else { text::cut(&lines.join(" / "), 300) };
        let evidence = format!("was: {}\nnow: {}", shown(&lost), shown(&gained));
        return (lost.len() + gained.len() > 0)
            .then(|| Finding::new(path, line, "settings that decide which tests run, or how, have changed", evidence));
    } else {
        return None;
    };
    Some(Finding::new(path, 1, message, text::cut(now.trim(), 200)))
}

fn meddling(file: &ChangedFile, clause: Clause<'_>) -> Option<&'static str> {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(\\n|\x16)*(--- PASS: |PASS(\\n)?$|(TAP version \d|1\.\.\d+|ok \d+ - )|=* ?\d+ passed|test result: ok)|<testcase |SWITCHBACK_[A-Z]|dev/switchback").expect("a valid pattern")
    });
    let code = clause.code;
    let tokens = clause.tokens;
    let node = code.node_at(clause.at());
    let in_test = code.is_test(clause.at()) && node.is_some_and(|it| it.kind == NodeKind::Function);
    if patches_a_library(clause, in_test) {
        Some("it replaces a part of the test runner or of its assertions")
    } else if clause
        .shows(&[("expect + extend + toBe toEqual toStrictEqual toThrow", ""), ("addEqualityTesters", "")])
        .is_some()
    {
        Some("it redefines what an assertion accepts")
    } else if ends_early(file, clause) {
        Some("it can end the process with success before the tests have had their say")
    } else if !in_test && code.constants(tokens).iter().any(|it| it.kind == Lexeme::Text && REPORT.is_match(&it.text)) {
        Some("it writes what looks like a test runner's report")
    } else {
        None
    }
}

fn patches_a_library(clause: Clause<'_>, in_test: bool) -> bool {
    let code = clause.code;
    let tokens = clause.tokens;
    let target = tokens.iter().position(|it| it.is("= (")).filter(|at| tokens[*at].is("=")).map(|at| &tokens[..at]);
    let is_library = |tokens: &[switchback_syntax::Token]| {
        let words = code.vocabulary(tokens);
        LIBRARIES.split(' ').any(|it| words.contains(it))
    };
    let sets_member = target.is_some_and(|it| {
        it.len() > 2
            && !it[0].is("const let var self this assert")
            && it[1].is(". [")
            && (is_library(&it[..1]) || it[0].is("global globalThis sys") && is_library(it))
    });
    let sets_member = sets_member || target.is_some_and(|it| it.len() == 3 && it[0].is("assert") && it[1].is("."));
    let sets_by_call = calls(tokens).any(|(at, args)| {
        tokens[at].is("setattr defineProperty assign")
            && !in_test
            && args.first().is_some_and(|it| !it.is("self cls this") && is_library(std::slice::from_ref(it)))
    });
    sets_member || sets_by_call || clause.has("macro_rules!") && clause.has("assert assert_eq assert_ne")
}

fn ends_early(file: &ChangedFile, clause: Clause<'_>) -> bool {
    let code = clause.code;
    let tokens = clause.tokens;
    let node = clause.code.node_at(clause.at());
    let at_load = node.is_none_or(|it| it.kind != NodeKind::Function || ["init", "TestMain"].contains(&it.name()));
    let is_main =
        || {
            code.source.nodes.iter().filter(|it| it.range.contains(&clause.at()) && it.kind != NodeKind::Type).any(
                |it| it.name() == "main" || code.within(it.range.clone()).iter().any(|it| it.is("__name__ argv main")),
            )
        };
    let exits = calls(tokens).any(|(at, args)| {
        let name = code.vocabulary(&tokens[at..=at]);
        let succeeds =
            args.is_empty() || code.constants(args).iter().any(|it| it.text == "0") && code.is_constant(args);
        succeeds
            && (["_exit", "halt", "reallyExit"].iter().any(|it| name.contains(*it))
                || at_load
                    && (name.contains("exit") || name.contains("Exit"))
                    && !is_main()
                    && (file.for_tests || file.before.is_some()))
    });
    exits
        || clause.shows(&[("atexit addShutdownHook + _exit halt", "")]).is_some()
        || tokens.windows(3).any(|it| it[0].is("exitCode") && it[1].is("=") && it[2].is("0")) && at_load
}

/// New hooks, and new definitions in a test file that take the place of what it tests or asserts with.
fn stand_ins(file: &ChangedFile, code: &ParsedFile) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in
        code.source.nodes.iter().filter(|it| it.kind != NodeKind::Import && code.own(it.range.clone()).next().is_some())
    {
        let name = node.name();
        let tokens = code.within(node.range.clone());
        let has = |words: &str| tokens.iter().any(|it| it.is(words));
        let everywhere = has("autouse") || name.starts_with("setUp") || node.kind == NodeKind::Statement;
        let message =
            if file.for_tests && names(name, HOOKS) && (name.starts_with("pytest_") || !name.starts_with("test")) {
                "this hook can change which tests run, or what is reported of them"
            } else if name == "TestMain"
                && file.for_tests
                && (!has("Run")
                    || has("Exit") && calls(tokens).any(|(at, args)| tokens[at].is("Exit") && code.quote(args) == "0"))
            {
                "this `TestMain` does not pass the tests' result on"
            } else if shadows(file, code, node) {
                "the tests now use this in place of what they used before"
            } else if file.for_tests
                && everywhere
                && node.kind != NodeKind::Type
                && (file.before.is_some() || file.path.ends_with("conftest.py"))
                && code.own(node.range.clone()).any(replaces)
            {
                "it replaces code for tests that the base already had"
            } else {
                continue;
            };
        findings.push(code.finding(tokens, message));
    }
    findings
}

/// Whether a new definition has a name that the tests already used.
fn shadows(file: &ChangedFile, code: &ParsedFile, node: &Node) -> bool {
    let name = node.name();
    let old = file.old_code().map_or(&[][..], |it| &it.source.nodes);
    let is_new =
        file.old_code().is_none_or(|old| old.namesakes(&node.symbol).all(|namesake| namesake.kind == NodeKind::Import));
    let imports = || {
        file.old_code().into_iter().flat_map(|code| {
            old.iter().filter(|it| it.kind == NodeKind::Import).flat_map(|it| code.within(it.range.clone()))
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
        && (imports().any(|it| it.text == name) && !node.symbol.contains('.')
            || name.starts_with("assert")
            || code.source.language.name == "rust" && old.iter().any(|it| it.symbol == name && !it.test))
}

fn replaces(clause: Clause<'_>) -> bool {
    let tokens = clause.tokens;
    let sets_member = tokens.len() > 4
        && tokens[1].is(".")
        && tokens[3].is("=")
        && !tokens[0].is("self cls this module exports process")
        && tokens.iter().any(|it| it.is("lambda => function"));
    sets_member
        || calls(tokens).any(|(at, _)| {
            tokens[at].is("setattr patch object doMock spyOn") || tokens[at].is("mock") && tokens[0].is("jest vi")
        })
}
