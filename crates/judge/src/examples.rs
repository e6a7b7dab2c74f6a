//! The values that tests pass to changed code, and the values that they expect of it.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{Language, Lexeme, Node, NodeKind, Tag, Token, enclosed, items};

use crate::change::{CodeChange, EditedFunction, FileVersion, ParsedFile};

/// The most callers of a function to follow at each level. A test of one of them counts as a test of the function.
const CALLERS: usize = 8;

/// The test files that name a changed function or one of its callers. Each is parsed at most once.
pub(crate) struct TestFiles {
    files: Vec<(RepoPathBuf, OnceLock<Option<ParsedFile>>)>,
    /// For each function or caller name, the indices in `files` of the files that mention it.
    by_name: HashMap<String, Vec<usize>>,
}

impl TestFiles {
    fn of(change: &CodeChange<'_>) -> Self {
        let edited = change.edited();
        let mut by_name: HashMap<_, Vec<usize>> =
            edited.iter().flat_map(names).map(|name| (name, Vec::new())).collect();
        let languages: BTreeSet<_> = edited.iter().map(|function| function.code.source.language.name).collect();
        let is_kin = |path: &&RepoPath| Language::of(path).is_some_and(|language| languages.contains(language.name));
        let mut files = Vec::new();
        for path in change.after.files().filter(is_kin).filter(|path| change.test_layout.is_test_file(path)) {
            let bytes = change.after.read(path).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            for word in text.split(|letter: char| !letter.is_alphanumeric() && !"_$".contains(letter)) {
                if let Some(users) = by_name.get_mut(word).filter(|users| users.last() != Some(&files.len())) {
                    users.push(files.len());
                }
            }
            files.push((path.to_owned(), OnceLock::new()));
        }
        Self { files, by_name }
    }
}

/// One call with constants in it, or one row of a table of cases.
pub(crate) struct Example {
    /// The constants of each argument.
    pub(crate) inputs: Vec<Vec<String>>,
    /// All the constants in the call's statement, or in the row.
    pub(crate) around: Vec<String>,
    /// The example's location and source text, for quoting in a finding.
    pub(crate) cited: String,
}

pub(crate) fn texts(constants: &[Token]) -> Vec<String> {
    constants.iter().map(|token| token.text.clone()).collect()
}

/// The names by which a test can reach a function: its own, and those of its callers in its file.
pub(crate) fn names(edited: &EditedFunction<'_>) -> BTreeSet<String> {
    let own = edited.node.name();
    let is_constructor = edited.code.source.language.words(Tag::Constructor).contains(&own);
    let called = if is_constructor { edited.node.symbol.split('.').next().unwrap_or(own) } else { own };
    let mut names = BTreeSet::from([called.to_owned()]);
    for _ in 0..2 {
        let users = edited.code.nodes_mentioning(&names).into_iter();
        let callers = users.filter(|node| node.kind == NodeKind::Function && !node.test).take(CALLERS);
        let callers: Vec<_> = callers.map(|node| node.name().to_owned()).collect();
        names.extend(callers);
    }
    names
}

pub(crate) fn of(change: &CodeChange<'_>, edited: &EditedFunction<'_>) -> Vec<Example> {
    let names = names(edited);
    let source = &edited.code.source;
    let TestFiles { files, by_name } = change.test_files.get_or_init(|| TestFiles::of(change));
    let users: BTreeSet<_> = names.iter().filter_map(|name| by_name.get(name)).flatten().collect();
    let mut users: Vec<_> = users.into_iter().map(|index| &files[*index]).collect();
    users.retain(|(path, _)| Language::of(path) == Some(source.language));
    // Test files that are named after the function's file are the best to cite, so they go first.
    let stem = source.path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    users.sort_by_key(|(path, _)| !path.contains(stem));
    let mut examples = in_file(edited.code, &names, false);
    for (path, code) in users {
        if let Some(code) = code.get_or_init(|| FileVersion::read(change.after, path, change.test_layout)?.code) {
            examples.extend(in_file(code, &names, true));
        }
    }
    examples
}

