//! `verify` runs the tests that a change can reach first or, with `--affected`, alone.

use serde_json::Value;

use crate::project::{BUGGY, Project, RIGHT, TEST, assert_says, tools};

/// Judges one edit with `--affected`, and undoes it. `left_out` is `None` if the verdict may come before it is known.
#[track_caller]
fn check(project: &Project, [path, old, new]: [&str; 3], verdict: &str, left_out: Option<usize>) -> Value {
    project.edit(path, old, new);
    let outcome = project.verify(&["--affected"], verdict);
    assert!(left_out.is_none_or(|count| outcome["tests_left_out"] == count), "{outcome:#}");
    project.git(&["checkout", "."]);
    outcome
}

const SHOP: &str = r#"import functools, importlib, pathlib
RATE = 2

def price(count):
    """The price."""
    return count * RATE

def page(name):
    return pathlib.Path(name).read_text()

def plugin(name):
    return importlib.import_module("plugin_" + name).run()

def load():
    return [1, 2]

@functools.cache
def table():
    return load()
"#;

const SHOP_TESTS: &str = r#"import subprocess, sys, shop

def test_price():
    assert shop.price(2) == 4

def test_home():
    assert shop.page("home.html") == "home"

def test_help():
    assert shop.page("help.html") == "help"

def test_plugin():
    assert shop.plugin("a") == 1

def test_first_of_table():
    assert shop.table()[0] == 1

def test_last_of_table():
    assert shop.table()[-1] == 2

def test_tool():
    assert subprocess.check_output([sys.executable, "tool.py"]) == b"3\n"
"#;

fn shop() -> Project {
    Project::quick(&[
        ("shop.py", SHOP),
        ("plugin_a.py", "def run():\n    return 1\n"),
        ("tool.py", "def main():\n    print(3)\n\nmain()\n"),
        ("test_shop.py", SHOP_TESTS),
        ("home.html", "home"),
        ("help.html", "help"),
        ("notes.txt", "unread"),
    ])
}

#[test]
fn tests_are_chosen_by_the_functions_that_they_run_and_the_files_that_they_open() {
    let project = shop();
    let outcome = check(&project, ["shop.py", "count * RATE", "RATE * count"], "accepted", Some(6));
    assert_says(&outcome["unchecked"], &["6 tests that the change cannot reach were left out"]);
    check(&project, ["notes.txt", "unread", "still unread"], "accepted", Some(6));
}

