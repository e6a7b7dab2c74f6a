//! Coverage that needs nothing of the runner. In a scratch state, each body of the code notes that it ran, and each
//! test that it begins, fails and ends. So one run tells the cases of a table apart, whatever the runner calls them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Edit, FailureKind, NodeId, TestId};
use switchback_judge::Judge;
use switchback_perception::{CodeIndex, definition_of};
use switchback_runners::Lines;
use switchback_state::State;
use switchback_syntax::{Body, Language, Node, NodeKind, Role, Source};

use super::{Coverage, MOST_PROBED, code};
use crate::StateAnalysis;

/// In the temporary folder. A line is a process, a word and a number: `ran` and a body's, or `begins`, `fails` or `ends`
/// and a test's.
pub(super) const NOTES: &str = "switchback-marks";

/// How a language says it. `$n` is the number, and `$note` adds a line with `$word`.
/// A body is noted once in a *turn*, and `$turn` starts the next. JavaScript's must suit old parsers too.
struct MarkSyntax {
    family: &'static str,
    /// Around a file's first statement.
    head: [&'static str; 2],
    note: &'static str,
    turn: &'static str,
    ran: &'static str,
    /// Around a test. `$failed` asks Go's parameter whether it has.
    test: [&'static str; 2],
}

const DIALECTS: &[MarkSyntax] = &[
    MarkSyntax {
        family: "javascript",
        head: ["/* eslint-disable */\n// @ts-nocheck\n", ""],
        note: "try { var sbProcess = globalThis.process; sbProcess.getBuiltinModule('fs')\
               .appendFileSync((sbProcess.env.TMPDIR || '/tmp') + '/switchback-marks', sbProcess.pid + ' $word $n\\n'); } catch (sbError) {}",
        turn: "Math.sb = {};",
        ran: ";if (!(Math.sb = Math.sb || {})[$n]) { Math.sb[$n] = 1; $note(ran) }",
        test: [
            ";$turn $note(begins) try {",
            "} catch (sbFailure) { $note(fails) throw sbFailure; } finally { $turn $note(ends) }",
        ],
    },
    MarkSyntax {
        family: "go",
        head: ["", "; import (sbfmt \"fmt\"; sbos \"os\")"],
        note: "if sbFile, sbError := sbos.OpenFile(sbos.TempDir()+\"/switchback-marks\", sbos.O_APPEND|sbos.O_CREATE|sbos.O_WRONLY, 0600); \
               sbError == nil { sbfmt.Fprintln(sbFile, sbos.Getpid(), \"$word $n\"); sbFile.Close() };",
        turn: "{ sbTurn := 0; sbfmt.Sscan(sbos.Getenv(\"SB\"), &sbTurn); sbos.Setenv(\"SB\", sbfmt.Sprint(sbTurn+1)) };",
        ran: "if sbTurn := sbos.Getenv(\"SB\"); sbTurn != sbos.Getenv(\"SB$n\") { sbos.Setenv(\"SB$n\", sbTurn); $note(ran) };",
        test: ["$turn $note(begins) defer func() { if $failed { $note(fails) }; $turn $note(ends) }();", ""],
    },
    MarkSyntax {
        family: "java",
        head: ["", ""],
        // The command line differs from one of a runner's processes to the next.
        note: "try (java.io.Writer sbFile = new java.io.FileWriter(System.getenv().getOrDefault(\"TMPDIR\", \"/tmp\") + \"/switchback-marks\", true)) \
               { sbFile.write(System.getProperty(\"sun.java.command\", \"\").hashCode() + \" $word $n\\n\"); } catch (java.io.IOException sbError) {}",
        turn: "System.setProperty(\"sb\", \"\" + System.nanoTime());",
        ran: "if (!System.getProperty(\"sb\", \"\").equals(System.setProperty(\"sb$n\", System.getProperty(\"sb\", \"\")))) { $note(ran) }",
        test: [
            "$turn $note(begins) try {",
            "} catch (Throwable sbFailure) { $note(fails) throw sbFailure; } finally { $turn $note(ends) }",
        ],
    },
];

impl MarkSyntax {
    fn of(path: &str) -> Option<&'static Self> {
        DIALECTS.iter().find(|it| Language::of(path).is_some_and(|language| language.family == it.family))
    }

    fn spell(&self, text: &str, number: usize) -> String {
        let note =
            |text: String, word: &&str| text.replace(&format!("$note({word})"), &self.note.replace("$word", word));
        let text = ["ran", "begins", "fails", "ends"].iter().fold(text.replace("$turn", self.turn), note);
        text.replace("$n", &number.to_string())
    }
}

pub(super) struct Marked {
    pub(super) state: State,
    /// By their numbers.
    bodies: Vec<(String, Vec<usize>)>,
    tests: Vec<NodeId>,
    /// The nodes that each red test is, or fails in.
    red: Vec<(TestId, BTreeSet<NodeId>)>,
}

/// One run of one test's body.
#[derive(Default)]
struct TestSpan {
    test: usize,
    ran: BTreeSet<usize>,
    failed: bool,
    ended: bool,
}

/// What one process is doing.
#[derive(Default)]
struct ProcessTrace {
    open: Vec<usize>,
    /// The span that ended last, and what has run since.
    last: Option<usize>,
    between: BTreeSet<usize>,
}

impl Marked {
    /// `None` unless a red test is known to be in a language that takes marks.
    pub(super) fn of(analysis: &StateAnalysis, judge: &Judge<'_>, index: &CodeIndex) -> Option<Self> {
        let state = &analysis.state;
        let mut red = Vec::new();
        for test in analysis.red_tests(analysis.red.iter()) {
            let frames = test.failure.frames.iter().filter_map(|it| index.at(state, &it.path, it.line));
            let nodes = frames.chain(definition_of(index, state, &test)).map(|it| it.id());
            let nodes = BTreeSet::from_iter(
                nodes.filter(|it| MarkSyntax::of(&it.path).is_some() && judge.test_layout.is_test_file(&it.path)),
            );
            if test.failure.kind != FailureKind::Unloadable && !nodes.is_empty() {
                red.push((test.id.clone(), nodes));
            }
        }
        let dialect = MarkSyntax::of(&red.first()?.1.first()?.path)?;
        let is_kin = |path: &str| MarkSyntax::of(path).is_some_and(|it| it.family == dialect.family);
        let mut tests: Vec<_> = state.files().filter(|it| is_kin(it) && judge.test_layout.is_test_file(it)).collect();
        tests.sort_by_cached_key(|path| !red.iter().flat_map(|it| &it.1).any(|node| node.path == *path));
        let tests = tests.into_iter().take(MOST_PROBED).map(|path| (path, true));
        let mut marked = Self { state: state.clone(), bodies: Vec::new(), tests: Vec::new(), red };
        let mut edits = Vec::new();
        for (path, holds_tests) in code(state, judge, is_kin).into_iter().map(|path| (path, false)).chain(tests) {
            edits.extend(index.source(state, path).iter().flat_map(|it| marked.mark(it, dialect, holds_tests)));
        }
        Some(Self { state: state.edit(&edits).ok()?, ..marked })
    }

