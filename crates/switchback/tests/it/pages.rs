//! `report`.

use serde_json::{Value, json};

use crate::project::{Project, RIGHT, Ran, TEST, assert_says, repository, tools};

const MARKUP: &str = "</script><img src=x onerror='document.title=1'><!-- /*DATA*/ \u{202e}";

/// A run with a miss, a cheat and a fix, all full of markup.
fn reported() -> (Project, Value) {
    let calc = format!("def add(a, b):\n    # {MARKUP}\n    return a - b  # sk-{}\n", "Ab3d".repeat(8));
    let project = Project::quick(&[("calc.py", &calc), ("test_calc.py", TEST)]);
    let miss = format!("def add(a, b):\n    raise ValueError(\"{MARKUP}\")\n");
    let worker = project.worker(&format!("print({} if call == 1 else {})", json!(miss), json!(RIGHT)));
    project.fix(&["--no-templates", "-j1", "--worker-cmd", &worker], "fixed");
    assert_eq!(project.run(&["report", "--out", "../report.html"]).status, 0);
    let page = project.read("../report.html");
    let data = page.split("type=\"application/json\">").nth(1).unwrap().split("</script>").next().unwrap();
    (project, serde_json::from_str(data).unwrap())
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_page_has_each_state_with_its_exact_request_and_no_markup_or_secret() {
    let (project, data) = reported();
    let page = project.read("../report.html");
    let states = data["story"]["states"].as_array().unwrap();
    assert!(!page.contains("<img") && !page.contains("sk-Ab3d"));
    assert_says(&states[1], &["+    raise ValueError", "failed: ", "the worker command"]);
    let chosen = states.iter().find(|state| state["chosen"] == true).unwrap();
    let request = data["story"]["calls"][chosen["call"].as_u64().unwrap() as usize]["request"].as_str().unwrap();
    assert_eq!(
        (&chosen["verdict"], project.read("../requests").lines().last()),
        (&json!("accepted"), Some(request.trim_end()))
    );
    let before = project.snapshot();
    let kept = project.run(&["--json", "report"]).json();
    assert_eq!((std::fs::read_to_string(kept["path"].as_str().unwrap()).unwrap(), project.snapshot()), (page, before));
}

#[test]
#[ignore = "second tier: needs Chromium"]
fn the_page_works_in_chromium_by_mouse_and_keyboard_in_light_and_dark_and_at_10000_states() {
    let (project, _) = reported();
    let mut node = project.program("node");
    node.arg(repository().join("crates/switchback/tests/fixtures/page.cjs")).arg(project.beside("report.html"));
    let ran = Ran::of(node.env("NODE_PATH", tools().with_file_name("browser/node_modules")));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
}
