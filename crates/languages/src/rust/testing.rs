use switchback_events::{RepoPath, RepoPathBuf};

use super::modules::parent_files;
use crate::language::{Around, Testing};
use crate::{NewTest, NodeKind, ReadFile, Skip, Source, Token};

pub(super) const TESTING: Testing = Testing {
    files: &["**/{test,tests,*_test,*_tests}.rs"],
    is_test_module,
    is_declared_elsewhere: |path| !path.contains("tests/"),
    hook_files: &[],
    start_up_files: &[],
    file_risk: |_| None,
    has_marks: true,
    is_case: |_| true,
    function_name: |name| name,
    redefinition_wins: false,
    inner_definition_wins: true,
    skip_at,
    hook: |_, _| None,
    build_constraint: |_| None,
    expected_output: |_, _| None,
    examples,
    new_file,
};

/// Whether a file is a module that its parent declares under `#[cfg(test)]`.
fn is_test_module(path: &RepoPath, read: ReadFile<'_>) -> bool {
    let Some(name) = path.without_suffix("/mod.rs").or(path.without_suffix(".rs")).map(RepoPath::file_name) else {
        return false;
    };
    // Search the text first, since parsing every parent would be slow.
    let may_declare = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let before = text.split_once(&format!("mod {name};")).map(|(before, _)| before);
        before.and_then(|before| before.rsplit([';', '}']).next()).is_some_and(|attributes| attributes.contains("test"))
    };
    let parse = |parent: RepoPathBuf| Source::parse(&parent, read(&parent).filter(|bytes| may_declare(bytes))?);
    let mut nodes = parent_files(path).into_iter().filter_map(parse).flat_map(|parent| parent.nodes);
    nodes.any(|node| node.kind == NodeKind::Import && node.symbol == name && node.test)
}

fn skip_at(tokens: &[Token], at: usize) -> Option<Skip> {
    let around = Around { tokens, at };
    let is_in_attribute = around.has(-1, &["[", ","]) && around.has(1, &["]", "=", "(", ")"]);
    (around.has(0, &["ignore", "should_panic"]) && is_in_attribute).then_some(Skip::This)
}

fn new_file(test: &NewTest<'_>) -> RepoPathBuf {
    let package = test.source.rsplit_once("src/").map_or("", |(package, _)| package);
    RepoPath::new(package).join(&format!("tests/{}.rs", test.name))
}

/// The fenced blocks of doc comments.
fn examples(text: &str) -> Vec<String> {
    let docs = text.lines().filter_map(|line| line.trim().strip_prefix("///").or(line.trim().strip_prefix("//!")));
    docs.map(str::trim).collect::<Vec<_>>().join("\n").split("```").skip(1).step_by(2).map(str::to_owned).collect()
}
