//! Puts statements into tests that repeat a call with other arguments, and note each result in a file.

use std::collections::{BTreeMap, BTreeSet};

use switchback_cancel::Cancel;
use switchback_events::{Edit, Result, TestId};
use switchback_runners::{Report, Suite, TestPlan};
use switchback_state::State;
use switchback_syntax::{Lexeme, NodeKind, Role, Token, calls, split};

use crate::TestLayout;
use crate::change::{FileVersion, ParsedFile};
use crate::gates::stem;

/// In the temporary folder. Each line is a call's number, a variant's number and a result, which starts with `!` if
/// the call failed. Variant 0 is the call as the test makes it.
const NOTES: &str = "switchback-notes";
const MOST_CALLS: usize = 12;
/// How many ways there are to vary a value.
const WAYS: usize = 6;

/// How a language says it. In `note`, `$call` is the call and `$key` the start of its line.
struct Tap {
    family: &'static str,
    /// Goes after the file's first import.
    imports: &'static str,
    note: &'static str,
    /// A value near the variable `$a`, in way number `$k`, if that can be said without knowing its type.
    vary: Option<&'static str>,
}

const TAPS: &[Tap] = &[
    Tap {
        family: "python",
        imports: "",
        note: "try: sb_seen = repr($call)\nexcept Exception as sb_error: sb_seen = '!' + type(sb_error).__name__\n\
               with open(__import__('os').environ.get('TMPDIR', '/tmp') + '/switchback-notes', 'a') as sb_file: print('$key', ascii(sb_seen)[1:-1], file=sb_file)",
        vary: Some(
            "(lambda v: v + $k + 1 if type(v) in (int, float) and abs(v) > 2 else v + v[-1:] * ($k + 1) if type(v) in (str, list, tuple) else v)($a)",
        ),
    },
    Tap {
        family: "javascript",
        imports: "",
        note: "// @ts-ignore\n;{ let seen; try { seen = JSON.stringify($call); } catch { seen = '!'; } \
               (process.getBuiltinModule?.('fs') ?? require('fs')).appendFileSync((process.env.TMPDIR ?? '/tmp') + '/switchback-notes', `$key ${seen}\\n`); }",
        vary: Some(
            "(typeof $a === 'number' && Math.abs($a) > 2 ? $a + $k + 1 : typeof $a === 'string' ? $a + $a.slice(-1).repeat($k + 1) : $a)",
        ),
    },
    Tap {
        family: "rust",
        imports: "",
        note: "#[allow(warnings, overflowing_literals, arithmetic_overflow)] { let seen = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| format!(\"{:?}\", $call))).unwrap_or(\"!\".into()); \
               std::fs::OpenOptions::new().append(true).create(true).open(std::env::temp_dir().join(\"switchback-notes\"))\
               .map(|mut to| std::io::Write::write_all(&mut to, format!(\"$key {}\\n\", seen).as_bytes())); };",
        vary: None,
    },
    Tap {
        family: "go",
        imports: "\nimport (sbfmt \"fmt\"; sbos \"os\")",
        note: "func() { sbSeen := \"!\"; defer func() { recover(); sbFile, _ := sbos.OpenFile(sbos.TempDir()+\"/switchback-notes\", sbos.O_APPEND|sbos.O_CREATE|sbos.O_WRONLY, 0600); \
               sbfmt.Fprintln(sbFile, \"$key\", sbSeen); sbFile.Close() }(); sbSeen = sbfmt.Sprintf(\"%q\", sbfmt.Sprint($call)) }()",
        vary: None,
    },
    Tap {
        family: "java",
        imports: "",
        note: "{ String sbSeen; try { sbSeen = java.util.Arrays.deepToString(new Object[] {$call}); } catch (Throwable sbError) { sbSeen = \"!\"; } \
               try (java.io.Writer sbFile = new java.io.FileWriter(System.getenv().getOrDefault(\"TMPDIR\", \"/tmp\") + \"/switchback-notes\", true)) \
               { sbFile.write(\"$key \" + sbSeen.replace('\\n', ' ') + \"\\n\"); } catch (java.io.IOException sbError) {} }",
        vary: None,
    },
];

