//! Which steps of the build a candidate gets.

use super::*;

const TESTS: &str = "def test_source():\n    import a\n    assert a.X == 1\n
def test_first():\n    import built_a\n    assert built_a.X == 1\n
def test_second():\n    import built_b\n    assert built_b.X == 1\n
def test_both():\n    import b, built_a\n    assert b.X == built_a.X + 1\n";

#[test]
fn a_candidate_gets_the_steps_that_read_its_edit_and_whose_output_its_tests_load() {
    for fixture in Fixture::each(&[("a.py", "X = 0\n"), ("b.py", "X = 0\n"), ("test_m.py", TESTS)]) {
        // A step fails for an edited file, which shows whether it was run.
        let step = |name: &str| switchback_runners::BuildStep {
            label: name.into(),
            argv: ["sh", "-c", "cp $0.py built_$0.py && grep -q 0 $0.py", name].map(String::from).into(),
            ..Default::default()
        };
        let build = Some(vec![step("a"), step("b")]);
        let spec = Spec { argv: vec![tool("python"), "-m".into(), "pytest".into()], build, ..Spec::default() };
        let settings = SandboxSettings { backend: fixture.backend, ..SandboxSettings::default() };
        let suite = Suite::new(fixture.base(), vec![spec], settings, &Cancel::default()).unwrap();
        run(&suite, suite.base(), Mode::Cold);
        for (path, test, is_built) in [
            ("a.py", "test_m.py::test_source", false),
            ("a.py", "test_m.py::test_first", true),
            ("b.py", "test_m.py::test_both", false),
            ("b.py", "test_m.py::test_second", true),
        ] {
            let plan = TestPlan { tests: Some(vec![test.into()]), ..plan(Mode::Fast) };
            let report = suite.run(&edited(suite.base(), path, "0", "1"), &plan, &Cancel::default()).unwrap();
            assert!(report.passed(&test.into()), "{}", outcomes(&report));
            assert_eq!(report.failure(&"(build)".into()).is_some(), is_built, "{test}");
        }
    }
}
