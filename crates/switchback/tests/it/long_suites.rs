//! A suite that is too long to wait for: the search starts on the named tests, and the judge runs the rest.

use crate::project::{Project, RIGHT, assert_says};

/// `count` more tests that take a second each, and then one that needs `add` to keep its keywords.
fn with_slow_tests(count: usize) -> Project {
    let project = Project::quick_calc();
    let slow = format!(
        "import pytest, time\n\n@pytest.mark.parametrize('n', range({count}))\ndef test_slow(n):\n    time.sleep(1)\n"
    );
    project.write("test_slow.py", slow);
    project.write("test_words.py", "from calc import add\n\ndef test_words():\n    assert add(a=1, b=0) == 1\n");
    project.commit();
    project
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_fix_is_accepted_only_by_the_whole_suite() {
    let project = with_slow_tests(17);
    let worker = project.worker(&format!("print({RIGHT:?} if call > 1 else 'def add(x, y):\\n    return x + y')"));
    let run = project.fix(&["--test", "test_add", "--no-templates", "--worker-cmd", &worker], "fixed");
    assert_says(&run["notes"], &["the search starts on test_calc.py"]);
    assert_says(&run["patch"], &["+    return a + b"]);
    assert_says(&run["checked"], &["19 stayed green", "exits with 0"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn if_the_time_ends_first_the_fix_needs_review() {
    // The named test is in a file that is too long as well.
    let project = with_slow_tests(3600);
    project.write("test_slow.py", project.read("test_slow.py") + "\n" + &project.read("test_calc.py"));
    project.write("test_calc.py", "");
    let worker = project.worker(&format!("print({RIGHT:?})"));
    let run = project.fix(&["--test", "test_add", "--time", "100", "--worker-cmd", &worker], "review");
    assert!(!project.requests().is_empty(), "templates get no head start");
    assert_says(&run["patch"], &["+    return a + b"]);
    assert_says(&run["findings"], &["the time ended with 3", "tests not run", "switchback verify --base HEAD -- "]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn where_runs_take_turns_the_whole_suite_waits_for_the_search() {
    let project = with_slow_tests(2);
    project.write("switchback.toml", "[sandbox]\nhost_ports = [9]\n");
    project.run(&["trust"]);
    let worker = project.worker(&format!("print({RIGHT:?})"));
    let run = project.fix(&["--test", "test_add", "--no-templates", "--worker-cmd", &worker], "fixed");
    assert_says(&run["notes"], &["the search starts on test_calc.py"]);
    assert_says(&run["checked"], &["4 stayed green"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_test_beside_its_code_is_found_by_name() {
    let manifest = "[package]\nname = \"calc\"\nedition = \"2021\"\n";
    let sums =
        "pub fn add(a: u8, b: u8) -> u8 {\n    a * b\n}\n\n#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n";
    let slow =
        |n| format!("#[test]\nfn slow_{n}() {{\n    std::thread::sleep(std::time::Duration::from_secs(1));\n}}\n");
    let root = format!("pub mod sums;\n{}", String::from_iter((0..600).map(slow)));
    let project = Project::quick(&[("Cargo.toml", manifest), ("src/lib.rs", &root), ("src/sums.rs", sums)]);
    let found = project.run(&["--json", "locate", "--failing", "--test", "sums::adds"]).json();
    assert_says(&found["notes"], &["only src/sums.rs ran"]);
    assert_eq!(found["suspects"][0]["symbol"], "add");
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_issue_is_reproduced_beside_an_old_red_test_while_the_suite_runs() {
    let project = with_slow_tests(3600);
    project.write("test_calc.py", "from calc import add\n\ndef test_old():\n    assert add('a', 'b') is None\n");
    // It fails with a `KeyError`, before it compares.
    let test = "from calc import add\n\ndef test_sum():\n    assert {5: True}[add(1 + 1, 3)]\n";
    let worker = project.worker(&format!("print({test:?} if request['task'] == 'reproduce' else {RIGHT:?})"));
    let args = ["`add` subtracts", "--reproduce", "--time", "90", "--max-calls", "2", "--worker-cmd", &worker];
    let run = project.fix(&args, "review");
    assert_says(&run["mended"], &["::test_sum"]);
    assert_eq!(run["remaining"].to_string(), "[]");
}