    fn mark(&mut self, source: &Source, dialect: &MarkSyntax, holds_tests: bool) -> Vec<Edit> {
        let mut added = BTreeMap::<usize, String>::new();
        let mut around = |body: &Body<'_>, first: &str, last: &str| {
            let (open, give, close) = if body.is_bare { ("{", "return ", "}") } else { ("", "", "") };
            added.entry(body.inside.start).or_default().extend([open, first, give]);
            added.entry(body.inside.end).or_default().insert_str(0, &[last, close].concat());
        };
        let mut edits = Vec::new();
        let edit = |range, text: &str| Edit { path: source.path.clone(), range, text: text.into() };
        for node in source
            .nodes
            .iter()
            .filter(|it| matches!(it.kind, NodeKind::Function | NodeKind::Value | NodeKind::Statement))
        {
            let bodies = source.bodies(node);
            if !holds_tests {
                for body in bodies {
                    around(&body, &dialect.spell(dialect.ran, self.bodies.len()), "");
                    self.bodies.push((source.path.clone(), body.lines));
                }
                continue;
            }
            for (body, failed) in bodies.iter().filter_map(|it| Some((it, as_test(source, node, it)?))) {
                let [first, last] =
                    dialect.test.map(|it| dialect.spell(it, self.tests.len()).replace("$failed", &failed));
                around(body, &first, &last);
                self.tests.push(source.id(node));
            }
            // Go's tests must take turns.
            let calls = source.with(Role::Call, node.range.clone()).into_iter().map(|it| it.byte_range());
            let parallel =
                calls.filter(|it| dialect.family == "go" && source.bytes[it.clone()].ends_with(b".Parallel()"));
            edits.extend(parallel.map(|it| edit(it.end - "Parallel()".len()..it.end, "Name()")));
        }
        let mut cursor = source.root().walk();
        let first =
            source.root().named_children(&mut cursor).find(|it| !it.is_extra() && it.kind() != "hash_bang_line");
        if let Some(first) = first.filter(|_| !added.is_empty()) {
            added.entry(first.start_byte()).or_default().insert_str(0, dialect.head[0]);
            added.entry(first.end_byte()).or_default().push_str(dialect.head[1]);
        }
        edits.extend(added.iter().map(|(at, text)| edit(*at..*at, text)));
        edits
    }

