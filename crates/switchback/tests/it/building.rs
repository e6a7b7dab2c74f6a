//! `build`, and the gates at which a person decides.

use serde_json::{Value, json};

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says, repository};

const SPEC: &str = "# Sums\n\n## Add\n- `add(2, 3)` in calc.py is 5\n\n## Double\n- `double(4)` in twice.py is 8\n";

/// It answers `reproduce` from `TESTS`, by title, and `create` with the next of `CODE` for that path.
const WORKER: &str = r#"
TESTS = {"Add": "from calc import add\ndef test_add():\n    assert add(2, 3) == 5\n", "Double": "from twice import double\ndef test_double():\n    assert double(4) == 8\n"}
CODE = {"calc.py": ["def add(a, b):\n    return a + b"], "twice.py": ["from calc import add\ndef double(a):\n    return add(a, a)"]}
@
if request["task"] == "reproduce":
    print(TESTS[request["intent"].split("\n")[0]])
elif request["task"] == "create":
    earlier = [it for it in map(json.loads, open(os.path.dirname(__file__) + "/requests")) if it["task"] == "create" and it["path"] == request["path"]]
    print(CODE[request["path"]][:len(earlier)][-1])
"#;

impl Project {
    /// The spec lies beside the project, and `script` changes the worker.
    #[track_caller]
    fn build(&self, spec: &str, script: &str, args: &[&str], status: &str) -> Value {
        std::fs::write(self.beside("spec.md"), spec).unwrap();
        let worker = self.worker(&WORKER.replace('@', script));
        self.run(&[&["--json", "build", "../spec.md", "--no-templates", "--worker-cmd", &worker], args].concat())
            .ends(status)
    }

    #[track_caller]
    fn go_on(&self, args: &[&str], status: &str) -> Value {
        self.run(&[&["--json"], args].concat()).ends(status)
    }

    fn subjects(&self, run: &Value) -> String {
        self.git(&["log", "--format=%s", run["branch"].as_str().unwrap()])
    }
}

fn stages(run: &Value) -> Vec<&str> {
    run["checkpoints"].as_array().unwrap().iter().map(|checkpoint| checkpoint["status"].as_str().unwrap()).collect()
}

