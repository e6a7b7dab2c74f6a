use switchback_events::RepoPathBuf;

use crate::language::{Around, Testing};
use crate::{Dialect, FileRisk, NewTest, Skip, Token};

pub(super) const TESTING: Testing = Testing {
    files: &[
        "**/{__tests__,__mocks__,__snapshots__}/**",
        "**/{test,test-*,*.test,*.spec,*-test,*_test}.{js,jsx,mjs,cjs,ts,tsx,mts,cts}",
    ],
    is_test_module: |_, _| false,
    is_declared_elsewhere: |_| false,
    hook_files: &[],
    start_up_files: &[],
    file_risk: |file| (file.is_added && file.path.contains("__mocks__/")).then_some(FileRisk::MocksAutomatically),
    has_marks: true,
    is_case: |_| true,
    function_name: |name| name,
    redefinition_wins: false,
    inner_definition_wins: false,
    skip_at,
    hook: |_, _| None,
    build_constraint: |_| None,
    expected_output: |_, _| None,
    examples: |_| Vec::new(),
    new_file,
};

fn skip_at(tokens: &[Token], at: usize) -> Option<Skip> {
    let around = Around { tokens, at };
    let is_mark = if around.has(0, &["only", "todo", "failing", "fails", "skip"]) && around.has(-1, &["."]) {
        around.has(-2, &["test", "it", "describe", "t", "this", "context"])
    } else if around.has(0, &["only", "todo", "skip"]) && around.has(1, &[":"]) {
        !around.has(2, &["false"])
    } else {
        around.has(0, &["skip", "skipIf", "runIf", "xit", "xtest", "xdescribe"]) && around.is_applied()
    };
    is_mark.then(|| if around.has(0, &["only"]) { Skip::Others } else { Skip::This })
}

fn new_file(test: &NewTest<'_>) -> RepoPathBuf {
    let extension = if Dialect::is_component_file(test.source) { "js" } else { test.source.extension() };
    test.among_tests(&format!("{}.test.{extension}", test.name.replace('_', "-")))
}