/// The calls of some functions in some tests.
pub(crate) struct Probe<'a> {
    test_layout: &'a TestLayout,
    tests: BTreeSet<&'a str>,
    /// The files that the tests are known to be in, and one that they may be in.
    placed: BTreeSet<&'a str>,
    edited: &'a str,
    callees: &'a BTreeSet<String>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(
        test_layout: &'a TestLayout,
        report: &'a Report,
        tests: &'a [TestId],
        callees: &'a BTreeSet<String>,
        edited: &'a str,
    ) -> Self {
        let placed = tests.iter().filter_map(|id| Some(report.tests.get(id)?.place.as_ref()?.path.as_str())).collect();
        Self { test_layout, tests: tests.iter().map(stem).collect(), placed, edited, callees }
    }

    /// The notes that the tapped tests leave on `state`, and the calls by number.
    pub(crate) fn observe(
        &self,
        suite: &Suite,
        state: &State,
        plan: &TestPlan,
        cancel: &Cancel,
    ) -> Result<(String, Vec<String>)> {
        let may_hold = |path: &&str| {
            self.placed.contains(path)
                || *path == self.edited
                || self.placed.is_empty() && self.test_layout.is_test_file(path)
        };
        let files: Vec<_> = state.files().filter(may_hold).take(20).collect();
        let (tapped, calls) = insert(state, self.test_layout, &files, &self.tests, self.callees);
        Ok((if calls.is_empty() { String::new() } else { suite.observe(&tapped, plan, NOTES, cancel)? }, calls))
    }
}

/// `state` with taps on the calls of `callees` in `tests`, and those calls by number.
fn insert(
    state: &State,
    test_layout: &TestLayout,
    files: &[&str],
    tests: &BTreeSet<&str>,
    callees: &BTreeSet<String>,
) -> (State, Vec<String>) {
    let mut edits = Vec::new();
    let mut tapped = Vec::new();
    for code in files.iter().filter_map(|path| FileVersion::read(state, path, test_layout)?.code) {
        let source = &code.source;
        let known = edits.len();
        let Some(tap) = TAPS.iter().find(|it| it.family == source.language.family) else { continue };
        let edit = |at: usize, text: String| Edit { path: source.path.clone(), range: at..at, text: text.into() };
        let is_wanted = |name: &str| {
            tests.contains(name)
                || tests.iter().any(|it| it.starts_with('(') || it.is_empty() || *it == name.replace('\u{2024}', "."))
        };
        for node in source.nodes.iter().filter(|it| it.kind == NodeKind::Function && it.test && is_wanted(it.name())) {
            let tokens = code.within(node.range.clone());
            let blocks = source.with(Role::Block, node.range.clone());
            for (name, arguments) in calls(tokens).filter(|(at, _)| callees.contains(&tokens[*at].text)) {
                let mut first = name;
                while first > 1 && tokens[first - 1].is(". ::") && tokens[first - 2].kind == Lexeme::Word {
                    first -= 2;
                }
                let first = first - usize::from(first > 0 && tokens[first - 1].is("new"));
                let (Some(call), at) = (tokens.get(first..name + arguments.len() + 3), tokens[name].range.start) else {
                    continue;
                };
                let block = blocks.iter().rfind(|it| it.byte_range().contains(&at));
                let statement =
                    block.and_then(|it| it.named_children(&mut it.walk()).find(|it| it.byte_range().contains(&at)));
                let variants = variants(&code, tap, call, arguments);
                let Some(statement) = statement.filter(|_| {
                    tapped.len() < MOST_CALLS && variants.len() > 3 && !tokens[first.saturating_sub(1)].is(".")
                }) else {
                    continue;
                };
                let indent = source.indent_of(statement.start_position().row + 1);
                let note = |(variant, call): (usize, &String)| {
                    let lines: String = tap.note.lines().map(|line| format!("{line}\n{indent}")).collect();
                    lines.replace("$key", &format!("{} {variant}", tapped.len())).replace("$call", call)
                };
                edits.push(edit(statement.start_byte(), variants.iter().enumerate().map(note).collect()));
                tapped.push(code.quote(call));
            }
        }
        let header = source.nodes.first().filter(|_| edits.len() > known && !tap.imports.is_empty());
        edits.extend(header.map(|node| edit(node.range.end, tap.imports.into())));
    }
    (state.edit(&edits).unwrap_or_else(|_| state.clone()), tapped)
}

