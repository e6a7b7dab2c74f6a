//! Runners that stay alive from one state to the next give what a cold run gives.

use std::os::unix::fs::symlink;

use switchback_events::{FailureKind, PseudoTest, TestId};

use super::*;

/// One test of a project, and the piece of its code that is edited.
struct Subject {
    suite: Suite,
    test: TestId,
    path: &'static str,
}

impl Subject {
    fn run(&self, code: &str, mode: Mode) -> Report {
        let state = edited(self.suite.base(), self.path, "return a - b;", code);
        let short = TimeLimit::seconds(1, 20);
        let plan = TestPlan { mode, ..TestPlan::only([self.test.clone()], Timeouts::new(short, short, short)) };
        self.suite.run(&state, &plan, &Cancel::default()).unwrap()
    }

    /// How the test ends in the server. Only a cold run reports on the command.
    fn warm(&self, code: &str, mode: Mode) -> Option<FailureKind> {
        let report = self.run(code, mode);
        assert!(!report.passed(&PseudoTest::Run.id()), "`{code}` got a cold run: {}", outcomes(&report));
        assert_eq!(report.passed(&self.test), report.failures().next().is_none(), "{}", outcomes(&report));
        report.failures().next().map(|(_, failure)| failure.kind)
    }

    /// Each of the `spoilers` fails the test, and leaves something behind that would fail it for the right code too.
    fn check(&self, spoilers: &[&str]) {
        assert_eq!(self.warm("return a + b;", Mode::Host), None);
        for mode in [Mode::Fast, Mode::Repeat] {
            assert_eq!(self.warm("return a + b;", mode), None);
            assert_eq!(self.warm("return a * b;", mode), Some(FailureKind::Failed));
            for spoiler in spoilers {
                assert_eq!(self.warm(spoiler, mode), Some(FailureKind::Failed));
                assert_eq!(self.warm("return a + b;", mode), None, "after `{spoiler}`");
            }
            assert_eq!(self.warm("return a - b;", mode), Some(FailureKind::Failed));
        }
        assert_eq!(self.warm("while (a > 0) {} return 0;", Mode::Fast), Some(FailureKind::Hung { proven: false }));
        assert_eq!(self.warm("return b + a;", Mode::Fast), None);
    }
}

fn javascript(fixture: &Fixture) -> Subject {
    symlink(Path::new(&tool("python")).with_file_name("../node_modules"), fixture.dir.path().join("node_modules"))
        .unwrap();
    Subject {
        suite: fixture.suite(&[], SandboxSettings::default()),
        test: "calc.test.js::calc::adds (1)".into(),
        path: "calc.js",
    }
}

const JAVASCRIPT_TESTS: &str = "describe('calc', () => {
  it('adds (1)', () => assert.equal(add(2, 3) + calls.length + (globalThis.offset ?? 0), 5));
  it('is red', () => assert.equal(1, 2));
});";
const FAILS_TO_LOAD: &str = "} throw new Error('at once'); {";
const JAVASCRIPT_SPOILERS: &[&str] = &["calls.push(1); return 5;", "globalThis.offset = 1; return 5;"];

