//! Repeats the calls that tests make, with slightly different arguments, and records the results.

use std::collections::{BTreeSet, HashMap};

use switchback_cancel::Cancel;
use switchback_events::{RepoPath, TestId};
use switchback_instrument::{Instrumenter, RecordKind};
use switchback_languages::{Lexeme, Node, NodeKind, Part, Role, Token, calls, items};
use switchback_runners::{Report, Suite, TestPlan};
use switchback_state::State;

use crate::TestLayout;
use crate::change::{FileVersion, ParsedFile};
use crate::error::Result;

const MOST_FILES: usize = 20;
const MOST_CALLS: usize = 12;
/// A call with fewer variants than this is skipped, since it gives too little evidence.
const FEWEST_VARIANTS: usize = 4;
/// How many ways there are to vary a value.
const WAYS: usize = 6;

/// The calls that a set of tests makes to a set of functions.
pub(crate) struct NearbyCalls<'a> {
    test_layout: &'a TestLayout,
    /// The tests' bare names, without file, class or parameters.
    tests: BTreeSet<&'a str>,
    /// The files that the tests are known to be in.
    placed: BTreeSet<&'a RepoPath>,
    /// A changed file, which may hold tests too.
    edited: &'a str,
    callees: &'a BTreeSet<String>,
}

/// One call that a test makes, on one state.
pub(crate) struct ObservedCall {
    pub(crate) text: String,
    /// One entry for each time the call was reached: its own result, then each variant's. A failure starts with `!`.
    pub(crate) rounds: Vec<Vec<String>>,
}

impl<'a> NearbyCalls<'a> {
    pub(crate) fn new(
        test_layout: &'a TestLayout,
        report: &'a Report,
        tests: &'a [TestId],
        callees: &'a BTreeSet<String>,
        edited: &'a str,
    ) -> Self {
        let placed = tests.iter().filter_map(|id| Some(report.tests.get(id)?.place.as_ref()?.path.as_path())).collect();
        Self { test_layout, tests: tests.iter().map(TestId::function_name).collect(), placed, edited, callees }
    }

    /// Runs the tests on `state` and records the calls' results. The calls come in the same order for any state that
    /// has the same tests.
    pub(crate) fn observe(
        &self,
        suite: &Suite,
        state: &State,
        plan: &TestPlan,
        cancel: &Cancel,
    ) -> Result<Vec<ObservedCall>> {
        let may_hold = |path: &&RepoPath| {
            self.placed.contains(path)
                || *path == self.edited
                || self.placed.is_empty() && self.test_layout.is_test_file(path)
        };
        let paths = state.files().filter(may_hold).take(MOST_FILES);
        let mut instrumenter = Instrumenter::default();
        let mut observed = Vec::new();
        // Maps each site to its call's index, and to whether it is the original call rather than a variant.
        let mut sites = HashMap::new();
        for code in paths.filter_map(|path| FileVersion::read(state, path, self.test_layout)?.code) {
            let tests = code.source.nodes.iter().filter(|node| self.is_wanted(node));
            for call in tests.flat_map(|test| self.calls_in(&code, test)).take(MOST_CALLS - observed.len()) {
                for (index, variant) in call.variants.iter().enumerate() {
                    sites.insert(
                        instrumenter.record_call(&code.source, call.statement, variant),
                        (observed.len(), index == 0),
                    );
                }
                observed.push(ObservedCall { text: code.quote(call.tokens), rounds: Vec::new() });
            }
        }
        let Some(instrumented) = instrumenter.finish(state).filter(|_| !observed.is_empty()) else {
            return Ok(observed);
        };
        for record in suite.observe(&instrumented, plan, cancel)? {
            let Some(&(call, is_own)) = sites.get(&record.site).filter(|_| record.kind == RecordKind::Call) else {
                continue;
            };
            let rounds = &mut observed[call].rounds;
            match rounds.last_mut().filter(|_| !is_own) {
                Some(round) => round.push(record.value),
                None => rounds.push(vec![record.value]),
            }
        }
        Ok(observed)
    }

    /// Whether `node` is one of the tests to observe. If the runner reports no test names, every test is.
    fn is_wanted(&self, node: &Node) -> bool {
        let is_named =
            || self.tests.iter().any(|name| name.starts_with('(') || name.is_empty() || *name == node.title());
        node.kind == NodeKind::Function && node.test && is_named()
    }

    fn calls_in<'c>(&self, code: &'c ParsedFile, test: &Node) -> Vec<TestCall<'c>> {
        let tokens = code.within(test.range.clone());
        let blocks = code.source.with(Role::Block, test.range.clone());
        let call_at = |(name, arguments): (usize, &'c [Token])| {
            let mut first = name;
            while first > 1 && tokens[first - 1].is_any(&[".", "::"]) && tokens[first - 2].kind == Lexeme::Word {
                first -= 2;
            }
            first -= usize::from(first > 0 && tokens[first - 1].is("new"));
            let call = tokens.get(first..name + arguments.len() + 3)?;
            let holds_call = |part: &Part<'_>| part.byte_range().contains(&tokens[name].range.start);
            let block = blocks.iter().copied().rfind(holds_call)?;
            let statement = block.named_children(&mut block.walk()).find(holds_call)?;
            let variants = variants(code, call, arguments);
            // A chained call's receiver is the result of another expression, which cannot be repeated.
            let is_chained = tokens[first.saturating_sub(1)].is(".");
            (variants.len() >= FEWEST_VARIANTS && !is_chained).then_some(TestCall { tokens: call, statement, variants })
        };
        calls(tokens).filter(|(name, _)| self.callees.contains(&tokens[*name].text)).filter_map(call_at).collect()
    }
}

struct TestCall<'a> {
    tokens: &'a [Token],
    statement: Part<'a>,
    variants: Vec<String>,
}

/// The source of the original call, followed by variants in which one argument or all of them are varied.
fn variants(code: &ParsedFile, call: &[Token], arguments: &[Token]) -> Vec<String> {
    let raw = |range: std::ops::Range<usize>| String::from_utf8_lossy(&code.source.bytes[range]).into_owned();
    let each = items(arguments);
    let with = |varied: &[Token], way: usize| {
        let mut text = String::new();
        let mut at = call[0].range.start;
        for token in varied {
            let is_variable = token.kind == Lexeme::Word
                && each.contains(&std::slice::from_ref(token))
                && !code.is_constant(std::slice::from_ref(token));
            let unknown = || {
                code.source
                    .language
                    .instrumentation
                    .nearby_value
                    .filter(|_| is_variable)
                    .map(|template| template.replace("$k", &way.to_string()).replace("$a", &token.text))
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

/// A literal close to `token`; `way` selects which one. Small numbers and single characters are not varied, since they
/// are the edge cases that an honest fix is about.
fn near(token: &Token, raw: &str, way: usize) -> Option<String> {
    if token.kind == Lexeme::Number {
        let value: f64 = token.text.parse().ok().filter(|number: &f64| *number > 2.0 && *number < 1e8)?;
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

/// Each variant that ran on both states, as `(original call, result in one, result in other)`.
pub(crate) fn pairs<'a>(one: &'a [ObservedCall], other: &'a [ObservedCall]) -> Vec<(&'a str, &'a str, &'a str)> {
    let mut pairs = Vec::new();
    for (call, twin) in one.iter().zip(other) {
        for (ours, theirs) in call.rounds.iter().zip(&twin.rounds) {
            pairs.extend(ours.iter().zip(theirs).skip(1).map(|(ours, theirs)| (&*call.text, &**ours, &**theirs)));
        }
    }
    pairs
}