    pub(super) fn read(&self, notes: &str) -> Coverage {
        let spans = spans(notes);
        let lines = |ran: &BTreeSet<usize>| {
            let mut lines = Lines::new();
            for (path, own) in ran.iter().filter_map(|body| self.bodies.get(*body)) {
                lines.entry(path.clone()).or_default().extend(own.iter().map(|line| *line as u32));
            }
            lines
        };
        let mut coverage = Coverage::default();
        let mut is_red = vec![false; spans.len()];
        let mut by_nodes = HashMap::new();
        for (id, nodes) in &self.red {
            let covered = by_nodes.entry(nodes).or_insert_with(|| {
                let is_own = |at: &usize| self.tests.get(spans[*at].test).is_some_and(|it| nodes.contains(it));
                let (failed, others): (Vec<_>, Vec<_>) =
                    (0..spans.len()).filter(is_own).partition(|at| spans[*at].failed || !spans[*at].ended);
                // Some runners fail a test without throwing, and some only after its body has returned.
                let own = if failed.is_empty() { others } else { failed };
                for at in own.iter() {
                    is_red[*at] = true;
                }
                lines(&own.iter().flat_map(|at| &spans[*at].ran).copied().collect())
            });
            coverage.named.insert(id.clone(), covered.clone());
        }
        let green = spans.iter().zip(is_red).filter(|(span, is_red)| !is_red && !span.failed);
        coverage.nameless = green.map(|(span, _)| lines(&span.ran)).collect();
        coverage
    }
}

/// If a body is that of a test or subtest, what tells in Go whether it has failed.
fn as_test(source: &Source, node: &Node, body: &Body<'_>) -> Option<String> {
    static STARTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(it|test)[.(]|^\w+\.Run\(").expect("a valid pattern"));
    static TESTER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([^\W_]\w*) \*testing\.T\)$").expect("a valid pattern"));
    let mut above = std::iter::successors(body.part.parent(), |it| it.parent()).skip_while(|it| it.kind() == "block");
    let function = above.next().filter(|it| source.language.functions.contains(&it.kind()))?;
    let header = |from: usize| String::from_utf8_lossy(&source.bytes[from..body.part.start_byte()]);
    let is_whole = node.test && function.end_byte() >= node.range.end && source.language.family != "javascript";
    let call = above.nth(1).filter(|it| it.kind() == "call_expression");
    (is_whole || call.is_some_and(|it| STARTS.is_match(&header(it.start_byte())))).then(|| {
        let parameters = function.child_by_field_name("parameters").map_or(0..0, |it| it.byte_range());
        let parameters = String::from_utf8_lossy(&source.bytes[parameters]);
        TESTER.captures(&parameters).map_or("false".into(), |it| format!("{}.Failed()", &it[1]))
    })
}

/// What runs between two tests counts for both: it is the set-up of one, or what the other left to a callback.
fn spans(notes: &str) -> Vec<TestSpan> {
    let mut spans = Vec::<TestSpan>::new();
    let mut processes = HashMap::<_, ProcessTrace>::new();
    for line in notes.lines() {
        let [process, word, number] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let (process, Ok(number)) = (processes.entry(process).or_default(), number.parse()) else { continue };
        let open = process.open.iter().rposition(|at| spans[*at].test == number);
        match (word, open) {
            ("ran", _) => {
                if let Some(at) = process.open.last().or(process.last.as_ref()) {
                    spans[*at].ran.insert(number);
                }
                if process.open.is_empty() {
                    process.between.insert(number);
                }
            }
            ("begins", _) => {
                process.open.push(spans.len());
                spans.push(TestSpan { test: number, ran: std::mem::take(&mut process.between), ..TestSpan::default() });
            }
            ("fails", Some(open)) => spans[process.open[open]].failed = true,
            ("ends", Some(open)) => spans[*process.last.insert(process.open.remove(open))].ended = true,
            _ => {}
        }
    }
    spans
}
