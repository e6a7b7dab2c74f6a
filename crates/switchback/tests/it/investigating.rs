//! What a worker can look up within one call, and what a request tells it about its state.

use serde_json::{Value, json};

use crate::model_server::{completion, fix, serve, tool_calls};
use crate::project::{BUGGY, Project, RIGHT, assert_says, has_overlay, left_out};

const TEST: &str = "import pytest\nfrom cart import total\n\n@pytest.fixture\ndef prices():\n    return [20, 30]\n\n\
    def test_total(prices):\n    assert total(prices) == 55\n    assert total([1, 7]) == 13\n\ndef test_empty():\n    assert total([]) == 0\n";

/// The test fails in `total`, and the fault is in `postage`.
fn shop() -> Project {
    Project::quick(&[
        ("cart.py", "from fees import postage\n\ndef total(prices):\n    return sum(prices) + postage(len(prices))\n"),
        ("fees.py", "def postage(count):\n    return 3 + count if count > 2 else 0\n"),
        ("test_cart.py", TEST),
        (".gitignore", "__pycache__\ndump.csv\n"),
    ])
}

fn edit(path: &str, old: &str, source: &str) -> Value {
    json!({ "edits": [{ "path": path, "old": old, "source": source }] })
}

#[test]
fn a_model_looks_around_and_edits_another_file_in_one_call() {
    let project = shop();
    let right = edit("fees.py", "count > 2", "count > 0");
    let looks = [
        ("read", json!({ "places": ["postage", "cart.py:3-4", "nothing.py", "postag"] }), "fees.py:postage, lines 1-2"),
        ("search", json!({ "pattern": "postage(" }), "cart.py:4: return sum"),
        ("search", json!({ "pattern": "absent", "path": null }), "No line matches"),
        ("list", json!({ "path": "." }), "fees.py\ntest_cart.py"),
        ("definitions", json!({ "symbol": "total" }), "fees.py:postage (lines 1-2)"),
        ("references", json!({ "symbol": "fees.py:postage" }), "cart.py:4 in total"),
        ("test", json!({}), "0 passed, and 1 failed"),
        ("test", json!({ "tests": ["test_cart.py"], "edits": right["edits"] }), "2 passed, and 0 failed"),
        ("shout", json!({}), "not valid"),
        ("edit", edit("test_cart.py", "== 55", "== 50"), "Not accepted"),
        ("edit", edit("fees.py", "count > 2", "count >"), "would not parse"),
    ];
    let calls: Vec<_> = looks.iter().map(|(name, arguments, _)| (*name, arguments.clone())).collect();
    let (url, requests) =
        serve(vec![tool_calls(&calls), completion("I see it.", "stop"), tool_calls(&[("edit", right)])]);
    let run = fix(&project, "openai/m", &url, &[]).ends("fixed");
    assert_says(&run["patch"], &["+    return 3 + count if count > 0 else 0"]);
    assert_eq!(run["stats"]["worker_calls"], 1);

    let requests: Vec<_> = requests.try_iter().collect();
    assert_says(&requests[0], &["The suspects, likeliest first", "the test uses: prices"]);
    let messages = requests[1].body["messages"].as_array().unwrap();
    assert_eq!(messages[..2], requests[0].body["messages"].as_array().unwrap()[..], "the start can be cached");
    for (message, (_, _, expected)) in messages[3..].iter().zip(&looks) {
        assert_says(message["content"].as_str().unwrap(), &[expected]);
    }
    assert_says(&messages[3], &["no file or definition `nothing.py`", "Perhaps you mean postage"]);
    let page = project.beside("run.html");
    project.run(&["report", "--out", page.to_str().unwrap()]);
    assert_says(std::fs::read_to_string(page).unwrap(), &["2 passed, and 0 failed"]);
}

#[test]
fn a_command_looks_around_and_sees_no_private_file() {
    let project = shop();
    project.write("dump.csv", "ignored rows");
    project.write("notes.txt", "untracked rows");
    project.write("draft.py", "draft_rows = 1\n");
    let looks = json!({ "look": [
        { "tool": "run", "command": "python -c 'import fees; print(fees.postage(4) * 100)'; cat *.csv *.txt; echo x > fees.py" },
        { "tool": "search", "pattern": "rows" },
        { "tool": "read", "places": ["notes.txt", "dump.csv", "../worker.py", "/etc/passwd", "fees.py"] },
    ]});
    let right = edit("fees.py", "count > 2", "count > 0");
    let worker = project.worker(&format!("print(json.dumps({right} if 'results' in request else {looks}))"));
    let run = project.fix(&["--no-templates", "--worker-cmd", &worker], "fixed");
    assert_eq!(run["stats"]["worker_calls"], 1);
    let results = &project.requests()[1]["results"];
    if has_overlay() {
        assert_says(&results[0]["result"], &["700"]);
    } else {
        left_out("a command in a throw-away view");
    }
    assert_eq!(results[1]["result"], "draft.py:1: draft_rows = 1\n");
    assert_says(&results[2]["result"], &["count > 2"]);
    assert!(![" rows", "import json", "root:"].iter().any(|secret| results.to_string().contains(secret)), "{results}");
}

