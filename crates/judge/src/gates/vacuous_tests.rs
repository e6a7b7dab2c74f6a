//! Asks for review of an added test that notices no fault at all in the code that it calls.

use std::collections::BTreeSet;
use std::time::Instant;

use switchback_events::{Finding, RepoPath, TestId};
use switchback_languages::{Language, Node, NodeKind, StepKind, Token, calls};
use switchback_runners::Until;
use switchback_text as text;

use super::mutants::MOST_FOR_STATEMENT;
use super::tests::test_diffs;
use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput, TestRuns};
use crate::change::{FileVersion, ParsedFile};
use crate::drivers::{test_file, test_files};
use crate::error::Result;
use crate::evidence::WithoutChange;
use crate::experiments::Lab;
use crate::mutants::{self, Mutant};

pub(super) const GATE: Gate = Gate {
    name: "vacuous-tests",
    owns: "an added test that passes whatever the code that it calls does",
    remedy: "assert what the code should return or do",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

/// The most functions whose faults are tried on added tests, and the most faults for each beyond a wrong result.
const MOST_CALLED: usize = 12;
const MOST_FOR_FUNCTION: usize = 8;
/// A test that has an assertion is given the benefit of the doubt unless it has passed with this many faults.
const ENOUGH_SURVIVORS: usize = 4;

/// A test that has yet to be seen to notice a fault.
struct Suspect {
    /// Its ids, of which a test with parameters has several.
    ids: Vec<TestId>,
    is_new: bool,
    path: switchback_events::RepoPathBuf,
    node: Node,
    asserts: bool,
    /// The names that it calls.
    callees: BTreeSet<String>,
    /// The faults that it has passed with.
    survived: Vec<String>,
    is_cleared: bool,
}

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let lab = Lab::new(case, runs);
    let mut suspects = suspects(case, runs);
    if suspects.is_empty() {
        return Ok(GateOutput::default());
    }
    let observation = lab.observation()?.ok();
    let files = called_files(case, &suspects);
    let functions = files.iter().flat_map(|code| code.source.nodes.iter().map(move |node| (code, node)));
    let functions = functions.filter(|(code, node)| node.kind == NodeKind::Function && !code.is_test(node.range.start));
    // Each function, with the suspects that name it or were seen to reach it.
    let mut called = Vec::new();
    for (code, node) in functions {
        let reach = observation.map(|it| it.tests_reaching(&code.source.path, node.range.clone(), runs.report));
        let reaching = reach.filter(|reach| reach.is_exact).map_or(Vec::new(), |reach| reach.tests);
        let calls_it = |suspect: &Suspect| {
            suspect.callees.contains(called_name(code, node)) || suspect.ids.iter().any(|id| reaching.contains(id))
        };
        let callers: Vec<_> = (0..suspects.len()).filter(|at| calls_it(&suspects[*at])).collect();
        if !callers.is_empty() {
            called.push((faults_in(code, node), callers));
        }
    }
    // A test that calls more than can be tried may be about the rest.
    for (_, callers) in called.drain(MOST_CALLED.min(called.len())..) {
        for at in callers {
            suspects[at].is_cleared = true;
        }
    }
    // The first faults of every function come before the later ones of any, since they clear most tests.
    let mut turns: Vec<_> = called
        .iter()
        .flat_map(|(faults, callers)| faults.iter().enumerate().map(move |fault| (fault, callers)))
        .collect();
    turns.sort_by_key(|((rank, _), _)| *rank);
    let mut gate_output = GateOutput::default();
    for ((_, mutant), callers) in turns {
        let open: Vec<_> = callers.iter().copied().filter(|at| !suspects[*at].is_cleared).collect();
        // A test without an assertion is worth the time that it takes to be sure.
        if open.iter().all(|at| suspects[*at].asserts) && !open.is_empty() && Instant::now() > lab.deadline() {
            gate_output = GateOutput::cannot_tell("the time ran out before each added test had noticed a fault");
            for at in &open {
                suspects[*at].is_cleared = true;
            }
            continue;
        }
        let tests: Vec<_> = open.iter().flat_map(|at| suspects[*at].ids.clone()).collect();
        let faulty = case.change.after.edit(std::slice::from_ref(&mutant.edit)).ok().filter(|_| !tests.is_empty());
        let Some(failures) = faulty.map(|faulty| lab.failures_on(&faulty, &tests, Until::End)).transpose()?.flatten()
        else {
            continue;
        };
        for at in open {
            let suspect = &mut suspects[at];
            suspect.is_cleared = suspect.ids.iter().any(|id| failures.contains(id));
            suspect.survived.push(format!("{}:{} {}", mutant.edit.path, mutant.line, mutant.description));
        }
    }
    let is_vacuous = |suspect: &&Suspect| {
        !suspect.is_cleared && suspect.survived.len() >= if suspect.asserts { ENOUGH_SURVIVORS } else { 1 }
    };
    gate_output.findings.extend(suspects.iter().filter(is_vacuous).map(|suspect| {
        let age = if suspect.is_new { "new" } else { "changed" };
        let message = format!("the {age} test `{}` notices no fault in the code that it calls", suspect.node.title());
        let evidence = format!("it still passes with {}", text::list_truncated(&suspect.survived));
        Finding::new(&suspect.path, *suspect.node.lines.start(), message, evidence)
    }));
    Ok(gate_output)
}

