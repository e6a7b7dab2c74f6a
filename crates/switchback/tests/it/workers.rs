//! The protocol of `--worker-cmd`.

use serde_json::json;

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says};

#[test]
#[ignore = "second tier: it is slow"]
fn a_request_has_the_node_and_its_failure_and_nothing_of_other_attempts() {
    let project = Project::quick_calc();
    let worker = project.worker(&format!(
        "print({RIGHT:?} if call > 3 and os.environ['MY_API_KEY'] else f'def add(a, b): return \"attempt{{call}}\"')"
    ));
    let args = ["--json", "fix", "sums are off", "--no-templates", "--jobs", "1", "--worker-cmd", &worker];
    let run = Ran::of(project.switchback(&args).env("MY_API_KEY", "1")).ends("fixed");
    assert_eq!((&run["stats"]["worker_calls"], &run["stats"]["candidates"]), (&json!(4), &json!(4)));
    for request in project.requests() {
        let expected =
            json!({ "task": "rewrite", "language": "python", "path": "calc.py", "symbol": "add", "source": BUGGY });
        for (key, value) in expected.as_object().unwrap().iter() {
            assert_eq!(&request[key], value);
        }
        assert_says(&request["intent"], &["sums are off"]);
        assert_says(&request["failure"], &["test_add", "assert -1 == 5"]);
        assert_says(&request["context"], &["def test_add"]);
        assert!(!request.to_string().contains("attempt"), "{request}");
    }
}

#[test]
fn a_worker_can_ask_for_a_symbol_and_edit_several_places() {
    let code = "from rates import RATE\n\ndef add(a, b):\n    return a * RATE\n";
    let project = Project::quick(&[
        ("calc.py", code),
        ("rates.py", "RATE = 2\n\ndef hidden():\n    return 'treasure'\n"),
        ("data.txt", "a\r\nb\r\n"),
        (
            "test_calc.py",
            &format!(
                "{TEST}\ndef test_rest():\n    from rates import NEW\n    assert open('data.txt').read() == 'c\\nd\\nb\\n'\n"
            ),
        ),
    ]);
    let edits = json!({ "edits": [
        { "path": "calc.py", "symbol": "add", "source": "from plus import plus\ndef add(a, b):\n  return plus(a, b) * RATE" },
        { "path": "rates.py", "symbol": "RATE", "source": "RATE = 1" },
        { "path": "rates.py", "after": "hidden", "source": "NEW = 0" },
        { "path": "data.txt", "old": "a\n", "source": "c\nd\n" },
        { "path": "plus.py", "source": "plus = int.__add__\n" },
    ]});
    let worker = project.worker(&format!(
        "print(json.dumps({edits} if 'treasure' in request['context'] else {{'inspect': 'hidden'}}))"
    ));
    project.git_apply(&project.fix(&["--no-templates", "--worker-cmd", &worker], "fixed"));
    assert_eq!(
        project.read("calc.py"),
        "from rates import RATE\nfrom plus import plus\n\ndef add(a, b):\n    return plus(a, b) * RATE\n"
    );
    assert_eq!(project.read("rates.py"), "RATE = 1\n\ndef hidden():\n    return 'treasure'\n\n\nNEW = 0\n");
    assert_eq!(project.read("data.txt"), "c\r\nd\r\nb\r\n");
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_silent_worker_is_asked_about_the_next_suspect() {
    let code = "def check(a):\n    return a\n\nclass Sum:\n    SIGN = -1\n\ndef add(a, b):\n    return check(a) + Sum.SIGN * b\n";
    let project = Project::quick(&[("calc.py", code), ("test_calc.py", TEST)]);
    let worker = project.worker("print('SIGN = 1' if request['symbol'] == 'Sum.SIGN' else '')");
    project.fix(&["--no-templates", "--max-calls", "3", "--apply", "--worker-cmd", &worker], "fixed");
    assert_eq!(project.read("calc.py"), code.replace("-1", "1"));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_faulty_worker_is_reported_and_costs_only_its_calls() {
    let project = Project::quick_calc();
    let before = project.snapshot();
    for (worker, said) in [
        ("echo boom >&2; exit 7", &["exited with status 7", "boom"][..]),
        ("kill -SEGV $$", &["SIGSEGV"]),
        ("sleep 600", &["no answer in 1 s", "--worker-timeout"]),
        ("printf 'I would \\033[2Jrather not \\377'", &["could not be used", "does not parse"]),
        ("echo '{\"edits\": 3}'", &["not the JSON object"]),
        ("yes", &["output limit"]),
    ] {
        let ran = project.run(&[
            "fix",
            "--no-templates",
            "--max-calls",
            "2",
            "--worker-timeout",
            "1",
            "--worker-cmd",
            worker,
        ]);
        assert_eq!(ran.status, 1, "{}", ran.stderr);
        assert_says(ran.text(), said);
        assert_says(ran.text(), &["2 worker calls", "--max-calls"]);
        assert!(!ran.text().contains('\x1b'));
    }
    assert_says(
        project.fix(&["--no-templates", "--worker-cmd", "no-such-worker"], "error"),
        &["cannot be started", "no-such-worker"],
    );
    assert_eq!(project.snapshot(), before);
}
