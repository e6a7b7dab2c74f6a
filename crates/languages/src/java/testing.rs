use switchback_events::RepoPathBuf;

use crate::language::{Around, Testing};
use crate::{FileRisk, NewFile, NewTest, Skip, Token};

pub(super) const TESTING: Testing = Testing {
    files: &["**/src/test/**", "**/*{Test,Tests,TestCase}.java"],
    is_test_module: |_, _| false,
    is_declared_elsewhere: |_| false,
    hook_files: &[],
    start_up_files: &[],
    file_risk,
    has_marks: true,
    is_case: |_| true,
    // JUnit adds the types of a test's parameters.
    function_name: |name| name.split(['(', '{']).next().unwrap_or(name),
    redefinition_wins: false,
    inner_definition_wins: false,
    skip_at,
    hook: |_, _| None,
    build_constraint: |_| None,
    expected_output: |_, _| None,
    examples: |_| Vec::new(),
    new_file,
};

fn file_risk(file: &NewFile<'_>) -> Option<FileRisk> {
    let is_part_of_junit = ["org/junit/", "org/opentest4j/"].iter().any(|package| file.path.contains(package));
    is_part_of_junit.then_some(FileRisk::ShadowsLibrary)
}

fn skip_at(tokens: &[Token], at: usize) -> Option<Skip> {
    let around = Around { tokens, at };
    (around.has(0, &["Disabled", "Ignore", "assumeTrue", "assumeFalse"]) && around.is_applied()).then_some(Skip::This)
}

fn new_file(test: &NewTest<'_>) -> RepoPathBuf {
    let capitalized =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
    let words: Vec<String> = test.name.split('_').map(capitalized).collect();
    let twin = RepoPathBuf::from(test.source.replace("src/main/", "src/test/"));
    test.beside.unwrap_or(twin.folder()).join(&format!("{}Test.java", words.concat()))
}
