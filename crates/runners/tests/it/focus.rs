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
    let own = Path::new(&tool("python")).with_file_name("../go/bin/go");
    let go = if own.exists() { own.to_str().unwrap() } else { "go" };
    check(&files, &[go, "test", "./..."], "a::TestNear Passed\n");
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn node() {
    let test = "require('node:test')('runs', () => {});\n";
    check(&[("near.test.js", test), ("far.test.js", test)], &["node", "--test"], "near.test.js::runs Passed\n");
}
