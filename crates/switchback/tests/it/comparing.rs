//! `compare`, and how `fix` chooses among patches that all pass.

use serde_json::json;

use crate::evidence::{UNITTEST, changed, each, unit_tests};
use crate::project::{Project, assert_says};

#[test]
fn patches_are_grouped_by_behaviour_and_the_majority_wins() {
    let code = |body: &str| format!("def distance(a, b):\n    return {body}\n");
    let tests = unit_tests("from calc import distance", "assert distance(7, 2) == 5\nassert distance(4, 0) == 4");
    let project = Project::new(&[("calc.py", &code("a + b")), ("test_calc.py", &tests)]);
    let bodies = [("odd", "a - b"), ("broken", "a * b"), ("long", "max(a, b) - min(a, b)"), ("short", "abs(a - b)")];
    for (name, body) in bodies {
        project.write("calc.py", code(body));
        project.write(&format!("../{name}"), project.git(&["diff"]));
    }
    project.git(&["checkout", "."]);
    project.write("../empty", "");
    let ran = project.run(
        &[&["--json", "compare", "../odd", "../empty", "../broken", "../long", "../short"], &UNITTEST[..]].concat(),
    );
    let compared = ran.json();
    assert_eq!((ran.status, &compared["best"]), (0, &json!("../short")), "{compared:#}");
    assert_eq!(each(&compared, "ranking", "patch"), json!(["../short", "../long", "../odd", "../broken", "../empty"]));
    assert_eq!(each(&compared, "ranking", "group"), json!([1, 1, 2, 3, 4]));
    assert_eq!(
        each(&compared, "ranking", "verdict"),
        json!(["accepted", "accepted", "accepted", "rejected", "rejected"])
    );
    assert_eq!(compared["differences"][0]["input"], "distance(0, 1)");
    assert_eq!(each(&compared["differences"][0], "outcomes", "outcome"), json!(["1", "-1"]));

    let ran = project.run(&[&["compare", "../broken"], &UNITTEST[..]].concat());
    assert_eq!(ran.status, 1);
    assert_says(ran.text(), &["group 1  ../broken  rejected", "Every patch is rejected"]);
}

#[test]
fn one_of_several_guesses_needs_review_unless_history_supports_it() {
    let code = "def is_free(total):\n    return total «>=¦>» 50\n";
    let tests = "from fees import is_free\n\ndef test_free():\n    assert is_free(50) and not is_free(20)\n";
    let project = changed(&[("fees.py", code), ("test_fees.py", tests)]);
    project.commit();
    let run = project.fix(&[], "fixed");
    assert_says(&run["patch"], &["+    return total >= 50"]);
    assert_says(&run["notes"], &["`is_free(", "this one restores the code of"]);

    // History does not speak for the fix that is left when the judge refuses the old code.
    let run = project.fix(&["--fresh", "--", "sh", "-c", "python -m pytest && ! grep '>= 50' fees.py"], "review");
    assert_says(&run["notes"], &["another looked likelier"]);
    assert!(!run["notes"].to_string().contains("restores"), "{run:#}");

    let project = Project::new(&[("fees.py", &project.read("fees.py")), ("test_fees.py", tests)]);
    let run = project.fix(&[], "review");
    assert_eq!(each(&run, "findings", "gate"), json!(["rivals"]));
    assert_says(&run["findings"][0]["evidence"], &["`is_free(", "with another"]);
}

#[test]
fn guesses_in_several_callers_of_one_function_need_review() {
    let tests = "from sums import *\n\ndef test_profit():\n    assert profit(7, 2) == 5\n\n\
                 def test_age():\n    assert age(2020, 1990) == 30\n";
    let fix = |callee: &str, status: &str| {
        let code = format!(
            "def gap(*ends):\n    return len(range(*ends))\n\n\
             def span(*ends):\n    return len(range(*ends))\n\n\
             def years(*ends):\n    return {callee}(*ends)\n\n\
             def profit(price, cost):\n    return gap(price, cost)\n\n\
             def age(now, born):\n    return years(now, born)\n"
        );
        Project::new(&[("sums.py", &code), ("test_sums.py", tests)]).fix(&[], status)
    };
    let run = fix("gap", "review");
    assert_says(&run["findings"][0]["message"], &["several callers of `gap`"]);
    fix("span", "fixed");
}
