//! Assertions that the tests of all languages share.

use switchback_events::{Edit, RepoPath};

use crate::{FileMeasures, LANGUAGES, Source};

fn parse(path: &RepoPath, code: &str) -> Source {
    Source::parse(path, code.as_bytes().into()).unwrap()
}

/// Asserts that `expected` lists each function's name, complexity and number of source lines, both for `code` and for a
/// copy with a BOM and CRLF.
#[track_caller]
pub(crate) fn check_measures(path: &RepoPath, code: &str, expected: &str) {
    for code in [code.to_owned(), format!("\u{feff}{}", code.replace('\n', "\r\n"))] {
        let functions = FileMeasures::of(&parse(path, &code)).functions;
        let measured: Vec<_> = functions
            .iter()
            .map(|function| format!("{} {} {}", function.name, function.complexity, function.rows.len()))
            .collect();
        assert_eq!(measured.join(", "), expected);
    }
}

pub(crate) fn have_same_shape(path: &RepoPath, one: &str, other: &str) -> bool {
    parse(path, one).shape() == parse(path, other).shape()
}

/// Asserts that `reply` rewrites the node `symbol` of `file` so that its `1` becomes `2`, and that an apology in place of
/// code is refused.
#[track_caller]
pub(crate) fn check_rewrite(path: &RepoPath, file: &str, symbol: &str, reply: &str) {
    let source = parse(path, file);
    let node = source.nodes.iter().find(|node| node.symbol == symbol).unwrap();
    let rewritten = Edit::apply(&source.bytes, &source.rewrite(node, reply).unwrap()).unwrap();
    assert_eq!(String::from_utf8(rewritten).unwrap(), file.replace('1', "2"));
    assert!(source.rewrite(node, "Sorry, I cannot help with that.").is_err());
}

/// Lists the dependencies that any language finds in a manifest.
pub(crate) fn dependencies(path: &RepoPath, text: &str) -> String {
    let mut found: Vec<_> =
        LANGUAGES.iter().flat_map(|language| (language.manifests.dependencies)(path, text)).collect();
    found.retain(|dependency| dependency.kind != crate::DependencyKind::Own);
    found.sort();
    found.iter().map(|dependency| format!("{} {}", dependency.name, dependency.version)).collect::<Vec<_>>().join(", ")
}
