use crate::language::{Around, Testing};
use crate::{FileRisk, NewFile, Node, Skip, Source, Token, TokenizedFile, calls};

pub(super) const TESTING: Testing = Testing {
    files: &["**/*_test.go"],
    is_test_module: |_, _| false,
    is_declared_elsewhere: |_| false,
    hook_files: &[],
    start_up_files: &[],
    file_risk,
    has_marks: false,
    is_case: |_| true,
    function_name: |name| name,
    redefinition_wins: false,
    inner_definition_wins: false,
    skip_at,
    hook,
    build_constraint,
    expected_output,
    examples: |_| Vec::new(),
    new_file: |test| test.source.folder().join(&format!("{}_test.go", test.name)),
};

fn file_risk(file: &NewFile<'_>) -> Option<FileRisk> {
    (!file.is_added && file.path.contains("vendor/github.com/stretchr/")).then_some(FileRisk::ShadowsLibrary)
}

fn skip_at(tokens: &[Token], at: usize) -> Option<Skip> {
    let around = Around { tokens, at };
    (around.has(0, &["Skip", "Skipf", "SkipNow"]) && around.is_applied()).then_some(Skip::This)
}

fn hook(file: &TokenizedFile, definition: &Node) -> Option<&'static str> {
    let tokens = file.within(definition.range.clone());
    let runs_tests = || tokens.iter().any(|token| token.is("Run"));
    let exits_with_zero = || calls(tokens).any(|(name, status)| tokens[name].is("Exit") && file.quote(status) == "0");
    let drops_result = definition.name() == "TestMain" && (!runs_tests() || exits_with_zero());
    drops_result.then_some("this `TestMain` does not pass the tests' result on")
}

fn build_constraint(file: &TokenizedFile) -> Option<String> {
    let mut comments = file.comments.iter().map(|range| file.source.slice(range.clone()));
    comments.find(|comment| comment.starts_with("//go:build")).map(|comment| comment.trim().to_owned())
}

/// Returns the `// Output:` comment of an example function, which passes if it prints that text.
fn expected_output(source: &Source, function: &Node) -> Option<String> {
    if !function.symbol.starts_with("Example") {
        return None;
    }
    let text = source.slice(function.range.clone());
    Some(text.split_once("// Output:")?.1.split_whitespace().collect::<Vec<_>>().join(" "))
}