fn commonjs(script: &str, imports: &str) -> [(&'static str, String); 3] {
    [
        ("package.json", format!(r#"{{ "scripts": {{ "test": "{script}" }} }}"#)),
        ("calc.js", "const calls = [];\nfunction add(a, b) { return a - b; }\nmodule.exports = { add, calls };".into()),
        (
            "calc.test.js",
            format!(
                "{imports} const assert = require('assert'); const {{ add, calls }} = require('./calc');\n{JAVASCRIPT_TESTS}"
            ),
        ),
    ]
}

fn borrowed<'a>(files: &'a [(&'a str, String)]) -> Vec<(&'a str, &'a str)> {
    files.iter().map(|(path, text)| (*path, &**text)).collect()
}

#[test]
#[ignore = "second tier: needs Vitest"]
fn vitest() {
    let imports =
        "import assert from 'assert'; import { describe, it } from 'vitest'; import { add, calls } from './calc';";
    let files = [
        ("package.json", r#"{ "type": "module", "scripts": { "test": "vitest run" } }"#),
        ("calc.js", "export const calls = [];\nexport function add(a, b) { return a - b; }"),
        ("calc.test.js", &format!("{imports}\n{JAVASCRIPT_TESTS}")),
    ];
    for fixture in Fixture::each(&files) {
        let subject = javascript(&fixture);
        subject.check(JAVASCRIPT_SPOILERS);
        assert_eq!(subject.warm(FAILS_TO_LOAD, Mode::Fast), Some(FailureKind::Unloadable));
        assert_eq!(early_failures(&subject.suite), ["calc.test.js"]);
    }
}

#[test]
#[ignore = "second tier: needs Vitest"]
fn vitest_sees_a_change_to_a_file_that_node_itself_loads() {
    let fixture = Fixture::new(&borrowed(&commonjs("vitest run --globals", "")));
    let subject = javascript(&fixture);
    assert_eq!(subject.warm("return a * b;", Mode::Fast), Some(FailureKind::Failed));
    assert_eq!(subject.warm("return a + b;", Mode::Fast), None);
}

#[test]
#[ignore = "second tier: needs Jest"]
fn jest() {
    let fixture = Fixture::new(&borrowed(&commonjs("jest", "")));
    let subject = javascript(&fixture);
    subject.check(JAVASCRIPT_SPOILERS);
    assert_eq!(subject.warm(FAILS_TO_LOAD, Mode::Fast), Some(FailureKind::Unloadable));
    assert_eq!(early_failures(&subject.suite), ["calc.test.js"]);
}

#[test]
#[ignore = "second tier: needs Jest"]
fn jest_gives_a_changed_file_to_babel_if_that_has_settings() {
    let plugin = "() => ({ visitor: { Identifier({ node }) { if (node.name === 'second') node.name = 'b'; } } })";
    let settings = ("babel.config.js", format!("module.exports = {{ plugins: [{plugin}] }};"));
    let fixture = Fixture::new(&borrowed(&[&commonjs("jest", "")[..], &[settings]].concat()));
    assert_eq!(javascript(&fixture).warm("return a + second;", Mode::Fast), None);
}

#[test]
#[ignore = "second tier: needs npm"]
fn node() {
    let files = commonjs("node --test", "const { describe, it } = require('node:test');");
    let fixture = Fixture::new(&borrowed(&files));
    let subject = javascript(&fixture);
    subject.check(JAVASCRIPT_SPOILERS);
    assert_eq!(early_failures(&subject.suite), ["calc.test.js"]);
}

#[test]
#[ignore = "second tier: needs npm"]
fn a_server_takes_a_new_file_only_if_it_holds_tests() {
    let fixture = Fixture::new(&borrowed(&commonjs("node --test", "")));
    let Subject { suite, test, .. } = javascript(&fixture);
    let plan = TestPlan { tests: Some(vec![test]), ..plan(Mode::Repeat) };
    for (code, is_taken) in [("module.exports = 1;", false), ("it('works', () => {});", true)] {
        let state = suite.base().with([("latest.js".into(), Some((code.as_bytes().into(), 0o644)))].into());
        assert_eq!(suite.can_repeat(&state, &plan), is_taken, "{code}");
    }
}

#[test]
#[ignore = "second tier: needs Jest"]
fn a_bar_in_a_pattern_is_no_pipe() {
    let fixture = Fixture::new(&borrowed(&commonjs("jest 'calc|other'", "")));
    assert_eq!(javascript(&fixture).warm("return a + b;", Mode::Fast), None);
    let suite = fixture.suite(&["npx", "--no", "jest", "calc|other"], SandboxSettings::default());
    let subject = Subject { suite, test: "calc.test.js::calc::adds (1)".into(), path: "calc.js" };
    assert_eq!(subject.warm("return a + b;", Mode::Fast), None);
}

#[test]
#[ignore = "second tier: needs Jest"]
fn a_script_with_an_earlier_step_gets_cold_runs() {
    let mut files = commonjs("cp calc.js built.js && jest", "");
    files[2].1 = files[2].1.replace("./calc", "./built");
    let fixture = Fixture::new(&borrowed(&files));
    let subject = javascript(&fixture);
    let report = subject.run("return a + b;", Mode::Fast);
    assert!(report.passed(&subject.test) && report.passed(&PseudoTest::Run.id()));
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn maven() {
    let test = "package p; class CalcTest { @org.junit.jupiter.api.Test void adds() throws Exception {
        int data = getClass().getResourceAsStream(\"/zero.txt\").read() - '0' + Integer.getInteger(\"given\") - 7;
        org.junit.jupiter.api.Assertions.assertEquals(5, Calc.add(2, 3) + Calc.calls + Integer.getInteger(\"offset\", data)); } }";
    let fixture = Fixture::new(&[
        ("pom.xml", &maven::PARENT.replace(maven::MODULES, "")),
        (
            "src/main/java/p/Calc.java",
            "package p; class Calc { static int calls; static int add(int a, int b) { return a - b; } }",
        ),
        ("src/test/java/p/CalcTest.java", test),
        ("src/test/resources/zero.txt", "0"),
    ]);
    let suite = fixture.suite(&[maven::MAVEN, &["-Dgiven=7"]].concat(), SandboxSettings::default());
    let subject = Subject { suite, test: "p.CalcTest::adds".into(), path: "src/main/java/p/Calc.java" };
    subject.check(&["calls++; return 5;", "System.setProperty(\"offset\", \"1\"); return 5;"]);
    assert_eq!(subject.warm("return c;", Mode::Fast), Some(FailureKind::Unloadable));
}
