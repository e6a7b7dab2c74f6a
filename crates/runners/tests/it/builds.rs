//! Which states are built.

use super::*;

#[test]
fn a_candidate_is_built_only_for_tests_that_load_the_build() {
    let tests = "def test_source():\n    import m\n    assert m.X == 1\n\ndef test_built():\n    import built\n    assert built.X == 1\n";
    for fixture in Fixture::each(&[("m.py", "X = 0\n"), ("test_m.py", tests)]) {
        // The build fails for the candidate, which shows whether it was made.
        let argv = ["sh", "-c", "cp m.py built.py && grep -q 0 m.py"].map(String::from).into();
        let step = switchback_runners::BuildStep {
            label: "copy".into(),
            argv,
            dir: PathBuf::new(),
            env: Default::default(),
            is_detected: false,
        };
        let build = Some(vec![step]);
        let spec = Spec { argv: vec![tool("python"), "-m".into(), "pytest".into()], build, ..Spec::default() };
        let settings = SandboxSettings { backend: fixture.backend, ..SandboxSettings::default() };
        let suite = Suite::new(fixture.base(), vec![spec], settings, &Cancel::default()).unwrap();
        let candidate = edited(suite.base(), "m.py", "0", "1");
        for (test, is_built) in [("test_m.py::test_source", false), ("test_m.py::test_built", true)] {
            let plan = TestPlan { tests: Some(vec![test.into()]), ..plan(Mode::Fast) };
            let report = suite.run(&candidate, &plan, &Cancel::default()).unwrap();
            assert!(report.passed(&test.into()), "{}", outcomes(&report));
            assert_eq!(report.failure(&"(build)".into()).is_some(), is_built);
        }
    }
}
