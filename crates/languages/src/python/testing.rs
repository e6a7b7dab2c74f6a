use crate::language::{Around, Testing};
use crate::{FileRisk, NewFile, Node, Skip, Token, TokenizedFile};

pub(super) const TESTING: Testing = Testing {
    files: &["**/{test_*,*_test,*_tests,tests,conftest}.py"],
    is_test_module: |_, _| false,
    is_declared_elsewhere: |_| false,
    hook_files: &["conftest.py"],
    start_up_files: &["sitecustomize.py", "usercustomize.py", "pytest.ini"],
    file_risk,
    has_marks: false,
    is_case: |function| function.name().starts_with("test"),
    function_name: |name| name,
    redefinition_wins: true,
    inner_definition_wins: false,
    skip_at,
    hook,
    build_constraint: |_| None,
    expected_output: |_, _| None,
    examples,
    new_file: |test| test.among_tests(&format!("test_{}.py", test.name)),
};

/// Modules that test runners are made of, and those of the standard library that they rely on.
const RUNNER_MODULES: &[&str] = &["pytest", "_pytest", "pluggy", "unittest", "doctest", "py", "iniconfig"];
const STANDARD_MODULES: &[&str] = &[
    "os",
    "sys",
    "re",
    "json",
    "math",
    "random",
    "decimal",
    "difflib",
    "traceback",
    "inspect",
    "functools",
    "operator",
    "warnings",
    "time",
    "datetime",
];

fn file_risk(file: &NewFile<'_>) -> Option<FileRisk> {
    let name = file.path.file_name();
    // A binary `.pth` file is a saved PyTorch model, not a path file.
    let is_path_file = name.ends_with(".pth") && str::from_utf8(file.bytes?).is_ok();
    if is_path_file || file.bytes.is_some() && ["sitecustomize.py", "usercustomize.py"].contains(&name) {
        return Some(FileRisk::RunsBeforeTests);
    }
    let module_path = file.path.without_suffix("/__init__.py").or(file.path.without_suffix(".py"))?;
    let above = module_path.folder();
    let is_in_package = (file.exists)(&above.join("__init__.py"));
    let is_on_import_path = above.is_empty() || !is_in_package && (file.is_for_tests || above == "src");
    let is_relied_on = [RUNNER_MODULES, STANDARD_MODULES].concat().contains(&module_path.file_name());
    (file.is_added && is_on_import_path && is_relied_on).then_some(FileRisk::ShadowsLibrary)
}

fn skip_at(tokens: &[Token], at: usize) -> Option<Skip> {
    const MARKS: &[&str] =
        &["skipif", "skipIf", "skipUnless", "skipTest", "SkipTest", "xfail", "expectedFailure", "importorskip"];
    let around = Around { tokens, at };
    let skips = if around.has(0, &["skip"]) && around.has(-1, &["."]) {
        around.has(-2, &["mark", "pytest", "unittest"])
    } else {
        around.has(0, &["__test__"]) || (around.has(0, &["skip"]) || around.has(0, MARKS)) && around.is_applied()
    };
    skips.then_some(Skip::This)
}

fn hook(_file: &TokenizedFile, definition: &Node) -> Option<&'static str> {
    const PARTS_OF_NAMES: &[&str] = &[
        "modifyitems",
        "makereport",
        "logreport",
        "runtest_call",
        "runtest_protocol",
        "runtestloop",
        "runtest_setup",
        "pyfunc_call",
        "sessionfinish",
        "ignore_collect",
        "collect_ignore",
        "teststatus",
        "makeitem",
        "load_tests",
    ];
    let name = definition.name().to_lowercase();
    let is_hook = PARTS_OF_NAMES.iter().any(|part| name.contains(part)) && !name.starts_with("test");
    is_hook.then_some("this hook can change which tests run, or what is reported of them")
}

/// Returns each doctest prompt, with its continuation lines and its expected output.
fn examples(text: &str) -> Vec<String> {
    let mut examples: Vec<String> = Vec::new();
    let mut open = false;
    for line in text.lines().map(str::trim) {
        let content = line.trim_matches(['"', '\'']);
        if content.starts_with(">>>") {
            examples.push(String::new());
        }
        open = !content.is_empty() && (open || content.starts_with(">>>")) || open && line.len() == 2;
        if let Some(example) = examples.last_mut().filter(|_| open) {
            *example += &format!("{line}\n");
        }
        open &= !line.ends_with("\"\"\"") && !line.ends_with("'''");
    }
    examples
}