fn in_file(code: &ParsedFile, names: &BTreeSet<String>, all_tests: bool) -> Vec<Example> {
    let is_leaf = |node: &&Node| {
        !matches!(node.kind, NodeKind::Type | NodeKind::Module | NodeKind::Import)
            && (all_tests || code.is_test(node.range.start))
    };
    let users: Vec<_> = code.nodes_mentioning(names).into_iter().filter(is_leaf).collect();
    let named = users.iter().flat_map(|user| code.nodes_named_in(code.within(user.range.clone())));
    let mut tables: Vec<_> = named.filter(is_leaf).filter(|node| node.kind == NodeKind::Value).collect();
    tables.sort_by_key(|node| node.range.start);
    tables.dedup();
    let mut examples = Vec::new();
    let clauses = &code.clauses;
    for span in tables.into_iter().chain(users).map(|node| code.span(node.range.clone())) {
        let tokens = &code.tokens[span.clone()];
        let mut call_end = 0;
        for open in (1..tokens.len()).filter(|at| tokens[*at].nesting() == 1) {
            let before = &tokens[open - 1];
            let inside = enclosed(tokens, open);
            let is_call = names.contains(&before.text) && tokens[open].is("(");
            let is_row =
                before.is_any(&["(", "[", "{", ","]) && !inside.iter().any(Token::asserts) || before.has(Tag::Row);
            // A list within an argument is part of that argument.
            if !is_call && (!is_row || open < call_end) || inside.len() > 2000 {
                continue;
            }
            call_end = if is_call { call_end.max(open + inside.len()) } else { call_end };
            let inputs: Vec<_> = items(inside)
                .into_iter()
                .map(|item| texts(&code.constants(item)))
                .filter(|values| !values.is_empty())
                .collect();
            // The next clause may hold the expected value, as in `got := f(3)` and then `if got != 4`.
            let own = clauses.partition_point(|clause| clause.end <= span.start + open);
            let near = clauses.get(own).map_or(0..0, |clause| {
                clause.start
                    ..clauses
                        .get(own + 1)
                        .filter(|_| !code.tokens[clause.clone()].iter().any(Token::asserts))
                        .unwrap_or(clause)
                        .end
            });
            let line = code.source.line_of(tokens[open].range.start);
            let cited = format!(
                "{}:{line} has `{}`",
                code.source.path,
                code.quote(&tokens[open - usize::from(is_call)..(open + inside.len() + 2).min(tokens.len())])
            );
            let around = texts(&code.constants(if is_call { &code.tokens[near] } else { inside }));
            if !inputs.is_empty() {
                examples.push(Example { inputs, around, cited });
            }
        }
        // Some tables have each row as one string.
        for row in tokens
            .iter()
            .filter(|token| token.kind == Lexeme::Text && tokens.iter().take(40).any(|token| token.has(Tag::TextRows)))
        {
            let around: Vec<_> = row.text.split(',').map(|part| part.trim().to_owned()).collect();
            let cited = format!("{}:{} has `{}`", code.source.path, code.source.line_of(row.range.start), row.text);
            examples.push(Example { inputs: around.iter().map(|value| vec![value.clone()]).collect(), around, cited });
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
            if input
                .iter()
                .all(|value| rest.iter().position(|constant| *constant == value).map(|at| rest.remove(at)).is_some())
            {
                left = rest;
            }
        }
        let squeezed = |values: &[String]| values.concat().replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let is_joined = squeezed(constants).len() > 1 && squeezed(constants) == squeezed(&self.inputs.concat());
        !constants.is_empty() && (left.is_empty() || is_joined)
    }

    pub(crate) fn expects(&self, constants: &[String]) -> bool {
        !constants.is_empty() && constants.iter().all(|value| self.around.contains(value))
    }
}