#[test]
#[ignore = "second tier: it is slow"]
fn what_the_whole_suite_catches_is_not_missed() {
    let project = shop();
    for (edit, test) in [
        (["home.html", "home", "gone"], "test_home"),
        (["plugin_a.py", "1", "2"], "test_plugin"),
        (["tool.py", "3", "4"], "test_tool"),
        (["shop.py", "RATE = 2", "RATE = 3"], "test_price"),
        // Only the first of the two tests that use the table runs this function, and it still passes.
        (["shop.py", "[1, 2]", "[1, 3]"], "test_last_of_table"),
        (
            ["test_shop.py", "def test_tool", "def test_new():\n    assert shop.price(1) == 1\n\ndef test_tool"],
            "test_new",
        ),
    ] {
        assert_says(&check(&project, edit, "rejected", None)["findings"], &[test]);
    }
    let outcome = check(&project, ["shop.py", "RATE = 2", "RATE = 1 + 1"], "accepted", Some(0));
    assert_says(&outcome["notes"], &["no test was left out, since shop.py has changed outside its functions"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_long_suite_runs_once_on_the_change_and_not_at_all_for_a_broken_test() {
    let project = shop();
    project.write("test_slow.py", "import time\n\ndef test_slow():\n    time.sleep(4)\n");
    project.commit();
    project.edit("shop.py", "count * RATE", "RATE * count");
    let outcome = project.verify(&[], "accepted");
    assert_says(&outcome["checked"], &["and 8 stayed green", "exits with 0", " stayed green in 1 more run"]);
    assert!(!outcome["checked"].to_string().contains("8 tests stayed green in 1 more run"), "{outcome:#}");

    project.edit("shop.py", "RATE * count", "RATE * count + 1");
    let outcome = project.verify(&[], "rejected");
    assert_says(&outcome["findings"], &["it breaks test_shop.py::test_price"]);
    assert_says(&outcome["unchecked"], &["the other tests were not waited for"]);

    // This test runs no changed function, but fails after one.
    project.git(&["checkout", "."]);
    project.write("test_zero.py", "import shop\n\ndef test_zero():\n    assert not hasattr(shop.table, 'seen')\n");
    project.commit();
    project.edit("shop.py", "return count * RATE", "table.seen = True\n    return count * RATE");
    assert_says(&project.verify(&[], "rejected")["findings"], &["it breaks test_zero.py::test_zero"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_part_that_is_slow_to_start_still_gives_its_evidence() {
    let project = Project::new(&[
        ("fees.py", "def fee(days):\n    return 5 if days > 3 else 0\n"),
        ("test_fees.py", "import fees\n\ndef test_fee():\n    assert fees.fee(9) == 5\n"),
        ("test_slow.py", "import time\n\ndef test_slow():\n    time.sleep(9)\n"),
        ("conftest.py", "import time\n\ntime.sleep(3.2)\n"),
    ]);
    project.edit("fees.py", "days > 3", "3 < days");
    let outcome = project.verify(&[], "accepted");
    assert_says(&outcome["checked"], &["2 stayed green", "1 test stayed green in 1 more run", "run the changed code"]);
    assert_says(&outcome["survivors"], &["3 <= days"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_failure_that_nothing_predicts_ends_the_whole_run() {
    let project = shop();
    project.write("basket.py", "import shop\n\ndef total():\n    return 3 * shop.RATE\n");
    project.write("test_basket.py", "import basket\n\ndef test_total():\n    assert basket.total() == 6\n");
    project.write("test_shop.py", "import shop\n\ndef test_rate():\n    assert shop.RATE\n");
    project.write("test_slow.py", "import time\n\ndef test_slow():\n    time.sleep(50)\n");
    project.commit();
    project.edit("shop.py", "RATE = 2", "RATE = 3");
    let outcome = project.verify(&[], "rejected");
    assert_says(&outcome["findings"], &["it breaks test_basket.py::test_total"]);
    assert_says(&outcome["unchecked"], &["the other tests were not waited for"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_fix_on_a_long_suite_is_judged_by_the_tests_that_it_reaches_and_by_one_whole_run() {
    let slow = "import time\n\ndef test_slow():\n    time.sleep(4)\n";
    let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", TEST), ("test_slow.py", slow)]);
    let checked = &project.fix_with(RIGHT, "fixed")["checked"];
    assert_says(checked, &["1 test went from red to green, and 2 stayed green", "1 test stayed green in 1 more run"]);

    // This test runs none of the changed code, but fails after the right function has.
    let remembers = "import calc\n\ndef test_add():\n    calc.last = calc.add(2, 3)\n    assert calc.last == 5\n";
    project.write("test_calc.py", remembers);
    project.write("test_zero.py", "import calc\n\ndef test_zero():\n    assert getattr(calc, 'last', 0) != 5\n");
    assert_says(project.fix_with(RIGHT, "not-fixed"), &["it breaks test_zero.py::test_zero"]);
}

/// `files` have the functions `double` and `triple`, with one test each. The first file has their code.
fn check_language(files: &[(&str, &str)], prepare: impl FnOnce(&Project)) {
    let project = Project::quick(files);
    prepare(&project);
    check(&project, [files[0].0, "n * 2", "2 * n"], "accepted", Some(1));
    let outcome = check(&project, [files[0].0, "n * 3", "n * 4"], "rejected", None);
    assert_says(outcome["findings"].to_string().to_lowercase(), &["it breaks", "triple"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn rust() {
    let code = "pub fn double(n: u8) -> u8 { n * 2 }\npub fn triple(n: u8) -> u8 { n * 3 }\n\
                #[test]\nfn doubles() { assert_eq!(double(1), 2); }\n#[test]\nfn triples() { assert_eq!(triple(1), 3); }\n";
    let manifest = "[package]\nname = \"demo\"\nedition = \"2021\"\n";
    check_language(&[("src/lib.rs", code), ("Cargo.toml", manifest), (".gitignore", "target\nCargo.lock")], |_| {});
}

#[test]
#[ignore = "second tier: it is slow"]
fn each_rust_example_has_a_footprint_of_its_own() {
    let function = |name: &str, times: u8, example: &str| {
        let example = example.replace('$', &format!("assert_eq!(demo::{name}(1), {times});"));
        format!("/// ```\n/// {example}\n/// ```\npub fn {name}(n: u8) -> u8 {{ n * {times} }}\n")
    };
    let code = function("double", 2, "$") + &function("triple", 3, "$") + &function("tenfold", 10, "fn main() { $ }");
    let manifest = "[package]\nname = \"demo\"\nedition = \"2021\"\n";
    let project =
        Project::quick(&[("src/lib.rs", &code), ("Cargo.toml", manifest), (".gitignore", "target\nCargo.lock")]);
    check(&project, ["src/lib.rs", "n * 2", "2 * n"], "accepted", Some(2));
    for (old, name) in [("n * 3", "triple"), ("n * 10", "tenfold")] {
        let outcome = check(&project, ["src/lib.rs", old, "n * 4"], "rejected", None);
        assert_says(&outcome["findings"], &[&format!("it breaks src/lib.rs - {name}")]);
    }
}

#[test]
#[ignore = "second tier: needs Go"]
fn what_one_go_package_runs_at_its_start_leaves_out_the_others() {
    let test = |package: &str, start: &str| {
        format!(
            "package {package}\n\nimport \"testing\"\n\nvar two = {start}\n\nfunc TestTwo(t *testing.T) {{\n\tif two != 2 {{\n\t\tt.Fail()\n\t}}\n}}\n"
        )
    };
    let project = Project::quick(&[
        ("a/a.go", "package a\n\nfunc double(n int) int { return n * 2 }\n"),
        ("a/a_test.go", &test("a", "double(1)")),
        ("b/b_test.go", &test("b", "2")),
        ("go.mod", "module m\n\ngo 1.20\n"),
    ]);
    check(&project, ["a/a.go", "n * 2", "2 * n"], "accepted", Some(1));
    check(&project, ["a/a.go", "n * 2", "n * 3"], "rejected", None);
}

#[test]
#[ignore = "second tier: needs Go"]
fn subtests_that_are_named_after_an_address_or_the_time_stay_the_same_tests() {
    let tests = r#"package m

import ("fmt"; "testing"; "time")

func TestCases(t *testing.T) {
	for _, name := range []any{"at 1", fmt.Sprint("at ", time.Now().UnixNano()), fmt.Sprintf("in %p", double)} {
		t.Run(fmt.Sprint(name), func(t *testing.T) { double(1) })
	}
}
"#;
    let code = "package m\n\nvar Base = 1\n\n//go:noinline\nfunc one() int { return 1 }\n\nfunc double(n int) int { return n * 2 * one() }\n";
    let project = Project::quick(&[("m.go", code), ("m_test.go", tests), ("go.mod", "module m\n\ngo 1.20\n")]);
    project.edit("m.go", "return 1", "return len(make([]int, Base)) / Base");
    assert_says(&project.verify(&[], "accepted")["checked"], &["0 tests went from red to green, and 4 stayed green"]);
}

#[test]
#[ignore = "second tier: needs Go"]
fn go() {
    let code = "package m\n\nfunc double(n int) int { return n * 2 }\n\nfunc triple(n int) int { return n * 3 }\n";
    let tests = "package m\n\nimport \"testing\"\n\nfunc TestDouble(t *testing.T) {\n\tif double(1) != 2 {\n\t\tt.Fail()\n\t}\n}\n\n\
                 func TestTriple(t *testing.T) {\n\tif triple(1) != 3 {\n\t\tt.Fail()\n\t}\n}\n";
    check_language(&[("m.go", code), ("m_test.go", tests), ("go.mod", "module m\n\ngo 1.20\n")], |_| {});
}

#[test]
#[ignore = "second tier: needs Vitest"]
fn vitest() {
    let test = |name: &str, times: u8| {
        format!(
            "import {{ expect, it }} from 'vitest';\nimport {{ {name} }} from './m';\nit('{name}', () => expect({name}(1)).toBe({times}));\n"
        )
    };
    let files = [
        ("m.ts", "export const double = (n: number) => n * 2;\nexport function triple(n: number) { return n * 3; }\n"),
        ("double.test.ts", &test("double", 2)),
        ("triple.test.ts", &test("triple", 3)),
        ("package.json", r#"{ "type": "module", "scripts": { "test": "vitest run" } }"#),
    ];
    let install = |project: &Project| {
        std::os::unix::fs::symlink(tools().with_file_name("node_modules"), project.beside("node_modules")).unwrap();
    };
    check_language(&files, install);
}

#[test]
#[ignore = "second tier: needs Maven"]
fn maven() {
    let pom = "<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>a</artifactId><version>1</version>
        <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
        <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
        </project>";
    let test = |class: &str, call: &str, times: u8| {
        format!(
            "public class {class} {{ int it = M.{call}(1); @org.junit.Test public void works() {{ org.junit.Assert.assertEquals({times}, it); }} }}"
        )
    };
    let files = [
        (
            "src/main/java/M.java",
            "class M { static int twice(int n) { return n * 2; } static int triple(int n) { return n * 3; } }",
        ),
        ("src/test/java/DoubleTest.java", &test("DoubleTest", "twice", 2)),
        ("src/test/java/TripleTest.java", &test("TripleTest", "triple", 3)),
        ("pom.xml", pom),
        // Debian's Surefire waits for ten seconds when a JVM of the tests' own has ended.
        (".mvn/maven.config", "-Dmaven.repo.local=/usr/share/maven-repo -DforkCount=0"),
    ];
    let project = Project::quick(&files);
    check(&project, [files[0].0, "n * 3", "3 * n"], "accepted", Some(1));
}

#[test]
fn another_job_takes_the_results_of_the_base_from_a_restored_folder() {
    let project = Project::quick(&[("calc.py", "ONE = 1\n"), ("test_calc.py", "def test_it():\n    import calc\n")]);
    project.write("README.md", "Words.\n");
    let runs_of_pytest = |job: &str| {
        let mut command = project.switchback(&["-v", "verify"]);
        command.env("GITHUB_RUN_ID", job).env("SWITCHBACK_RESULTS", project.beside("saved"));
        let output = command.output().unwrap();
        std::fs::remove_dir_all(project.beside("home")).unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stderr).matches("-m pytest` exited").count()
    };
    let first = runs_of_pytest("first");
    assert_eq!(runs_of_pytest("second"), first - 1);

    project.write("test_job.py", "import os\n\ndef test_job():\n    assert os.environ['GITHUB_RUN_ID']\n");
    project.commit();
    project.write("README.md", "More words.\n");
    assert_eq!(
        [runs_of_pytest("first"), runs_of_pytest("second"), runs_of_pytest("second")],
        [first, first, first - 1]
    );
}
