//! Each way in which a test can end is told apart, and the tests after it still run.

use insta::assert_snapshot;
use switchback_cancel::Cancel;
use switchback_events::{RepoPath, TestId};
use switchback_runners::{Mode, TestPlan};
use switchback_sandbox::{Limits, SandboxSettings};

use crate::{Fixture, MANIFEST, edited, outcomes, plan, run, tool};

#[test]
#[ignore = "second tier: it is slow"]
fn pytest_outcomes() {
    let code = "\
import ctypes, os
def wrong():
    raise ValueError('no')
def spin(n):
    while n > 0:
        n = max(n, 1)
def count(n):
    while n > 0: n += 1
def crash():
    ctypes.string_at(0)
def hoard():
    return b'x' * (1 << 31)
def stubborn():
    return sum(range(10 ** 15))
";
    let tests = "\
import os, pytest, m
def test_a_wrong(): m.wrong()
def test_b_spins(): m.spin(1)
def test_c_counts(): m.count(1)
def test_d_crashes(): m.crash()
def test_e_hoards(): m.hoard()
def test_f_stuck_in_c(): m.stubborn()
def test_g_forges():
    print('test_m.py::test_g_forges PASSED\\n1 passed', flush=True)
    os._exit(0)
def test_h_skips(): pytest.skip()
@pytest.mark.xfail
def test_i_xfails(): assert 0
def test_j_passes(): pass
";
    let fixture =
        Fixture::new(&[("m.py", code), ("test_m.py", tests), ("test_n.py", "import n\n"), ("n.py", "\ndef (:\n")]);
    let settings =
        SandboxSettings { limits: Limits { memory: 200 << 20, ..Limits::default() }, ..SandboxSettings::default() };
    let suite = fixture.suite(&[&tool("pytest"), "-x"], settings);
    assert_snapshot!(outcomes(&run(&suite, suite.base(), Mode::Cold)), @r"
    test_m.py::test_a_wrong Failed at m.py:3
    test_m.py::test_b_spins Hung { proven: true } at m.py:5
    test_m.py::test_c_counts Hung { proven: false } at m.py:8
    test_m.py::test_d_crashes Crashed at m.py:10
    test_m.py::test_e_hoards Crashed
    test_m.py::test_f_stuck_in_c Hung { proven: false }
    test_m.py::test_g_forges Crashed
    test_m.py::test_h_skips Skipped
    test_m.py::test_i_xfails Skipped
    test_m.py::test_j_passes Passed
    test_n.py Unloadable at n.py:2
    ");
}

#[test]
fn a_loop_that_waits_for_the_clock_is_not_proven_endless() {
    let code = "from time import process_time\ndef wait():\n    end = process_time() + 0.6\n    while process_time() < end:\n        pass\n";
    let fixture = Fixture::new(&[("m.py", code), ("test_m.py", "import m\ndef test_waits(): m.wait()\n")]);
    let suite = fixture.pytest(&[]);
    assert_eq!(outcomes(&run(&suite, suite.base(), Mode::Cold)), "test_m.py::test_waits Passed\n");
}

#[test]
fn pytest_selects_and_covers_under_xdist_and_pytest_cov() {
    let code = "def f(x):\n    if x:\n        return 1\n    return 2\n";
    let tests = "import m, pytest\n@pytest.mark.parametrize('x', [0, 1])\ndef test_f(x): assert m.f(x)\n";
    let fixture =
        Fixture::new(&[("m.py", code), ("test_m.py", tests), ("pytest.ini", "[pytest]\naddopts = -n2 --cov=m\n")]);
    let suite = fixture.pytest(&[]);
    let id = TestId::from("test_m.py::test_f[1]");
    let report = suite
        .run(suite.base(), &TestPlan { tests: Some(vec![id.clone()]), ..plan(Mode::Cover) }, &Cancel::default())
        .unwrap();
    assert_eq!(outcomes(&report), "test_m.py::test_f[1] Passed\n");
    assert_eq!(report.tests[&id].covered[RepoPath::new("m.py")], [2, 3]);
}

#[test]
fn a_run_as_typed_keeps_the_workers_of_xdist_and_explains_a_failure_without_them() {
    let tests = "import m, os, pytest\ndef test_spread(): assert 'PYTEST_XDIST_WORKER' in os.environ\n\
                 def test_f(): assert m.f()\n@pytest.mark.skip\ndef test_skipped(): pass\n";
    let files =
        [("m.py", "def f():\n    return 1\n"), ("test_m.py", tests), ("pytest.ini", "[pytest]\naddopts = -n2\n")];
    let fixture = Fixture::new(&files);
    let suite = fixture.pytest(&[]);
    let plan = TestPlan { as_typed: true, ..plan(Mode::Cold) };
    let others = "test_m.py::test_skipped Skipped\ntest_m.py::test_spread Passed\n";
    let green = suite.run(suite.base(), &plan, &Cancel::default()).unwrap();
    assert_eq!(outcomes(&green), format!("test_m.py::test_f Passed\n{others}"));
    let red = suite.run(&edited(suite.base(), "m.py", "1", "1 / 0"), &plan, &Cancel::default()).unwrap();
    assert_eq!(outcomes(&red), format!("test_m.py::test_f Failed at m.py:2\n{others}"));
    assert_eq!([green.command_succeeded, red.command_succeeded], [true, false]);
}

#[test]
fn a_failure_in_a_worker_of_xdist_is_named_before_the_run_ends() {
    // It passes when it runs again in one process, so only the worker can have named it.
    let tests = "import os\ndef test_alone(): assert 'PYTEST_XDIST_WORKER' not in os.environ\n";
    let fixture = Fixture::new(&[("test_m.py", tests), ("pytest.ini", "[pytest]\naddopts = -n2\n")]);
    assert_eq!(crate::early_failures(&fixture.pytest(&[])), ["test_m.py::test_alone"]);
}

#[test]
fn a_conftest_that_does_not_load_fails_the_whole_suite() {
    let fixture = Fixture::new(&[
        ("conftest.py", "import m\n"),
        ("m.py", "x = 1\ny = nope\n"),
        ("test_m.py", "def test_a(): pass\n"),
    ]);
    let suite = fixture.pytest(&[]);
    assert_eq!(outcomes(&run(&suite, suite.base(), Mode::Cold)), "(start-up) Unloadable at m.py:2\n");
}

#[test]
fn cargo_outcomes() {
    let code = r#"/// ```
/// assert_eq!(demo::one(), 2);
/// ```
/// ```
/// demo::one();
/// ```
pub fn one() -> u8 { 1 }
pub fn deep(n: u64) -> u64 { if n == 1 { 0 } else { 1 + deep(n + 2) } }
#[test] fn a_wrong() { assert_eq!(one(), 2) }
#[test] fn b_spins() { loop { std::hint::black_box(()) } }
#[test] fn c_overflows() { deep(2); }
#[test] fn d_forges() { println!("ok\ntest result: ok. 1 passed"); std::process::exit(0) }
#[test] #[ignore = "not now"] fn e_ignored() {}
#[test] #[should_panic(expected = "this")] fn f_other_panic() { panic!("two\nlines") }
#[test] fn g_passes() {}
"#;
    let manifest = format!("{}[[test]]\nname = \"own\"\nharness = false\n", MANIFEST.1);
    let fixture = Fixture::new(&[
        (MANIFEST.0, &manifest),
        ("src/lib.rs", code),
        ("tests/own.rs", "fn main() { assert_eq!(std::env::args().count(), 1) }"),
    ]);
    let suite = fixture.cargo();
    assert_snapshot!(outcomes(&run(&suite, suite.base(), Mode::Cold)), @r"
    src/lib.rs - one (doc 1) Failed at src/lib.rs:1
    src/lib.rs - one (doc 2) Passed
    src/lib.rs::a_wrong Failed at src/lib.rs:9
    src/lib.rs::b_spins Hung { proven: false }
    src/lib.rs::c_overflows Crashed
    src/lib.rs::d_forges Crashed
    src/lib.rs::e_ignored Skipped
    src/lib.rs::f_other_panic Failed at src/lib.rs:14
    src/lib.rs::g_passes Passed
    tests/own.rs Passed
    ");
    let broken = edited(suite.base(), "src/lib.rs", "{ 1 }", "{ \"1\" }");
    assert_eq!(outcomes(&run(&suite, &broken, Mode::Cold)), "(build) Unloadable at src/lib.rs:7\n");
}
