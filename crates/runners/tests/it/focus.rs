//! A suite that is focused on one file runs its tests, and no others.

use super::*;

/// The first of `files` is put in focus.
#[track_caller]
pub(crate) fn check(files: &[(&str, &str)], argv: &[&str], expected: &str) {
    let fixture = Fixture::new(files);
    let whole = fixture.suite(argv, SandboxSettings::default());
    assert!(whole.runner().can_select_files());
    let part = whole.focused_on(vec![files[0].0.into()]);
    let report = run(&part, part.base(), Mode::Cold);
    assert_eq!(outcomes(&report), expected);
    assert!(!report.command_succeeded, "a part of the suite does not stand for the command");
}

#[test]
fn cargo() {
    let files = [
        ("src/near.rs", "#[cfg(test)]\nmod tests {\n    #[test]\n    fn near() {}\n}\n"),
        ("src/lib.rs", "//! ```\n//! panic!();\n//! ```\nmod near;\n#[test]\nfn far() {}\n"),
        MANIFEST,
    ];
    check(&files, &["cargo", "test"], "src/lib.rs::near::tests::near Passed\n");
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn go() {
    let file = |name: &str| format!("package p\n\nimport \"testing\"\n\nfunc {name}(t *testing.T) {{}}\n");
    let files = [
        ("a/near_test.go", &*file("TestNear")),
        ("a/far_test.go", &file("TestFar")),
        ("b/namesake_test.go", &file("TestNear")),
        ("go.mod", "module example.com/demo\n\ngo 1.19\n"),
    ];
    check(&files, &[&go_tool(), "test", "./..."], "a::TestNear Passed\n");
}

fn go_tool() -> String {
    let own = Path::new(&tool("python")).with_file_name("../go/bin/go");
    if own.exists() { own.to_str().unwrap().into() } else { "go".into() }
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn node() {
    let test = "require('node:test')('runs', () => {});\n";
    check(&[("near.test.js", test), ("far.test.js", test)], &["node", "--test"], "near.test.js::runs Passed\n");
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn go_names_a_failed_test_as_it_runs() {
    let test = "package p\n\nimport \"testing\"\n\nfunc TestRed(t *testing.T) { t.Fail() }\n";
    let fixture = Fixture::new(&[("a/a_test.go", test), ("go.mod", "module example.com/demo\n\ngo 1.19\n")]);
    assert_eq!(
        early_failures(&fixture.suite(&[&go_tool(), "test", "./..."], SandboxSettings::default())),
        ["a::TestRed"]
    );
}

#[test]
#[ignore = "second tier: it is slow"]
fn only_the_chosen_doc_tests_run_and_they_keep_their_numbers() {
    let example = |mark: &str, code: &str| format!("{mark} ```\n{mark} {code}\n{mark} ```\n");
    let marking = r#"std::fs::write("ran", "").unwrap();"#;
    let code = [
        &example("//!", "demo::one();"),
        &example("///", "demo::one();"),
        &example("///", "assert_eq!(demo::one(), 2);"),
        "pub fn one() -> u8 { 1 }\n",
        &example("///", marking),
        "pub fn two() {}\n#[test] fn red() { panic!() }\n",
    ];
    let fixture = Fixture::new(&[MANIFEST, ("src/lib.rs", &code.concat()), ("ran", "not yet")]);
    let suite = fixture.cargo();
    let only = |id: &str| {
        let plan = TestPlan { tests: Some(vec![id.into()]), ..plan(Mode::Cold) };
        suite.run(suite.base(), &plan, &Cancel::default()).unwrap()
    };
    let has_marked = |report: &Report| report.written.contains(&"ran".into());
    let report = only("src/lib.rs - one (doc 2)");
    assert_eq!(outcomes(&report), "src/lib.rs - one (doc 2) Failed at src/lib.rs:7\n");
    assert!(!has_marked(&report) && has_marked(&only("src/lib.rs - two (doc 1)")));
    assert_eq!(outcomes(&only("src/lib.rs - (doc 1)")), "src/lib.rs - (doc 1) Passed\n");
    assert_eq!(early_failures(&suite), ["src/lib.rs::red"]);
}
