//! Mocha and Bun, against the real tools.

use std::os::unix::fs::symlink;
use std::path::Path;

use switchback_cancel::Cancel;
use switchback_runners::{Mode, TestPlan};
use switchback_sandbox::SandboxSettings;

use crate::{Fixture, early_failures, edited, outcomes, plan, run, tool};

const TESTS: &str = r#"const assert = require("node:assert");
describe("cart", () => {
  it("adds", () => assert.equal(1 + 1, 2));
  it("pays", () => assert.equal(1, 2));
  it.skip("ships", () => {});
});
describe("stock", () => {
  (globalThis.before ?? beforeAll)(() => { throw new Error("no stock"); });
  it("counts", () => {});
});
"#;

fn cart(files: &[(&str, &str)]) -> Fixture {
    let others = [("test/cart.test.js", TESTS), ("test/other.test.js", "it('works', () => {});")];
    let fixture = Fixture::new(&[&others, files].concat());
    symlink(Path::new(&tool("python")).with_file_name("../node_modules"), fixture.dir.path().join("node_modules"))
        .unwrap();
    fixture
}

/// The outcomes of the whole suite, and then those of a run that asks for one test.
fn check(files: &[(&str, &str)], command: &[&str]) -> String {
    let fixture = cart(files);
    let suite = fixture.suite(command, SandboxSettings::default());
    let whole = outcomes(&run(&suite, suite.base(), Mode::Cold));
    let one = TestPlan { tests: Some(vec!["test/other.test.js::works".into()]), ..plan(Mode::Cold) };
    let state = edited(suite.base(), "test/cart.test.js", "1, 2));\n  it.skip", "1, process.exit(7)));\n  it.skip");
    format!("{whole}---\n{}", outcomes(&suite.run(&state, &one, &Cancel::default()).unwrap()))
}

#[test]
#[ignore = "second tier: needs Mocha"]
fn mocha_reports_each_test_whatever_its_settings_say() {
    let settings = r#"{ "bail": true, "reporter": "dot", "spec": "test/*.js" }"#;
    let manifest = r#"{ "scripts": { "test": "mocha --reporter spec" } }"#;
    insta::assert_snapshot!(check(&[(".mocharc.json", settings), ("package.json", manifest)], &[]), @r#"
    test/cart.test.js::cart::adds Passed
    test/cart.test.js::cart::pays Failed at test/cart.test.js:4
    test/cart.test.js::cart::ships Skipped
    test/cart.test.js::stock::"before all" hook for "counts" Unloadable at test/cart.test.js:8
    test/other.test.js::works Passed
    ---
    test/other.test.js::works Passed
    "#);
}

#[test]
#[ignore = "second tier: needs Mocha"]
fn mocha_names_a_failed_file_before_it_ends() {
    let fixture = cart(&[("package.json", r#"{ "scripts": { "test": "mocha" } }"#)]);
    assert_eq!(early_failures(&fixture.suite(&[], SandboxSettings::default())), ["test/cart.test.js"]);
}

#[test]
#[ignore = "second tier: needs Bun"]
fn bun_reports_each_test() {
    let bun = Path::new(&tool("python")).with_file_name("../node_modules/.bin/bun");
    insta::assert_snapshot!(check(&[("test/broken.test.js", "require('./gone');")], &[bun.to_str().unwrap(), "test"]), @r#"
    test/broken.test.js Unloadable
    test/cart.test.js::cart::adds Passed
    test/cart.test.js::cart::pays Failed at test/cart.test.js:4
    test/cart.test.js::cart::ships Skipped
    test/cart.test.js::stock Unloadable at test/cart.test.js:8
    test/other.test.js::works Passed
    ---
    test/other.test.js::works Passed
    "#);
}

#[test]
#[ignore = "second tier: needs Node.js"]
fn a_title_with_the_time_in_it_keeps_its_first_id() {
    let test =
        "const { test } = require('node:test');\ntest(`at ${Date.now()}`, () => {});\ntest('size 1', () => {});\n";
    let fixture = Fixture::new(&[("a.test.js", test)]);
    let suite = fixture.suite(&["node", "--test"], SandboxSettings::default());
    let first = outcomes(&run(&suite, suite.base(), Mode::Cold));
    let other_size = edited(suite.base(), "a.test.js", "size 1", "size 2");
    assert_eq!(outcomes(&run(&suite, &other_size, Mode::Cold)), first.replace("size 1", "size 2"));
}

#[test]
#[ignore = "second tier: needs Turborepo and Mocha"]
fn turborepo_runs_every_package_past_a_red_one() {
    let member = |name: &str| format!(r#"{{ "name": "{name}", "scripts": {{ "test": "mocha" }} }}"#);
    let root = r#"{ "name": "all", "packageManager": "npm@10.0.0", "workspaces": ["a", "b"],
                    "scripts": { "test": "turbo run test --concurrency=1" } }"#;
    let fixture = Fixture::new(&[
        ("package.json", root),
        ("package-lock.json", r#"{ "lockfileVersion": 3, "packages": {} }"#),
        ("turbo.json", r#"{ "tasks": { "test": {} } }"#),
        ("a/package.json", &member("a")),
        ("a/test/a.js", "it('fails', () => require('node:assert').fail());"),
        ("b/package.json", &member("b")),
        ("b/test/b.js", "it('fails', () => require('node:assert').fail());"),
    ]);
    symlink(Path::new(&tool("python")).with_file_name("../node_modules"), fixture.dir.path().join("node_modules"))
        .unwrap();
    let suite = fixture.suite(&[], SandboxSettings::default());
    assert_eq!(
        outcomes(&run(&suite, suite.base(), Mode::Cold)),
        "a/test/a.js::fails Failed at a/test/a.js:1\nb/test/b.js::fails Failed at b/test/b.js:1\n"
    );
}

#[test]
#[ignore = "second tier: needs Node.js"]
fn tests_see_the_users_own_settings_for_colour() {
    let test = "require('node:test')('colours', () => require('node:assert').ok(process.env.FORCE_COLOR));";
    let fixture = Fixture::new(&[("a.test.js", test)]);
    let suite = fixture.suite(&["env", "FORCE_COLOR=1", "node", "--test"], SandboxSettings::default());
    assert_eq!(outcomes(&run(&suite, suite.base(), Mode::Cold)), "a.test.js::colours Passed\n");
}

#[test]
#[ignore = "second tier: needs Jest and Vitest"]
fn chosen_files_narrow_a_command_that_selects_files_of_its_own() {
    for command in ["jest unit", "vitest run --globals unit"] {
        let test = "it('works', () => {});";
        let manifest = format!(r#"{{ "scripts": {{ "test": "{command}" }} }}"#);
        let files =
            [("unit/a.test.js", test), ("unit/b.test.js", test), ("slow/c.test.js", test), ("package.json", &manifest)];
        let fixture = Fixture::new(&files);
        symlink(Path::new(&tool("python")).with_file_name("../node_modules"), fixture.dir.path().join("node_modules"))
            .unwrap();
        let suite = fixture.suite(&[], SandboxSettings::default());
        let part = suite.focused_on(vec!["unit/a.test.js".into(), "slow/c.test.js".into()]);
        assert_eq!(outcomes(&run(&part, part.base(), Mode::Cold)), "unit/a.test.js::works Passed\n", "{command}");
    }
}
