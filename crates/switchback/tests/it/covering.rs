//! Coverage where the runner measures none. In each project one test goes through a table of cases, and reaches the code
//! by a key, so that only what runs can tell which function is wrong.

use crate::corpus::Corpus;
use crate::project::{Project, assert_says};

/// `second` has the bug, `first` runs in the green cases alone, and `shared` in all.
#[track_caller]
fn check(files: &[(&str, &str)], command: &[&str]) {
    let project = Project::new(files);
    let found = project.run(&[&["--json", "locate"], command].concat()).json();
    let coverage = |name: &str| {
        let mut suspects = found["suspects"].as_array().unwrap().iter();
        let suspect = suspects.find(|suspect| suspect["symbol"].as_str().unwrap().ends_with(name));
        suspect.and_then(|suspect| suspect["signals"]["coverage"].as_f64()).unwrap_or(0.0)
    };
    assert!(coverage("second") > coverage("shared") && coverage("shared") > 0.0, "{found:#}");
    assert_eq!(coverage("first"), 0.0, "{found:#}");
    assert_says(&found["suspects"][0]["symbol"], &["second"]);
}

#[test]
#[ignore = "second tier: needs Node.js"]
fn javascript_with_arrows_hooks_and_tests_made_in_a_loop() {
    let code = "#!/usr/bin/env node\n'use strict'\nconst first = (n) => n + 1\nconst second = (n) => (() => n - 2)()\n\
                function shared() { 'use strict'\n  return { a: first, b: second } }\nmodule.exports = { shared }\n";
    let tests = "const { test, beforeEach } = require('node:test'), assert = require('assert')\nlet all\n\
                 beforeEach(() => { all = require('./n.js').shared() })\n\
                 for (const [key, n, want] of [['a', 1, 2], ['a', 2, 3], ['a', 3, 4], ['b', 1, 3]])\n  \
                 test(key + n, () => assert.equal(all[key](n), want))\n";
    for end in ["\n", "\r\n"] {
        check(
            &[("n.js", &code.replace('\n', end)), ("n.test.js", &tests.replace('\n', end))],
            &["--", "node", "--test"],
        );
    }
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn go_with_parallel_subtests_in_another_package() {
    let code = "// Package n counts.\npackage n\n\nfunc first(n int) int { return n + 1 }\n\n\
                func second(n int) int {\n\tswitch {\n\tdefault:\n\t\treturn n - 2\n\t}\n}\n\n\
                func shared(key int) func(int) int { return []func(int) int{first, second}[key] }\n\n\
                func Pick(key int) func(int) int { return shared(key) }\n";
    let tests = "package n_test\n\nimport (\n\t\"testing\"\n\n\t\"n\"\n)\n\nfunc TestAll(t *testing.T) {\n\tt.Parallel()\n\
                 \tfor _, c := range [][3]int{{1, 1, 3}, {0, 1, 2}, {0, 2, 3}, {0, 3, 4}} {\n\
                 \t\tt.Run(\"\", func(it *testing.T) {\n\t\t\tit.Parallel()\n\
                 \t\t\tif n.Pick(c[0])(c[1]) != c[2] {\n\t\t\t\tit.Fatal(\"wrong\")\n\t\t\t}\n\t\t})\n\t}\n}\n";
    check(&[("go.mod", "module n\n\ngo 1.22\n"), ("n.go", code), ("n_test.go", tests)], &[]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn java_with_chained_constructors_an_enum_and_parameters() {
    let code = "class N {\n  N() { this(0); }\n  N(int unused) { super(); }\n  int first(int n) { return n + 1; }\n  \
                enum E {\n A {\n int second(int n) { return n - 2; }\n };\n abstract int second(int n);\n }\n  \
                int shared(int key, int n) { return key == 0 ? first(n) : E.A.second(n); }\n}\n";
    let tests = "import org.junit.jupiter.params.*;\nclass NTest {\n  @ParameterizedTest\n  \
                 @org.junit.jupiter.params.provider.CsvSource({\"0,1,2\", \"1,1,3\", \"0,2,3\", \"0,3,4\"})\n  \
                 void all(int key, int n, int want) {\n    \
                 org.junit.jupiter.api.Assertions.assertEquals(want, new N().shared(key, n));\n  }\n}\n";
    let corpus = Corpus::of("java");
    let script = corpus.with_bug("strict").read("run-tests.sh");
    let files = [("src/main/java/N.java", code), ("src/test/java/NTest.java", tests), ("run-tests.sh", &script)];
    check(&files, &corpus.command());
}