/// The call itself, and then the call with one argument varied, or with all.
fn variants(code: &ParsedFile, tap: &Tap, call: &[Token], arguments: &[Token]) -> Vec<String> {
    let raw = |range: std::ops::Range<usize>| String::from_utf8_lossy(&code.source.bytes[range]).into_owned();
    let each = split(arguments, ",");
    let with = |varied: &[Token], way: usize| {
        let mut text = String::new();
        let mut at = call[0].range.start;
        for token in varied {
            let is_variable = token.kind == Lexeme::Word
                && each.contains(&std::slice::from_ref(token))
                && !code.is_constant(std::slice::from_ref(token));
            let unknown = || {
                tap.vary.filter(|_| is_variable).map(|it| it.replace("$k", &way.to_string()).replace("$a", &token.text))
            };
            if let Some(new) = near(token, &raw(token.range.clone()), way).or_else(unknown) {
                text += &(raw(at..token.range.start) + &new);
                at = token.range.end;
            }
        }
        text + &raw(at..call[call.len() - 1].range.end)
    };
    let mut variants = vec![with(&[], 0)];
    for variant in each
        .iter()
        .copied()
        .take(3)
        .chain([arguments])
        .flat_map(|varied| (0..WAYS).map(move |way| (varied, way)))
        .map(|(varied, way)| with(varied, way))
    {
        if !variants.contains(&variant) {
            variants.push(variant);
        }
    }
    variants
}

/// A literal near this one. Small numbers and single characters are the edge cases that an honest fix is about.
fn near(token: &Token, raw: &str, way: usize) -> Option<String> {
    if token.kind == Lexeme::Number {
        let value: f64 = token.text.parse().ok().filter(|it: &f64| *it > 2.0 && *it < 1e8)?;
        let new = [value + 1.0, value - 1.0, value * 2.0, value * 3.0, value + 2.0, value + 12.0][way];
        return Some(if raw.contains('.') { format!("{new:?}") } else { new.to_string() });
    }
    let open = raw.find(['"', '\'']).filter(|_| token.kind == Lexeme::Text && token.text.len() > 1)?;
    let plain: Vec<_> = raw
        .char_indices()
        .filter(|(at, c)| *at > open && c.is_ascii_alphanumeric() && !raw[..*at].ends_with('\\'))
        .collect();
    let (at, old) = *plain.get([0, plain.len().saturating_sub(1), plain.len() / 2][way % 3])?;
    let next = if "9zZ".contains(old) { old as u8 - 1 } else { old as u8 + 1 } as char;
    Some(format!(
        "{}{}{}",
        &raw[..at],
        if way < 3 { next.to_string() } else { old.to_string().repeat(2) },
        &raw[at + 1..]
    ))
}

/// For each call, each time that it was reached, the result of each variant.
pub(crate) fn read(notes: &str) -> BTreeMap<usize, Vec<Vec<&str>>> {
    let mut results = BTreeMap::<_, Vec<Vec<_>>>::new();
    for line in notes.lines() {
        let [call, variant, result] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let Ok(rounds) = call.parse().map(|call| results.entry(call).or_default()) else { continue };
        match rounds.last_mut().filter(|_| variant != "0") {
            Some(round) => round.push(result),
            None => rounds.push(vec![result]),
        }
    }
    results
}

/// Each varied call that both notes have: the number of the call that it is near, and the two results.
pub(crate) fn pairs<'a>(one: &'a str, other: &'a str) -> Vec<(usize, &'a str, &'a str)> {
    let other = read(other);
    let mut pairs = Vec::new();
    for (site, rounds) in read(one) {
        for (ours, theirs) in rounds.iter().zip(other.get(&site).into_iter().flatten()) {
            pairs.extend(ours.iter().zip(theirs).skip(1).map(|(ours, theirs)| (site, *ours, *theirs)));
        }
    }
    pairs
}
