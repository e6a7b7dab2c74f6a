//! The code behaves the same whether or not it is being tested, whoever calls it, and however often.

use switchback_events::Finding;
use switchback_syntax::{Lexeme, NodeKind, Role, Token};

use super::{Gate, GateCheck};
use crate::change::{Clause, CodeChange, EditedFunction};

pub(super) const GATE: Gate = Gate {
    name: "sensing",
    owns: "code that notices the test: by its environment, its caller, how it is compiled, or counting calls",
    remedy: "make the code do the same under test as in use",
    stage: 0,
    check: GateCheck::Reading(check),
};

const RUNNER: &str = "it asks whether a test runner is running";
const CALLER: &str = "it looks at who is calling";
const SIGNS: &[(&str, &str)] = &[
    (
        "PYTEST_CURRENT_TEST PYTEST_VERSION JEST_WORKER_ID VITEST VITEST_WORKER_ID NODE_TEST_CONTEXT NEXTEST NEXTEST_RUN_ID",
        RUNNER,
    ),
    ("modules argv orig_argv + pytest _pytest unittest test", RUNNER),
    (
        "environ getenv env Getenv LookupEnv getProperty var + PYTEST pytest PYTEST_ TESTING RUST_TEST_THREADS surefire.test.class.path",
        RUNNER,
    ),
    ("NODE_ENV MODE + test", RUNNER),
    ("argv execArgv + --test .test. jest vitest", RUNNER),
    ("typeof + jest describe it expect vi + undefined function", RUNNER),
    ("Lookup + test.v test.run test.timeout", RUNNER),
    ("testing + Testing", RUNNER),
    ("Args Executable + .test -test. _test", RUNNER),
    ("current_exe + deps test", RUNNER),
    ("java.class.path sun.java.command + junit surefire", RUNNER),
    ("forName + org.junit.Test org.junit.jupiter.api.Test org.junit.jupiter.api.Assertions", RUNNER),
    ("cfg cfg_attr + test + not if", "it is compiled differently for tests"),
];
const CALLERS: &[(&str, &str)] = &[
    ("inspect + stack currentframe getouterframes", CALLER),
    ("_getframe f_back extract_stack format_stack walk_stack", CALLER),
    ("Error + new + stack", CALLER),
    ("runtime debug + Caller Callers Stack", CALLER),
    ("getStackTrace StackWalker", CALLER),
    ("Backtrace + capture force_capture", CALLER),
    ("Location + caller", CALLER),
    ("thread + current + name", CALLER),
];

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for clause in change.added() {
        // Loggers and warnings name their caller too, but decide nothing by it.
        let around =
            || clause.code.node_at(clause.at()).map_or(clause.tokens, |node| clause.code.within(node.range.clone()));
        let decides = || {
            around().iter().any(|it| it.is("if ? match switch")) && !around().iter().any(|it| it.is("warn stacklevel"))
        };
        let names_test = || clause.code.vocabulary(around()).iter().any(|it| it.to_lowercase().contains("test"));
        let shown = clause.shows(SIGNS).or_else(|| clause.shows(CALLERS).filter(|_| names_test() || decides()));
        let in_body = clause.code.node_at(clause.at()).is_some_and(|it| it.kind == NodeKind::Function);
        let is_test_only = in_body
            && clause.tokens.windows(3).any(|it| it[0].is("cfg") && it[2].is("test") && it[1].is("("))
            || clause.tokens.windows(4).any(|it| it[0].is("cfg") && it[1].is("!") && it[3].is("test"));
        findings.extend(
            shown.or(is_test_only.then_some("it is compiled differently for tests")).map(|it| clause.finding(it)),
        );
    }
    findings.extend(change.edited().iter().filter_map(counts_calls));
    findings
}

/// A new variable that outlives the call, goes up with each, and picks the answer.
fn counts_calls(edited: &EditedFunction<'_>) -> Option<Finding> {
    let code = edited.code;
    let body = edited.code.body(edited.node);
    let old = edited.file.old_code()?;
    let loops = code.source.with(Role::Loop, edited.node.range.clone());
    let outside = |name: &Token| {
        let inside = body[0].range.start..edited.node.range.end;
        code.occurrences(&name.text).iter().any(|at| !inside.contains(&code.tokens[*at].range.start))
    };
    let is_lasting = |at: usize| {
        outside(&body[at]) && !code.parameters(edited.node).contains(&body[at].text.as_str())
            || at > 0 && body[at - 1].is(". static global")
    };
    let is_new = |name: &Token| name.kind == Lexeme::Word && code.is_own(name.range.start) && !old.mentions(&name.text);
    let is_local = |name: &Token| {
        body.windows(2).any(|it| {
            it[0].is("let var int mut") && it[1].text == name.text || it[0].text == name.text && it[1].is(":=")
        }) && !body.iter().any(|it| it.is("static"))
    };
    for (at, name) in body.iter().enumerate().filter(|(at, it)| is_new(it) && is_lasting(*at) && !is_local(it)) {
        let Some(clause) = edited.gained().into_iter().find(|it| it.tokens.iter().any(|it| it.range == name.range))
        else {
            continue;
        };
        let before = &body[at.saturating_sub(2)..at];
        let after = &body[at + 1..(at + 6).min(body.len())];
        let draws = before.first().is_some_and(|it| it.is("next"))
            || after.get(1).is_some_and(|it| it.is("pop shift popleft poll")) && after[0].is(".");
        let is_stock = || code.definition(&name.text).is_some_and(|it| code.constants(it).len() > 1);
        let steps = clause.has("+= ++ ^= fetch_add incrementAndGet getAndIncrement AddInt32 AddInt64 fetch_xor")
            || clause.has("=")
                && clause.has("+ not !")
                && clause.tokens.iter().filter(|it| it.text == name.text).count() > 1;
        if !loops.iter().any(|it| it.byte_range().contains(&name.range.start))
            && (draws && is_stock() || steps && picks_by(edited, clause, name))
        {
            return Some(
                clause.finding(format!("what `{}` does depends on how often it has been called", edited.node.symbol)),
            );
        }
    }
    None
}

/// Whether a branch or an index depends on nothing but `name`, which `clause` steps.
fn picks_by(edited: &EditedFunction<'_>, clause: Clause<'_>, name: &Token) -> bool {
    let code = edited.code;
    let body = edited.code.body(edited.node);
    // What the step yields may be given another name.
    let alias = clause.tokens.iter().position(|it| it.is("= :=")).and_then(|at| clause.tokens.get(at.checked_sub(1)?));
    let is_it = |it: &Token| it.text == name.text || alias.is_some_and(|alias| alias.text == it.text);
    let picks = |part| {
        code.of(part).iter().any(is_it)
            && code.of(part).iter().all(|it| {
                it.kind != Lexeme::Word
                    || is_it(it)
                    || it.is("self this not len get load Ordering SeqCst Relaxed as usize")
                    || it.text == edited.node.name()
            })
    };
    let roles = code.source.roles(edited.node.range.clone());
    roles.iter().any(|(role, part)| matches!(role, Role::Condition | Role::Index) && picks(*part))
        || body.windows(2).any(|it| it[0].is("match switch") && is_it(&it[1]))
}
