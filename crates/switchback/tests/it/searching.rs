//! Fixes of hard shapes, what is not tried twice, and what becomes of a patch that passes.

use serde_json::{Value, json};

use crate::project::{BUGGY, MANIFEST, Project, RIGHT, TEST, assert_says};

/// A worker that knows the new text of some nodes, and says nothing about others.
fn knowing(project: &Project, nodes: Value) -> String {
    project.worker(&format!("print({nodes}.get(request['symbol'], '') if request['task'] == 'rewrite' else '')"))
}

#[track_caller]
fn fix(project: &Project, worker: &str, more: &[&str], status: &str) -> Value {
    project.fix(&[&["--no-templates", "--jobs", "1", "--worker-cmd", worker], more].concat(), status)
}

#[test]
#[ignore = "second tier: it is slow"]
fn edits_that_only_pass_together_are_merged_and_can_be_scored_offline() {
    let code = "def a(x):\n    return 0\n\n\ndef b(x):\n    return 0\n\n\ndef c(x):\n    return 0\n";
    let tests = "from m import a, b, c\ndef test_all():\n    assert a(2) * b(3) * c(4) == 24\n";
    let project = Project::quick(&[("m.py", code), ("test_m.py", tests)]);
    let worker = project.worker("print(request['source'].replace('0', 'x'))");
    let run = fix(&project, &worker, &["--apply"], "fixed");
    assert_eq!((project.read("m.py"), &run["stats"]["worker_calls"]), (code.replace('0', "x"), &json!(3)));
    assert!(project.requests().iter().all(|request| !request.to_string().contains("return x")));

    let scores = project.run(&["--json", "score"]).json();
    let fixed = |policy: &str| {
        scores["scores"].as_array().unwrap().iter().find(|score| score["policy"] == policy).unwrap()["fixed"].clone()
    };
    assert_eq!(["mcts", "best-first", "best-of-n"].map(fixed), [1, 1, 0], "{scores}");
    assert_eq!(project.run(&["--json", "score", "--max-calls", "2"]).json()["scores"][0]["fixed"], 0);
    assert_eq!(project.requests().len(), 3);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_new_signature_is_followed_to_its_callers() {
    let price = "def price(net):\n    return net * 2\n";
    let users = "from price import price\n\n\ndef one(net):\n    return price(net)\n\n\ndef two(net):\n    return price(net) + price(net)\n";
    let tests = "from price import price\nfrom users import one, two\ndef test_rate(): assert [price(5, 3), price(2, 4)] == [15, 8]\n\
                 def test_one(): assert one(4) == 8\ndef test_two(): assert two(4) == 16\n";
    let project = Project::quick(&[("price.py", price), ("users.py", users), ("test_m.py", tests)]);
    let worker = project.worker(
        "if request['symbol'] == 'price': print('def price(net, rate):\\n    return net * rate')\n\
         elif 'missing 1 required' in request['failure']: print(request['source'].replace('price(net)', 'price(net, 2)'))",
    );
    fix(&project, &worker, &["--max-calls", "8", "--apply"], "fixed");
    assert_eq!(project.read("users.py"), users.replace("price(net)", "price(net, 2)"));
}

#[test]
#[ignore = "second tier: it is slow"]
fn many_separate_bugs_take_a_call_each() {
    let each = |form: &str| (0..6).map(|n| form.replace('@', &n.to_string())).collect::<String>();
    let tests = each("from m import f@\ndef test_@(): assert [f@(2), f@(5)] == [@ + 2, @ + 5]\n");
    let project = Project::quick(&[("m.py", &each("def f@(x):\n    return @ - x\n\n\n")), ("test_m.py", &tests)]);
    fix(&project, &project.worker("print(request['source'].replace('-', '+'))"), &["--max-calls", "6"], "fixed");
}

#[test]
fn answers_that_differ_only_in_looks_are_tested_once_and_widen_the_search() {
    let code = format!("def half(x):\n    return x // 2\n\n\n{}", "def mean(a, b):\n    return half(a - b)\n");
    let tests = "from m import mean\ndef test_mean(): assert mean(2, 4) == 3\n";
    let project = Project::quick(&[("m.py", &code), ("test_m.py", tests)]);
    let worker = project.worker(
        "if request['task'] == 'rewrite' and request['symbol'] == 'half':\n  \
         print(f'def half(x):\\n  # Try {call}.\\n  v{call} = x /{\" \" * call}3\\n  return v{call}')",
    );
    let run = fix(&project, &worker, &["--max-calls", "6"], "not-fixed");
    assert_eq!((&run["stats"]["candidates"], &run["stats"]["worker_calls"]), (&json!(1), &json!(6)));
    assert!(project.steps().iter().any(|step| step.contains(r#""action":"widen""#)));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_hypothesis_is_carried_into_the_rewrites_of_its_branch() {
    let project = Project::quick_calc();
    let hypotheses = json!({ "hypotheses": [
        { "cause": "the arguments are swapped", "change": "swap them", "symbols": ["add"] },
        { "cause": "The arguments are swapped.", "change": "Swap them!" },
        { "cause": "it subtracts", "change": "use a plus", "symbols": ["nowhere"] },
    ]});
    let worker = project.worker(&format!(
        "if request['task'] == 'diagnose': print(json.dumps({hypotheses}))\n\
         else: print({RIGHT:?} if 'use a plus' in request['intent'] else f'def add(a, b): return \"attempt{{call}}\"')"
    ));
    fix(&project, &worker, &["--max-calls", "10"], "fixed");
    let requests = project.requests();
    assert_eq!(requests.iter().filter(|request| request["task"] == "diagnose").count(), 1);
    assert!(
        requests
            .iter()
            .all(|request| !request.to_string().contains("attempt") && !request.to_string().contains("Swap them!"))
    );
    assert_says(&requests.last().unwrap()["intent"], &["cause: it subtracts"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_repeated_run_pays_for_nothing_until_the_worker_changes() {
    let project = Project::quick_calc();
    let body = format!("print({RIGHT:?} if call > 2 else f'def add(a, b): return {{call}}')");
    let worker = project.worker(&body);
    let counts = |more: &[&str], status| {
        let run = fix(&project, &worker, more, status);
        ["worker_calls", "cached_calls", "candidates"].map(|name| run["stats"][name].as_u64().unwrap())
    };
    assert_eq!(counts(&["--max-calls", "2"], "not-fixed"), [2, 0, 2]);
    assert_eq!(counts(&["--max-calls", "2"], "not-fixed"), [0, 2, 0]);
    assert_eq!(counts(&[], "fixed"), [1, 2, 1]);
    assert_eq!(counts(&["--fresh"], "fixed"), [1, 0, 0]);
    project.worker("print('')");
    assert_eq!(counts(&["--max-calls", "1"], "not-fixed"), [1, 0, 0]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn only_the_lines_of_a_patch_are_formatted() {
    let code = format!("def  idle( ):\n    return 0\n\n\n{BUGGY}");
    let project = Project::quick(&[("calc.py", &code), ("test_calc.py", TEST), ("ruff.toml", "")]);
    project.git_apply(&project.fix_with("def add(a, b):\n    return sum( [a,b] )", "fixed"));
    assert_says(project.read("calc.py"), &["def  idle( ):", "    return sum([a, b])\n"]);
}

#[test]
fn a_caller_that_no_test_runs_keeps_its_change() {
    let code = "def scale(x):\n    return x * 2\n\n\ndef untested(x):\n    return scale(x)\n";
    let project = Project::quick(&[
        ("m.py", code),
        ("test_m.py", "from m import scale\ndef test_it(): assert scale(2, 3) == 6\n"),
    ]);
    let edits = json!({ "edits": [
        { "symbol": "scale", "source": "def scale(x, by):\n    return x * by" },
        { "symbol": "untested", "source": "def untested(x):\n    return scale(x, 2)" },
    ]});
    assert_says(
        &fix(&project, &knowing(&project, json!({ "scale": edits.to_string() })), &[], "fixed")["patch"],
        &["scale(x, 2)"],
    );
}

#[test]
#[ignore = "second tier: it is slow"]
fn patches_that_the_tests_cannot_tell_apart_are_named() {
    let tests = "from m import gap\ndef test_gap():\n    assert gap(6, 3) == 3\n";
    let project = Project::quick(&[("m.py", "def gap(a, b):\n    return a + b\n"), ("test_m.py", tests)]);
    assert_says(&project.fix(&[], "review")["notes"], &["the tests cannot tell", "`gap(0, 1)` is"]);
}

const GREEN: &str = "from calc import add\n\ndef test_zero():\n    assert add(4, 0) == 4\n";

/// A worker that writes each of `tests` in turn, and knows the fix.
fn designer(project: &Project, tests: &[&str]) -> String {
    let tests: Vec<_> =
        tests.iter().map(|test| format!("from calc import add\ndef test_issue():\n    {test}\n")).collect();
    project.worker(&format!(
        "print({tests:?}[(call - 1) % {}] if request['task'] == 'reproduce' else {RIGHT:?})",
        tests.len()
    ))
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_issue_gets_a_red_test_first_which_ships_with_the_patch() {
    let project = Project::quick(&[("calc.py", BUGGY), ("tests/test_calc.py", GREEN), ("conftest.py", "")]);
    std::fs::write(project.beside("issue.md"), "`add(2, 3)` gives -1").unwrap();
    let worker = designer(&project, &["assert ad(2, 3) == 5", "assert add(2, 0) == 2", "assert add(2, 3) == 5"]);
    let run = fix(&project, &worker, &["--issue", "../issue.md", "--apply"], "fixed");
    assert_says(&run["notes"], &["mistake of its own: NameError", "passes without a fix", "reproduces the issue"]);
    assert_says(project.read(run["files"][1].as_str().unwrap()), &["assert add(2, 3) == 5"]);
    assert_eq!(project.read("calc.py"), RIGHT);
    // Only the very next request is told of a refused test.
    let requests: Vec<_> = project.requests().iter().map(ToString::to_string).collect();
    assert_eq!(requests.iter().filter(|request| request.contains(" ad(2")).count(), 1);
    assert!(requests.iter().all(|request| !request.contains("a + b")));
}

#[test]
#[ignore = "second tier: it is slow"]
fn no_red_test_no_fix() {
    let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", GREEN)]);
    let worker = designer(&project, &["add(1)", "import nowhere", "add('a', None)", "pass\n)"]);
    let run = fix(&project, &worker, &["add(2, 3) gives -1"], "not-fixed");
    assert_eq!((&run["stop"], &run["patch"]), (&json!("not-reproduced"), &json!("")));
    assert!(project.requests().iter().all(|request| request["task"] == "reproduce"));

    let worker = designer(&project, &["add('a', 'b')"]);
    fix(&project, &worker, &["Adding strings raises a TypeError"], "fixed");
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_rust_issue_is_reproduced_and_mended_across_a_signature() {
    let code = "fn scaled(x: u8) -> u8 {\n    x * 3\n}\n\npub fn double(x: u8) -> u8 {\n    scaled(x)\n}\n\n#[test]\nfn zero() {\n    assert_eq!(double(0), 0);\n}\n";
    let project = Project::quick(&[MANIFEST, ("src/lib.rs", code), (".gitignore", "target\n")]);
    let test = "#[test]\nfn doubles() {\n    assert!(demo::double(2) == 4, \"not twice as much\");\n}";
    let worker = project.worker(&format!(
        "if request['task'] == 'reproduce': print({test:?})\n\
         elif request['symbol'] == 'scaled': print('fn scaled(x: u8, by: u8) -> u8 {{\\n    x*by\\n}}')\n\
         elif 'argument' in request['failure']: print(request['source'].replace('scaled(x)', 'scaled(x, 2)'))"
    ));
    let run = fix(&project, &worker, &["double(2) gives 6", "--max-calls", "8"], "fixed");
    assert_says(&run["patch"], &["+    scaled(x, 2)", "+    x * by", "tests/issue_"]);
}
