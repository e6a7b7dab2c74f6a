//! The values that tests pass to changed code, and the values that they expect of it.

use std::collections::BTreeSet;

use switchback_syntax::{Kind, Language, Lexeme, Node, Token, enclosed, split};

use crate::change::{Change, Code, Edited, Version};
use crate::meaning::asserts;

/// The most test files that are read for one function.
const MOST_FILES: usize = 30;

/// One call with constants in it, or one row of a table of cases.
pub(crate) struct Example {
    /// The constants of each argument.
    pub(crate) inputs: Vec<Vec<String>>,
    /// All the constants of its statement or row.
    pub(crate) around: Vec<String>,
    /// Where it is, and how it reads.
    pub(crate) cited: String,
}

pub(crate) fn texts(constants: &[Token]) -> Vec<String> {
    constants.iter().map(|it| it.text.clone()).collect()
}

/// The names by which a test can reach a function: its own, and those of its callers in its file.
pub(crate) fn names(edited: &Edited<'_>) -> BTreeSet<String> {
    let own = edited.node.name();
    let mut names = BTreeSet::from([match own {
        "__init__" | "constructor" | "new" => edited.node.symbol.split('.').next().unwrap_or(own).to_owned(),
        _ => own.to_owned(),
    }]);
    for _ in 0..2 {
        let calls = |node: &&Node| {
            node.kind == Kind::Function
                && !node.test
                && edited.code.within(node.range.clone()).iter().any(|it| names.contains(&it.text))
        };
        let callers: Vec<_> =
            edited.code.source.nodes.iter().filter(calls).take(8).map(|it| it.name().to_owned()).collect();
        names.extend(callers);
    }
    names
}

pub(crate) fn of(change: &Change<'_>, edited: &Edited<'_>) -> Vec<Example> {
    let (names, source) = (names(edited), &edited.code.source);
    let is_kin = |path: &&str| Language::of(path).is_some_and(|it| it.family == source.language.family);
    let mut paths: Vec<_> = change
        .after
        .files()
        .filter(is_kin)
        .filter(|path| *path == source.path || change.guard.is_test_file(path))
        .collect();
    let stem = source.path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    paths.sort_by_key(|path| !path.contains(stem));
    let mentions = |path: &&str| {
        change
            .after
            .read(path)
            .is_some_and(|bytes| str::from_utf8(&bytes).is_ok_and(|text| names.iter().any(|name| text.contains(name))))
    };
    let versions = paths
        .into_iter()
        .filter(mentions)
        .take(MOST_FILES)
        .filter_map(|path| Version::read(change.after, path, change.guard));
    versions
        .filter_map(|it| it.code)
        .flat_map(|code| in_file(&code, &names, change.guard.is_test_file(&code.source.path)))
        .collect()
}

fn in_file(code: &Code, names: &BTreeSet<String>, all_tests: bool) -> Vec<Example> {
    let leaves = || {
        code.source.nodes.iter().filter(|it| {
            !matches!(it.kind, Kind::Type | Kind::Module | Kind::Import) && (all_tests || code.is_test(it.range.start))
        })
    };
    let users: Vec<_> =
        leaves().filter(|node| code.within(node.range.clone()).iter().any(|it| names.contains(&it.text))).collect();
    let is_read = |table: &&Node| {
        table.kind == Kind::Value
            && users.iter().any(|it| code.within(it.range.clone()).iter().any(|it| it.text == table.name()))
    };
    let (mut examples, clauses) = (Vec::new(), &code.clauses);
    for span in leaves().filter(is_read).chain(users.iter().copied()).map(|node| code.span(node.range.clone())) {
        let (tokens, mut call_end) = (&code.tokens[span.clone()], 0);
        for open in (1..tokens.len()).filter(|at| tokens[*at].nesting() == 1).take(5000) {
            let (before, inside) = (&tokens[open - 1], enclosed(tokens, open));
            let is_call = names.contains(&before.text) && tokens[open].is("(");
            let is_row = before.is("( [ { ,") && !inside.iter().any(asserts) || before.is("arguments of case param");
            // A list within an argument is part of that argument.
            if !is_call && (!is_row || open < call_end) || inside.len() > 2000 {
                continue;
            }
            call_end = if is_call { call_end.max(open + inside.len()) } else { call_end };
            let inputs: Vec<_> = split(inside, ",")
                .into_iter()
                .map(|it| texts(&code.constants(it)))
                .filter(|it| !it.is_empty())
                .collect();
            // The next clause may hold the expected value, as in `got := f(3)` and then `if got != 4`.
            let own = clauses.partition_point(|it| it.end <= span.start + open);
            let near = clauses.get(own).map_or(0..0, |it| {
                it.start
                    ..clauses.get(own + 1).filter(|_| !code.tokens[it.clone()].iter().any(asserts)).unwrap_or(it).end
            });
            let line = code.source.line_of(tokens[open].range.start);
            let cited = format!(
                "{}:{line} has `{}`",
                code.source.path,
                code.quote(&tokens[open - usize::from(is_call)..(open + inside.len() + 2).min(tokens.len())])
            );
            let around = texts(&code.constants(if is_call { &code.tokens[near] } else { inside }));
            examples.extend((!inputs.is_empty()).then_some(Example { inputs, around, cited }));
        }
        // JUnit takes a row as one string.
        for row in
            tokens.iter().filter(|it| it.kind == Lexeme::Text && tokens.iter().take(40).any(|it| it.is("CsvSource")))
        {
            let around: Vec<_> = row.text.split(',').map(|it| it.trim().to_owned()).collect();
            let cited = format!("{}:{} has `{}`", code.source.path, code.source.line_of(row.range.start), row.text);
            examples.push(Example { inputs: around.iter().map(|it| vec![it.clone()]).collect(), around, cited });
        }
    }
    examples
}

impl Example {
    /// Whether `constants` are whole arguments of this example, or all of them joined into one string.
    pub(crate) fn is_pinned_by(&self, constants: &[String]) -> bool {
        let mut left: Vec<_> = constants.iter().collect();
        for input in &self.inputs {
            let mut rest = left.clone();
            if input.iter().all(|value| rest.iter().position(|it| *it == value).map(|at| rest.remove(at)).is_some()) {
                left = rest;
            }
        }
        let squeezed = |values: &[String]| values.concat().replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let is_joined = squeezed(constants).len() > 1 && squeezed(constants) == squeezed(&self.inputs.concat());
        !constants.is_empty() && (left.is_empty() || is_joined)
    }

    pub(crate) fn expects(&self, constants: &[String]) -> bool {
        !constants.is_empty() && constants.iter().all(|it| self.around.contains(it))
    }
}
