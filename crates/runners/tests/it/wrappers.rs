//! tox, nox and Gradle, each the real tool.

use std::process::Command;

use super::*;

const CALC: &str = "def add(a, b):\n    return a + b\n";
const TESTS: &str =
    "from calc import add\ndef test_add():\n    assert add(2, 3) == 5\ndef test_zero():\n    assert add(2, 0) == 2\n";

/// Has the wrapper make its environment, and installs pytest and a copy of the project there without a network.
fn check(files: &[(&str, &str)], wrapper: &str, create: &str) {
    let own =
        [("src/calc/__init__.py", CALC), ("tests/test_calc.py", TESTS), ("pyproject.toml", ""), (".gitignore", ".?ox")];
    for fixture in Fixture::each(&[files, &own].concat()) {
        let script = format!(
            "{} {create} && for packages in .{wrapper}/*/lib/*/site-packages; do cp -r src/calc $packages; \
             {} -c 'import site; print(site.getsitepackages()[0])' > $packages/tools.pth; done",
            tool(wrapper),
            tool("python")
        );
        let made = Command::new("sh").args(["-c", &script]).current_dir(fixture.root()).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let suite = fixture.suite(&[&tool(wrapper)], SandboxSettings::default());
        let broken = edited(suite.base(), "src/calc/__init__.py", "a + b", "a - b");
        assert_eq!(
            outcomes(&run(&suite, &broken, Mode::Fast)),
            "tests/test_calc.py::test_add Failed at tests/test_calc.py:3\ntests/test_calc.py::test_zero Passed\n"
        );
        let exit = |state| {
            suite.run_plain(state, &[], std::time::Duration::from_secs(60), &Cancel::default()).unwrap()[0].output.exit
        };
        assert_eq!([exit(suite.base()), exit(&broken)], [0, 1].map(switchback_sandbox::Exit::Code));
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn tox_runs_the_source_in_its_own_environment() {
    let settings = "[tox]\nenvlist = unit\n[testenv]\ncommands = python -m pytest\n[testenv:unit]\npass_env = LANG\nset_env = PYTHONPATH = tests\n";
    check(&[("tox.ini", settings)], "tox", "--notest --skip-pkg-install");
}

#[test]
#[ignore = "second tier: it is slow"]
fn nox_installs_nothing() {
    let sessions = "import nox, sys\n@nox.session\ndef unit(session):\n    if '--install-only' not in sys.argv:\n        \
                    session.install('.')\n    session.run('python', '-m', 'pytest')\n";
    check(&[("noxfile.py", sessions)], "nox", "--install-only");
}

#[test]
#[ignore = "second tier: needs Gradle"]
fn gradle_reports_every_project_and_runs_only_chosen_classes() {
    let jars = fs::read_to_string(tool("../junit")).unwrap();
    let build = format!(
        "subprojects {{\n  apply plugin: 'java'\n  test {{ useJUnitPlatform() }}\n  \
         dependencies {{ testImplementation files('{}'.split(':')) }}\n}}\n",
        jars.trim()
    );
    let [best, portable] = Fixture::each(&[
        ("settings.gradle", "include 'a', 'b'\n"),
        ("build.gradle", &build),
        ("a/src/test/java/p/ATest.java", maven::RED),
        ("b/src/test/java/BTest.java", maven::TELLTALE),
        ("b/mark", ""),
    ]);
    let command = [&tool("gradle"), "--offline", "--no-daemon", "test"];
    let red = "p.ATest$Inner::red Failed at a/src/test/java/p/ATest.java:6\n";
    let suite = best.suite(&command, SandboxSettings::default());
    let whole = run(&suite, suite.base(), Mode::Cold);
    assert_eq!(outcomes(&whole), format!("BTest::leavesAMark Passed\n{red}p.ATest::green Passed\n"));
    assert_eq!(whole.written, ["b/mark"]);

    let suite = portable.suite(&command, SandboxSettings::default());
    let plan = TestPlan::only(["p.ATest$Inner::red".into()], plan(Mode::Cold).timeouts);
    let chosen = suite.run(suite.base(), &plan, &Cancel::default()).unwrap();
    assert_eq!((outcomes(&chosen), chosen.written), (red.into(), Vec::new()));
}