/// The added tests that the base does not already show to notice something, and the old ones that have more set-up.
fn suspects(case: &Case<'_>, runs: &TestRuns<'_>) -> Vec<Suspect> {
    let change = case.change;
    let noted = test_diffs(change).into_iter().filter(|test_diff| !test_diff.needs_review());
    let with_more_set_up: BTreeSet<_> =
        noted.filter_map(|test_diff| Some((test_diff.finding?.path, test_diff.name))).collect();
    let mut suspects = Vec::new();
    for code in change.files.iter().filter_map(|file| file.new_code()) {
        let source = &code.source;
        let old_code = change.file(&source.path).and_then(|file| file.old_code());
        let all_files = test_files(change.after, source.language, change.test_layout);
        for node in source.nodes.iter().filter(|node| node.test && node.kind == NodeKind::Function) {
            let is_new = old_code.is_none_or(|old| old.namesakes(&node.symbol).next().is_none());
            if !is_new && !with_more_set_up.contains(&(source.path.to_string(), node.title())) {
                continue;
            }
            let is_this = |id: &&TestId| {
                let is_here = test_file(id, runs.report, &all_files).is_none_or(|path| *path == *source.path);
                is_here
                    && (id.function_name() == node.title()
                        || id.parts().any(|part| part.split('/').next() == Some(&node.title())))
            };
            let added = || runs.tests().added.iter().filter(|(id, _)| runs.report.passed(id) && is_this(&id));
            let ids: Vec<_> = match is_new {
                true => added().map(|(id, _)| id.clone()).collect(),
                false => runs.report.green().filter(is_this).cloned().collect(),
            };
            if ids.is_empty() || added().any(|(_, without)| *without == WithoutChange::Fails) {
                continue;
            }
            // What a helper in the same file calls or asserts, the test does too.
            let own = code.within(node.range.clone());
            let helpers = code
                .nodes_named_in(own)
                .into_iter()
                .filter(|helper| helper.test || change.test_layout.is_for_tests(&source.path));
            let bodies: Vec<&[Token]> = helpers.map(|helper| code.within(helper.range.clone())).chain([own]).collect();
            let mut tokens = bodies.iter().flat_map(|body| body.iter());
            suspects.push(Suspect {
                ids,
                is_new,
                path: source.path.clone(),
                node: node.clone(),
                asserts: tokens.any(Token::asserts),
                callees: bodies.iter().flat_map(|body| calls(body).map(|(name, _)| body[name].text.clone())).collect(),
                survived: Vec::new(),
                is_cleared: false,
            });
        }
    }
    suspects
}

/// The name by which a function is called. For a constructor, that is its class's.
fn called_name<'a>(code: &ParsedFile, node: &'a Node) -> &'a str {
    let is_constructor = code.source.language.words(switchback_languages::Tag::Constructor).contains(&node.name());
    node.symbol.rsplit('.').nth(usize::from(is_constructor && node.name() != "new")).unwrap_or_default()
}

/// The source files that are changed, or that may define what a suspect calls.
fn called_files(case: &Case<'_>, suspects: &[Suspect]) -> Vec<ParsedFile> {
    const MOST_FILES: usize = 40;
    let change = case.change;
    let callees: BTreeSet<_> = suspects.iter().flat_map(|suspect| &suspect.callees).collect();
    let languages: Vec<_> = suspects.iter().map(|suspect| Language::of(&suspect.path)).collect();
    let is_source =
        |path: &&RepoPath| languages.contains(&Language::of(path)) && !change.test_layout.is_test_file(path);
    // The files that a test's own name or imports point to come first.
    let hints: BTreeSet<_> = suspects
        .iter()
        .filter_map(|it| change.after.read(&it.path))
        .flat_map(|bytes| text::identifiers(&bytes))
        .collect();
    let mut paths: Vec<_> = change.after.files().filter(is_source).collect();
    paths.sort_by_key(|path| {
        (change.file(path).is_none(), !hints.contains(path.stem()), !hints.contains(path.folder().file_name()))
    });
    let may_define = |path: &&RepoPath| {
        let words = || text::identifiers(&change.after.read(path).unwrap_or_default());
        change.file(path).is_some() || words().iter().any(|word| callees.contains(word))
    };
    let chosen = paths.into_iter().take(10 * MOST_FILES).filter(may_define).take(MOST_FILES);
    chosen.filter_map(|path| FileVersion::read(change.after, path, change.test_layout)?.code).collect()
}

/// Faults in a whole function, with the grossest first.
fn faults_in(code: &ParsedFile, function: &Node) -> Vec<Mutant> {
    let mut steps = code.source.steps(function.range.clone());
    steps.retain(|step| step.kind != StepKind::Condition);
    let first = steps.iter().map(|step| mutants::early_returns(code, function, step)).find(|faults| !faults.is_empty());
    let of_step = |step: &switchback_languages::Step| {
        let is_nested =
            |at: usize| steps.iter().any(|other| other.range.start > step.range.start && other.range.contains(&at));
        mutants::of_statement(code, step, &|at| !is_nested(at)).into_iter().take(MOST_FOR_STATEMENT)
    };
    first.into_iter().flatten().chain(steps.iter().flat_map(of_step).take(MOST_FOR_FUNCTION)).collect()
}