#[test]
fn a_spec_is_built_in_commits_and_a_spent_budget_loses_none() {
    let project = Project::quick(&[("AGENTS.md", "Use small words.\n")]);
    for subject in ["fix(docs): mend a word", "feat(docs): add a page"] {
        project.git(&["-c", "user.name=T", "-c", "user.email=t@example.org", "commit", "--allow-empty", "-m", subject]);
    }
    let before = project.snapshot();
    let run = project.build(SPEC, "", &["--max-calls", "3"], "partial");
    assert_eq!((stages(&run), &run["stop"]), (vec!["done", "blocked"], &json!("out-of-calls")));
    assert!(project.subjects(&run).starts_with("feat(calc): add\nfeat(docs)"));
    let run = project.go_on(&["resume", "--max-calls", "9"], "fixed");
    assert_eq!((stages(&run), &run["stats"]["worker_calls"]), (vec!["done"; 2], &json!(5)));
    assert!(project.subjects(&run).starts_with("feat(twice): double\nfeat(calc): add\nfeat(docs)"));
    assert_eq!(project.snapshot(), before);

    let requests = project.requests();
    assert_says(&requests[0], &["\"plan\"", "Use small words"]);
    assert!(requests[1..3].iter().all(|request| !request.to_string().contains("double")), "{requests:#?}");
    assert!(!requests[3].to_string().contains("a + b"), "the designer sees no code: {}", requests[3]);
    let drift = project.run(&["--json", "drift", run["run"].as_str().unwrap()]).json();
    assert_eq!(
        Vec::from_iter(drift["commits"].as_array().unwrap().iter().map(|commit| &commit["functions"])),
        [0, 1, 2]
    );
    project.git_apply(&run);
    assert_says(Ran::of(&mut project.program("pytest")).text(), &["2 passed"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_person_decides_the_plan_a_question_and_each_exact_state() {
    let project = Project::quick(&[("switchback.toml", "[approval]\nplan = true\npaths = ['calc.py']\n")]);
    let spec = "# Add\n\n- In Python, `add(2, 3)` is 5\n- What it does with text is TBD.\n";
    let script = "CODE['calc.py'].insert(0, 'def add(a, b):\\n    return a - -b')";
    let run = project.build(spec, script, &[], "review");
    assert_eq!((&run["waiting"]["about"], project.requests().len()), (&json!("plan"), 1));
    assert_says(project.go_on(&["reject"], "error"), &["needs a reason"]);
    assert_says(project.go_on(&["approve", "--by", "Ann", "--state", "xyz"], "error"), &["another state"]);
    let run = project.go_on(&["approve", "--by", "Ann", "--resume"], "review");
    assert_says(&run["waiting"], &["question", "text is TBD"]);
    let run = project.go_on(&["approve", "--by", "Ann", "-m", "Join it.", "--resume"], "review");
    assert_says(&run["waiting"], &["checkpoint", "a - -b", "sensitive"]);
    let run = project.go_on(&["reject", "--by", "Bo", "-m", "Use plus.", "--resume"], "review");
    let asked = project.requests().pop().unwrap().to_string();
    assert!(asked.contains("Use plus.") && asked.contains("Join it.") && !asked.contains("a - -b"), "{asked}");
    assert_says(&run["waiting"]["patch"], &["a + b"]);

    assert_eq!(project.run(&["approve", "--by", "Bo"]).status, 0);
    project.write("other.txt", "The tree moves on.\n");
    let again = project.go_on(&["resume"], "review");
    assert_eq!(again["waiting"]["patch"], run["waiting"]["patch"]);
    assert_ne!(again["waiting"]["state"], run["waiting"]["state"]);
    let run = project.go_on(&["approve", "--by", "Bo", "--resume"], "fixed");
    assert_eq!(
        Vec::from_iter(run["decisions"].as_array().unwrap().iter().map(|decision| &decision["by"])),
        ["Ann", "Ann", "Bo", "Bo", "Bo"]
    );
}

#[test]
fn in_a_terminal_the_diff_is_shown_and_a_rejected_fix_cannot_be_applied() {
    let project = Project::quick(&[
        ("switchback.toml", "[approval]\npaths = ['calc.py']\n"),
        ("calc.py", BUGGY),
        ("test_calc.py", TEST),
    ]);
    let worker = project.worker(&format!("print({})", Value::from(RIGHT)));
    let script = "import os, pty, sys\npty.spawn(sys.argv[1:], stdin_read=lambda fd: os.read(fd, 99))";
    let mut command = project.program("sh");
    command.args([
        "-c",
        "printf 'n\\nnot today\\n' | \"$@\"",
        "sh",
        "python",
        "-c",
        script,
        env!("CARGO_BIN_EXE_switchback"),
    ]);
    command.args(["fix", "--no-templates", "--max-calls", "1", "--apply", "--worker-cmd", &worker]).env("USER", "ann");
    assert_says(
        Ran::of(&mut command).text(),
        &["+    return a + b", "Approve?", "ann rejected the patch", "not today"],
    );
    assert_says(project.run(&["apply"]).stderr, &["was rejected"]);
    assert_eq!(project.read("calc.py"), BUGGY);
}

#[test]
fn bad_specs_and_plans_are_named() {
    let project = Project::quick(&[]);
    assert_says(project.build("\u{feff}# Title\r\n\r\n", "", &[], "error"), &["the spec is empty"]);
    assert_says(project.build("Add numbers.", "", &[], "error"), &["which language"]);
    project.write("plan.md", "## 1. A\nAfter: 2\n- a\n## 2. B\nAfter: 1\n- b\n");
    assert_says(project.build(SPEC, "", &["--plan", "plan.md"], "error"), &["plan.md:1", "cycle"]);
    let script = r#"
if request["task"] == "plan":
    print("Sure!" if call == 1 else json.dumps({"checkpoints": [{"title": "Add", "goal": "```\nreturn a + b\n```", "criteria": ["it adds"], "files": ["calc.py"]}]}))"#;
    let ran = project.run(&[
        "build",
        "../spec.md",
        "--plan",
        "new.md",
        "--plan-only",
        "--worker-cmd",
        &project.worker(script),
    ]);
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    assert!(project.read("new.md").ends_with("## 1. Add\n\nFiles: calc.py\n\n- it adds\n"));
}

#[test]
#[ignore = "second tier"]
fn a_blocked_checkpoint_goes_back_to_another_solution_of_an_earlier_one() {
    // The first `add` suits its own test, and no other; and the worker only ever writes a file once.
    let script = "CODE['calc.py'].insert(0, 'def add(a, b):\\n    return a * b - 1')";
    let run = Project::quick(&[]).build(SPEC, script, &[], "fixed");
    assert_says(&run["notes"], &["went back for another solution of \\\"Add\\\""]);
    assert!(!run["patch"].as_str().unwrap().contains("a * b"));
}

#[test]
#[ignore = "second tier"]
fn tests_that_contradict_each_other_stop_the_build_with_the_rest_kept() {
    let project = Project::quick(&[]);
    let script = "TESTS['Double'] = 'from calc import add\\ndef test_more():\\n    assert add(2, 3) == 6'";
    let run = project.build(SPEC, script, &[], "partial");
    assert_eq!((stages(&run), project.subjects(&run)), (vec!["done", "blocked"], "Add\nStart\n".into()));
    assert_says(
        &run["checkpoints"][1]["why"],
        &["contradict each other", "tests/test_add.py:3 wants add(2, 3) to be 5"],
    );

    // The person takes what is finished, and writes the tests themselves.
    assert_eq!(project.run(&["apply"]).status, 0);
    project.write("tests/test_mine.py", "from twice import double\ndef test_mine():\n    assert double(1) == 2\n");
    project.edit(run["plan"].as_str().unwrap(), "Files: twice.py", "Files: twice.py\nTests: tests/test_mine.py");
    assert_eq!(project.go_on(&["resume", "--apply"], "fixed")["files"], json!(["twice.py"]));
}

#[test]
#[ignore = "second tier"]
fn the_gates_keep_out_the_debt_that_a_worker_offers_first() {
    let example = |name: &str| std::fs::read_to_string(repository().join("examples").join(name)).unwrap();
    let settings = example("shop/switchback.toml");
    let worker = format!("python {}", repository().join("examples/shop-worker.py").display());
    for (gates, debt) in [
        ("", json!([])),
        (
            "[gates]\nlayers = 'off'\ncomplexity = 'off'\ncycles = 'off'\nspecial-cases = 'off'\n",
            json!(["layers", "complexity"]),
        ),
    ] {
        let project = Project::quick(&[
            ("switchback.toml", &format!("{settings}{gates}")),
            ("spec.md", &example("shop/spec.md")),
        ]);
        let run = project.go_on(&["build", "spec.md", "--apply", "--worker-cmd", &worker], "fixed");
        assert_eq!(project.subjects(&run), "Bill\nReceipt\nPage\nTax\nMoney\nStart\n");
        project.write("switchback.toml", &settings);
        let findings = project.run(&["--json", "check", "--all"]).json()["findings"].take();
        assert_eq!(Value::from_iter(findings.as_array().unwrap().iter().map(|finding| finding["gate"].clone())), debt);
    }
}

#[test]
#[ignore = "second tier"]
fn an_agent_plans_designs_and_builds_in_an_empty_folder_in_each_language() {
    for (code, source, test) in [
        (
            "pkg/calc.py",
            "def add(a, b):\n    return a + b\n",
            "from pkg.calc import add\ndef test_add():\n    assert add(2, 3) == 5\n",
        ),
        (
            "src/lib.rs",
            "pub fn add(a: u8, b: u8) -> u8 {\n    a + b\n}\n",
            "#[test]\nfn adds() {\n    assert_eq!(project::add(2, 3), 5);\n}\n",
        ),
        (
            "calc.js",
            "exports.add = (a, b) => a + b;\n",
            "const { add } = require('../calc.js');\nrequire('node:test')('adds', () => require('assert').equal(add(2, 3), 5));\n",
        ),
        (
            "calc.go",
            "package calc\n\nfunc Add(a, b int) int { return a + b }\n",
            "package calc\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fatal()\n\t}\n}\n",
        ),
    ] {
        let project = Project::plain("project", &[]);
        let plan = format!("## Add\nFiles: {code}\n- it adds\n");
        for (name, text) in [("spec.md", "Add numbers."), ("plan", &plan), ("reproduce", test), ("create", source)] {
            std::fs::write(project.beside(name), text).unwrap();
        }
        let agent =
            format!("install -D -m 644 {:?}/$SWITCHBACK_TASK_KIND \"$SWITCHBACK_TASK_PATH\"", project.outer.path());
        let run = project.go_on(&["build", "../spec.md", "--apply", "--agent", &agent], "fixed");
        assert_eq!((project.read(code), &run["checkpoints"][0]["title"]), (source.into(), &json!("Add")));
        project.fix(&[], "nothing-to-fix");
    }
}

#[test]
fn a_planned_file_that_is_not_code_is_shown_and_missed() {
    let project = Project::quick(&[("CHANGES.txt", "Next release: nothing yet.\n")]);
    let spec = SPEC.replace("is 5\n", "is 5\n\nFiles: calc.py, CHANGES.txt\n");
    let run = project.build(&spec, "", &[], "fixed");
    let create = project.requests().into_iter().find(|request| request["task"] == "create").unwrap();
    assert_says(create, &["the plan also changes CHANGES.txt", "nothing yet"]);
    assert_says(&run["notes"], &["untouched: CHANGES.txt"]);
}