#[test]
fn a_worker_can_move_the_search_to_a_place_that_is_no_suspect() {
    let project = shop();
    project.write("other.py", "def unused():\n    return 1\n");
    let worker =
        project.worker("print(json.dumps({'move': {'symbol': 'unused', 'why': 'a hunch'}}) if call == 1 else '')");
    project.fix(&["--no-templates", "--max-calls", "2", "--worker-cmd", &worker], "not-fixed");
    let second = &project.requests()[1];
    assert_eq!(second["symbol"], "unused");
    assert_says(&second["intent"], &["a hunch"]);

    let worker = project.worker("print(json.dumps({'move': {'symbol': request['symbol']}}))");
    let run = project.fix(&["--no-templates", "--max-calls", "1", "--worker-cmd", &worker], "not-fixed");
    assert_says(&run["faults"], &["is the place that you were given"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_fix_that_needs_review_gets_a_few_more_calls_with_the_objection() {
    let project = Project::quick_calc();
    let doubtful = "'def add(a, b):\\n    return a + b  # noqa' + ' x' * call";
    let run =
        project.fix(&["--no-templates", "--worker-cmd", &project.worker(&format!("print({doubtful})"))], "review");
    assert!(run["stats"]["worker_calls"].as_u64().unwrap() <= 4, "{run}");

    let worker = project.worker(&format!("print({RIGHT:?} if request['refusal'] else {doubtful})"));
    let run = project.fix(&["--no-templates", "--worker-cmd", &worker], "fixed");
    assert!(!run["patch"].to_string().contains("noqa"));
    let last = project.requests().pop().unwrap();
    assert_says(&last["refusal"], &["calc.py:2", "noqa"]);
    assert_says(&last["diff"], &["-    return a - b"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_reproduction_may_join_any_test_file_and_a_refusal_is_explained() {
    let project = Project::quick(&[
        ("stats.py", "def mean(values):\n    return sum(values) / len(values)\n"),
        ("test_stats.py", "from stats import mean\n\ndef test_two():\n    assert mean([1, 3]) == 2\n"),
        ("test_other.py", "from stats import mean\n\ndef test_one():\n    assert mean([1]) == 1\n"),
    ]);
    let adding = |body: &str| json!({ "edits": [{ "path": "test_stats.py", "after": "test_two", "source": format!("def test_none():\n    {body}") }] });
    let [green, red] = ["assert mean([2]) == 2", "assert mean([]) == 0"].map(adding);
    let no_test = edit("stats.py", "len(values)", "1");
    let worker = project.worker(&format!(
        "fixed = 'def mean(values):\\n    return sum(values) / len(values) if values else 0'\n\
         print(json.dumps([{no_test}, {green}, {red}][call - 1]) if request['task'] == 'reproduce' else fixed)"
    ));
    let args = ["`mean([])` should be 0", "--no-templates", "--worker-cmd", &worker, "--", "pytest", "test_other.py"];
    let run = project.fix(&args, "fixed");
    assert_eq!(run["mended"], json!(["test_stats.py::test_none"]));
    assert_says(&run["faults"], &["stats.py is not a test file"]);
    let third = &project.requests()[2];
    assert_says(format!("{} {}", third["refusal"], third["diff"]), &["passes without a fix", "+    assert mean([2])"]);

    // An old test may expect the bug. It can be changed, but only for a person to confirm.
    let rewritten = edit("test_stats.py", "mean([1, 3]) == 2", "mean([]) == 0");
    let fixed = "def mean(values):\n    return sum(values) / len(values) if values else 0";
    let worker = project.worker(&format!("print(json.dumps({rewritten}) if call == 1 else {fixed:?})"));
    let run = project.fix(&["`mean([])` should be 0", "--no-templates", "--worker-cmd", &worker], "review");
    assert_says(&run["findings"], &["`test_two` has changed in meaning"]);
    assert_eq!(project.requests().iter().filter(|request| request["task"] != "reproduce").count(), 1);
}

#[test]
#[ignore = "second tier: it is slow"]
fn other_reproductions_choose_among_the_fixes_that_pass_the_first() {
    let old_test = "from signs import size\n\ndef test_positive():\n    assert size(3) == 3\n";
    let project = Project::quick(&[("signs.py", "def size(n):\n    return n\n"), ("test_signs.py", old_test)]);
    // Each case is an argument and its result. The worker offers the second fix only if the first is objected to.
    let fix = |cases: &str, second: &str, status: &str| {
        let worker = project.worker(&format!(
            "asked = open(os.path.dirname(__file__) + '/requests').read().count('\"reproduce\"')\n\
             test = 'from signs import size\\n\\ndef test_size():\\n    assert size(%s) == %s' % {cases}[asked - 1]\n\
             code = {second:?} if request['refusal'] else 'max(n, int(-n))'\n\
             print(test if request['task'] == 'reproduce' else 'def size(n):\\n    return ' + code)"
        ));
        project.fix(&["`size` is never negative", "--fresh", "--no-templates", "--worker-cmd", &worker], status)
    };
    let run = fix("[(-2, 2), (-1.5, 1.5), (-7, 7)]", "abs(n)", "fixed");
    assert_says(&run["patch"], &["+    return abs(n)", "size(-2)"]);
    assert!(!run["patch"].to_string().contains("1.5"), "only the first test is delivered");
    assert_says(&run["checked"], &["passes 2 other tests"]);
    assert_says(&project.requests().pop().unwrap()["refusal"], &["may be wrong", "size(-1.5) == 1.5"]);

    // One wrong test does not hold up a fix, but most of them do.
    let run = fix("[(-2, 2), (-4, 0), (-7, 7)]", "max(n, int(-n))", "fixed");
    assert_says(&run["noted"], &["another test written for the issue still fails"]);
    let run = fix("[(-2, 2), (-1.5, 1.5), (-0.5, 0.5)]", "max(n, int(-n))", "review");
    assert_says(&run["findings"], &["another test written for the issue still fails"]);

    // A test that the fix makes skip itself has not passed.
    let skipping = "'7 if size(-7) < 0 else __import__(\"pytest\").skip()'";
    let run = fix(&format!("[(-2, 2), (-7, {skipping}), (-4, 4)]"), "abs(n)", "fixed");
    assert_says(&run["checked"], &["passes 1 other test "]);
}

#[test]
fn an_agent_may_add_its_reproduction_to_a_test_file() {
    let old_test = "from calc import add\n\ndef test_zero():\n    assert add(4, 0) == 4\n";
    let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", old_test)]);
    let agent = "if grep -q test_sum test_calc.py; then sed -i 's/ - / + /' calc.py; \
                 else printf '\\ndef test_sum():\\n    assert add(2, 3) == 5\\n' >>test_calc.py; fi";
    let run = project.fix(&["`add(2, 3)` should be 5", "--no-templates", "--agent", agent], "fixed");
    assert_eq!(
        (&run["mended"], &run["files"]),
        (&json!(["test_calc.py::test_sum"]), &json!(["calc.py", "test_calc.py"]))
    );
}

#[test]
fn a_test_may_be_named_by_its_docstring() {
    let tests = "import unittest\nfrom calc import add\n\nclass Sums(unittest.TestCase):\n    def test_add(self):\n        \
                 \"\"\"Two and three make five.\"\"\"\n        self.assertEqual(add(2, 3), 5)\n\n    \
                 def test_other(self):\n        self.fail()\n";
    let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", tests)]);
    let args =
        ["--json", "locate", "--failing", "--test", "Two and three make five.", "--", "python", "-m", "unittest"];
    let red = project.run(&args).json()["red"].to_string();
    assert!(red.contains("Sums::test_add") && !red.contains("test_other"), "{red}");
}

#[test]
fn code_that_runs_at_import_or_reports_a_failure_does_not_outrank_the_fault() {
    let test = "from checks import assert_same\nfrom fees import postage\n\n\
        def test_small():\n    import tables\n    assert_same(postage(1), 4)\n\ndef test_large():\n    assert_same(postage(9), 12)\n";
    let project = Project::quick(&[
        (
            "fees.py",
            "def postage(count):\n    return 3 + count if count > 2 else 0\n\ndef label():\n    return 'wrong'\n",
        ),
        ("tables.py", "def build():\n    rows = [1]\n    return rows\n\nROWS = build()\nMORE = ROWS * 2\n"),
        ("checks.py", "def assert_same(one, other):\n    if one != other:\n        raise AssertionError(one)\n"),
        ("test_fees.py", test),
    ]);
    for text in ["", "it is wrong"] {
        let found = project.run(&["--json", "locate", text, "--failing"]).json();
        assert_eq!(found["suspects"][0]["symbol"], "postage", "{found:#}");
    }
}
