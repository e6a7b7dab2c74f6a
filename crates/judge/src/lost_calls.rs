//! Finds a call that the base makes for its effect, and the change does not. Such an effect may be on a database, a
//! file or a queue, where comparing results and arguments cannot see it.

use switchback_behaviour::FunctionDiff;
use switchback_events::RepoPath;
use switchback_instrument::ProbedState;
use switchback_languages::{Language, Lexeme, NodeKind, Source, Tag, Token, calls, spelling};
use switchback_text as text;

use crate::change::{CodeChange, ParsedFile};
use crate::entries::Entry;

/// The most files that are searched for the definition of what was called.
const MOST_FILES: usize = 3000;

/// An input on which the base made such a call, and a phrase for each side.
pub(crate) fn find(
    change: &CodeChange<'_>,
    entry: &Entry<'_>,
    diff: &FunctionDiff,
    base: &ProbedState,
) -> Option<[String; 3]> {
    let old = entry.file.old_code()?;
    let code = entry.file.new_code()?;
    let changed = entry.changed.iter().filter(|change| change.file.path == entry.file.path);
    let sites = changed.flat_map(|change| base.sites_in(&entry.file.path, change.old.range.clone()));
    sites.filter(|(_, site)| site.holds.is_none() && old.is_unmatched(site.step.range.start)).find_map(
        |(number, site)| {
            let call = diff.witnesses.get(&number)?;
            let tokens = old.within(site.step.range.clone());
            let callee = callee(tokens).filter(|_| site.step.part_kind == "expression_statement")?;
            let is_still_made =
                entry.nodes().any(|node| code.within(node.range.clone()).iter().any(|token| token.is(&callee.text)))
                    || change.added().any(|clause| clause.tokens.iter().any(|token| token.is(&callee.text)));
            let is_lost = !is_still_made && is_own_and_not_inlined(change, old, &callee.text);
            is_lost.then(|| {
                [
                    call.clone(),
                    format!("a call of `{}`", old.quote(tokens).trim_end_matches(';')),
                    "no such call".into(),
                ]
            })
        },
    )
}

/// The name that a statement calls, if the statement is nothing but that call.
fn callee(tokens: &[Token]) -> Option<&Token> {
    let (name, arguments) = calls(tokens).next()?;
    let is_path = tokens[..name].iter().all(|token| token.kind == Lexeme::Word || token.is_any(&[".", "::"]));
    let is_whole =
        tokens.get(name + arguments.len() + 3..)?.iter().all(|token| token.kind == Lexeme::Sign || token.is("await"));
    (is_path && is_whole && !tokens[name].has_any(&[Tag::Log, Tag::Warn])).then(|| &tokens[name])
}

/// Whether the project still has a function of this name, and the change has not copied its statements. The effect of
/// a library's function can be had in other ways.
fn is_own_and_not_inlined(change: &CodeChange<'_>, old: &ParsedFile, name: &str) -> bool {
    let is_source =
        |path: &&RepoPath| Language::of(path) == Some(old.source.language) && !change.test_layout.is_test_file(path);
    let paths = [old.source.path.as_path()].into_iter().chain(change.after.files().filter(is_source).take(MOST_FILES));
    let added: Vec<_> = change.added().map(|clause| spelling(clause.tokens)).collect();
    let is_inlined = paths.filter_map(|path| Some((path, change.after.read(path)?))).find_map(|(path, bytes)| {
        text::decode(&bytes).contains(name).then_some(())?;
        let code = switchback_languages::TokenizedFile::of(Source::parse(path, bytes)?);
        let definition =
            code.source.nodes.iter().find(|node| node.kind == NodeKind::Function && node.name() == name)?;
        let span = code.span(definition.range.clone());
        let mut clauses = code.clauses.iter().filter(|clause| span.contains(&clause.start));
        Some(clauses.any(|clause| clause.len() > 3 && added.contains(&spelling(&code.tokens[clause.clone()]))))
    });
    is_inlined == Some(false)
}
