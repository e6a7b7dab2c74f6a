//! A failure is excused only if it is really the base's, and nothing that a change can reach is left out.

use crate::project::{MANIFEST, Project, RIGHT, assert_says};

const UNITTEST: &str = "[test]\ncommand = [\"python\", \"-m\", \"unittest\"]\n";
const TEST: &str = "import unittest\nfrom calc import add\n\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert add(2, 3) == 5\n";
const OLD_RED: &str = "\n    def test_old(self):\n        assert add(1, 1) == 3\n";

#[test]
#[ignore = "second tier: it is slow"]
fn a_command_that_starts_to_fail_rejects_even_beside_an_old_red_test() {
    for old in ["", OLD_RED] {
        let project = Project::quick(&[
            ("calc.py", &format!("{RIGHT}\nif __name__ == '__main__':\n    exit(add(1, 2) != 3)\n")),
            ("test_calc.py", &format!("{TEST}{old}")),
            ("switchback.toml", "[test]\ncommand = [\"sh\", \"-c\", \"python -m unittest && python calc.py\"]\n"),
        ]);
        project.edit("calc.py", "(1, 2)", "(2, 1)");
        assert_says(&project.verify(&[], "accepted")["checked"], &["exits with 0"]);
        project.edit("calc.py", "(2, 1)", "(2, 2)");
        assert_says(&project.verify(&[], "rejected")["findings"], &["exited with status 1", r#""gate":"command""#]);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_coverage_floor_counts() {
    let project = Project::quick(&[
        ("calc.py", RIGHT),
        ("test_calc.py", &format!("{TEST}{OLD_RED}")),
        ("pytest.ini", "[pytest]\naddopts = -p pytest_cov --cov=calc --cov-fail-under=100\n"),
    ]);
    project.write("calc.py", format!("{RIGHT}\ndef unused():\n    return 1\n"));
    assert_says(&project.verify(&[], "rejected")["findings"], &["its red tests are not the cause"]);
}

#[test]
fn a_new_complaint_of_a_command_that_was_red_needs_review() {
    let script = "echo 1..2; echo ok 1 - new; echo not ok 2 - old\ngrep -q on switch || echo 'error: the switch is off'\nexit 1\n";
    let project = Project::quick(&[("run.sh", script), ("switch", "on\n")]);
    project.write("switch", "still on\n");
    assert_says(&project.verify(&["--", "sh", "run.sh"], "accepted")["unchecked"], &["red tests fail `sh run.sh`"]);
    project.write("switch", "off\n");
    assert_says(&project.verify(&["--", "sh", "run.sh"], "review")["findings"], &["the switch is off"]);
}

#[test]
fn an_old_failure_that_the_base_stops_short_of_is_no_new_complaint() {
    // Only the report has every result. The output ends at the first failure.
    let script = r#"grep -q on switch || failure='<failure/>'
        echo "<testsuite><testcase name='first'>$failure</testcase><testcase name='second'><failure/></testcase></testsuite>" >out.xml
        [ -n "$failure" ] && echo 'FAIL first' || echo 'FAIL second'
        exit 1"#;
    let project = Project::quick(&[("run.sh", script), ("switch", "off\n")]);
    project.write("switch", "on\n");
    assert_says(&project.verify(&["--", "sh", "run.sh"], "accepted")["mended"], &["first"]);
}

#[test]
fn a_test_that_the_sandbox_makes_red_is_not_already_red() {
    let needs_key =
        "\n    def test_service(self):\n        assert add(len(__import__('os').environ['SERVICE_TOKEN']), 1) == 4\n";
    let project = Project::quick(&[
        ("calc.py", RIGHT),
        ("test_calc.py", &format!("{TEST}{needs_key}")),
        ("switchback.toml", UNITTEST),
    ]);
    project.edit("calc.py", "a + b", "b + a");
    let outcome = crate::project::Ran::of(project.switchback(&["--json", "verify"]).env("SERVICE_TOKEN", "abc")).json();
    assert_eq!((&outcome["verdict"], outcome["already_red"].to_string()), (&"review".into(), "[]".into()));
    assert_says(&outcome["findings"], &["test_service shows nothing", "pass_env"]);
}

#[test]
fn tests_of_one_name_are_told_apart_and_one_that_did_not_run_is_not_green() {
    let script = r#"case=$(grep -q on switch || echo '<failure/>')
cat > out.xml <<END
<!DOCTYPE testsuite><testsuite name="s"><testcase name="t"><failure message="&#8;"/></testcase>
<testcase name="t">$case</testcase><testcase name="u"/><testcase name="v" status="$(cat status)"/></testsuite>
END
"#;
    let project = Project::quick(&[("run.sh", script), ("switch", "on\n"), ("status", "run")]);
    project.write("switch", "off\n");
    project.write("status", "notrun");
    let outcome = project.verify(&["--", "sh", "run.sh"], "rejected");
    assert_says(&outcome["findings"], &["it breaks s::t[#2]", "s::v would be skipped or gone"]);
    assert_eq!(outcome["already_red"].to_string(), r#"["s::t"]"#);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_waiver_of_one_broken_test_leaves_the_named_one_red() {
    let tests = format!("{TEST}{OLD_RED}\n    def test_zero(self):\n        assert add(0, 0) == 0\n");
    let project = Project::new(&[("calc.py", RIGHT), ("test_calc.py", &tests), ("switchback.toml", UNITTEST)]);
    project.edit("calc.py", "a + b", "a * b");
    let waiver = format!("{}=meant", project.verify(&[], "rejected")["findings"][0]["id"].as_str().unwrap());
    // The waiver clears the broken test, and still no test pins what `add` does now.
    let rest = project.verify(&["--waive", &waiver], "review");
    assert_eq!(crate::evidence::each(&rest, "findings", "gate"), serde_json::json!(["behaviour"]));
    assert_says(
        &project.verify(&["--waive", &waiver, "--test", "test_old"], "rejected")["findings"],
        &["is still red"],
    );
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_green_test_that_comes_to_depend_on_the_hash_seed_or_the_order_needs_review() {
    let tests = format!("{TEST}\n    def test_later(self):\n        assert add(7, 1) == 8\n");
    let project = Project::quick(&[("calc.py", RIGHT), ("test_calc.py", &tests), ("switchback.toml", UNITTEST)]);
    let by_seed = "def add(a, b):\n    return a + b + (hash('a') != FIRST)\n";
    let first =
        crate::project::Ran::of(project.program("python").args(["-c", "print(hash('a'))"]).env("PYTHONHASHSEED", "0"));
    let by_order = "LEAST = [0]\n\ndef add(a, b):\n    LEAST[0] = max(LEAST[0], a + b)\n    return LEAST[0]\n";
    for code in [&by_seed.replace("FIRST", first.text().trim()), by_order] {
        project.write("calc.py", code);
        let outcome = project.run(&["--json", "verify"]).json();
        assert_says(&outcome["findings"], &["fails under another hash seed, in another order or by chance"]);
    }
}

#[test]
fn a_suite_that_names_the_changed_folder_runs_and_the_others_are_named() {
    let suite = |dir: &str| format!("[[suite]]\ndir = \"{dir}\"\ncommand = [\"python\", \"-m\", \"unittest\"]\n");
    let project = Project::quick(&[
        ("api/calc.py", RIGHT),
        ("api/test_calc.py", &TEST.replace("(2, 3) == 5", "(2, 2) == 4")),
        ("web/test_web.py", &format!("import sys\nsys.path.append('../api')\n{TEST}")),
        ("jobs/calc.py", RIGHT),
        ("jobs/test_calc.py", TEST),
        ("switchback.toml", &["api", "web", "jobs"].map(suite).concat()),
    ]);
    project.edit("api/calc.py", "a + b", "a * b");
    let outcome = project.verify(&[], "rejected");
    assert_says(&outcome["findings"], &["it breaks web::"]);
    assert_says(&outcome["unchecked"], &["the suite jobs was left out"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn cargo_tests_every_member_with_the_projects_own_runner() {
    let code = "pub fn add(a: u8, b: u8) -> u8 {\n    a + b\n}\n\n#[test]\nfn adds() {\n    assert!(std::env::var(\"BY_RUNNER\").is_ok());\n    assert_eq!(add(2, 3), 5);\n}\n";
    let manifest = format!("{}\n[lib]\ndoctest = false\n", MANIFEST.1);
    let project = Project::quick(&[
        ("Cargo.toml", &format!("{manifest}\n[workspace]\nmembers = [\"member\"]\n")),
        ("src/lib.rs", code),
        ("member/Cargo.toml", &manifest.replace("demo", "member")),
        ("member/src/lib.rs", code),
    ]);
    let host = crate::project::Ran::of(project.program("rustc").args(["--print", "host-tuple"])).text();
    project.write(".cargo/config.toml", format!("[target.{}]\nrunner = \"env BY_RUNNER=1\"\n", host.trim()));
    project.commit();
    project.edit("member/src/lib.rs", "a + b", "a * b");
    assert_says(&project.verify(&[], "rejected")["findings"], &["it breaks member/src/lib.rs::adds"]);
    let narrow = project.verify(&["--", "cargo", "test"], "accepted");
    assert_says(&narrow["unchecked"], &["leaves out these members of the workspace: member"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn go_runs_the_tests_behind_a_panic_in_every_module_of_a_workspace() {
    let tests = "package shop\n\nimport \"testing\"\n\nfunc TestAll(t *testing.T) {\n\tt.Run(\"old\", func(t *testing.T) { panic(1) })\n\tt.Run(\"add\", func(t *testing.T) {\n\t\tif Add(2, 3) != 5 {\n\t\t\tt.Fail()\n\t\t}\n\t})\n}\n\nfunc TestZero(t *testing.T) { Add(0, 0) }\n\nfunc BenchmarkAdd(b *testing.B) { Add(1, 1) }\n";
    let project = Project::quick(&[
        ("go.work", "go 1.21\n\nuse ./shop\n"),
        ("shop/go.mod", "module example.invalid/shop\n\ngo 1.21\n"),
        ("shop/add.go", "package shop\n\nfunc Add(a, b int) int {\n\treturn a + b\n}\n"),
        ("shop/add_test.go", tests),
    ]);
    project.edit("shop/add.go", "a + b", "b + a");
    assert_says(&project.verify(&[], "accepted")["checked"], &["2 stayed green"]);
    let with_benchmarks = ["--", "go", "test", "-C", "shop", "-run=Zero", "-bench=.", "-benchtime=1x"];
    assert_eq!(project.verify(&with_benchmarks, "accepted")["already_red"].to_string(), "[]");
    project.edit("shop/add.go", "b + a", "a * b");
    assert_says(&project.verify(&[], "rejected")["findings"], &["it breaks shop::TestAll/add"]);
}
