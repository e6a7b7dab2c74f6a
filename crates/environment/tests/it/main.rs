use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_environment::{Env, Environment, EnvironmentParts, Outcome, WorkerCalls};
use switchback_events::{Action, Digest, Event, Intent, NodeId, ProposalId, StateId};
use switchback_judge::{Baseline, Goal, Judge, TestLayout};
use switchback_runners::{Spec, Suite};
use switchback_sandbox::SandboxSettings;
use switchback_state::{Base, Project};
use switchback_workers::{Templates, Worker};

const CODE: &str =
    "def low(a, b):\n    return max(a, b)\n\ndef clamp(x):\n    return low(x, 9)\n\ndef idle():\n    return 0\n";
const TESTS: &str =
    "import m\ndef test_clamp(): assert [m.clamp(3), m.clamp(12)] == [3, 9]\ndef test_idle(): assert m.idle() == 0\n";

fn by_templates(state: StateId, node: NodeId) -> Action {
    Action::Rewrite { state, node, worker: "templates".into(), intent: Intent::Repair, sample: 0, plan: None }
}

fn with_env(code: &str, tests: &str, check: impl FnOnce(&Environment<'_>, &Mutex<Vec<Event>>)) {
    let dir = tempfile::tempdir().unwrap();
    let cancel = Cancel::default();
    let root = dir.path().join("project");
    std::fs::create_dir(&root).unwrap();
    for (path, text) in [("m.py", code), ("test_m.py", tests)].iter() {
        std::fs::write(root.join(path), text).unwrap();
    }
    let base = Arc::new(Base::pin(Project::at(&root).unwrap(), &dir.path().join("pins"), &cancel).unwrap());
    let spec =
        Spec { argv: vec![concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/bin/pytest").into()], ..Spec::default() };
    let suite = Suite::new(base, vec![spec.clone()], SandboxSettings::default(), &cancel).unwrap();
    let baseline = Baseline::measure(&suite, suite.base(), &Goal::default(), &cancel).unwrap().unwrap();
    let test_layout = TestLayout::new(suite.base(), &[spec], &baseline.report, &[]).unwrap();
    let rules = switchback_judge::Rules::default();
    let judge = Judge::new(&suite, &baseline, &test_layout, &rules);
    let events = Mutex::new(Vec::new());
    let log = |event| {
        events.lock().push(event);
        Ok(())
    };
    let workers: [Box<dyn Worker>; 1] = [Box::new(Templates)];
    let index = switchback_perception::CodeIndex::default();
    let worker_calls = WorkerCalls::new(suite.base().base(), 0, false, &log);
    let env = Environment::new(EnvironmentParts {
        judge: &judge,
        index: &index,
        context_bytes: Some(6000),
        workers: &workers,
        text: "",
        worker_calls: &worker_calls,
        agent_sandbox: None,
        assignment: None,
        hidden_tests: None,
        other_tests: None,
        coverage_time: Duration::from_secs(60),
    });
    check(&env, &events);
}

#[test]
#[ignore = "second tier: it is slow"]
fn two_green_branches_can_merge_cleanly_into_a_red_one() {
    let code = "def left():\n    return 1\n\n\ndef right():\n    return 1\n";
    let tests = "from m import left, right\ndef test_left(): assert left() in (2, 0)\ndef test_right(): assert right() == 2\n\
                 def test_room(): assert left() + right() <= 3\n";
    with_env(code, tests, |env, _| {
        let step = |action| env.step(&action, &Cancel::default()).unwrap().outcome;
        step(Action::Goto { state: env.base() });
        let [lefts, rights] = ["left", "right"].map(|symbol| {
            let state = env.base();
            let node = NodeId { path: "m.py".into(), symbol: symbol.into(), nth: 0 };
            let Outcome::Offers(offers) = step(by_templates(state, node)) else { panic!("no offers") };
            let better = offers.iter().filter_map(|offer| match step(Action::Apply { proposal: offer.proposal }) {
                Outcome::Advanced(advance) => Some(advance.state),
                _ => None,
            });
            better.collect::<Vec<_>>()
        });
        assert!(
            matches!(step(Action::Merge { state: lefts[0], other: lefts[1] }), Outcome::Invalid(why) if why == "both change m.py:left")
        );
        let merged: Vec<_> = lefts.iter().map(|&state| step(Action::Merge { state, other: rights[0] })).collect();
        let red = merged
            .iter()
            .find_map(|outcome| if let Outcome::Failed(miss) = outcome { Some(miss) } else { None })
            .unwrap();
        assert!(red.why.ends_with("breaks test_m.py::test_room"), "{red:?}");
        assert!(matches!(step(Action::Submit { state: red.state.unwrap() }), Outcome::Rejected(_)));
        assert!(
            merged
                .iter()
                .any(|outcome| matches!(outcome, Outcome::Advanced(advance) if advance.metrics.remaining == 0))
        );
    });
}

#[test]
fn a_policy_can_look_edit_go_back_and_submit() {
    with_env(CODE, TESTS, look_edit_go_back_and_submit);
}

fn look_edit_go_back_and_submit(env: &Environment<'_>, events: &Mutex<Vec<Event>>) {
    let mut steps = 0;
    let cancel = Cancel::default();
    let mut step = |action: Action| {
        steps += 1;
        env.step(&action, &cancel).unwrap()
    };
    let state = env.base();
    let node = |path: &str, symbol: &str| NodeId { path: path.into(), symbol: symbol.into(), nth: 0 };
    let rewrite = |node| by_templates(state, node);
    let low = node("m.py", "low");
    let clamp = node("m.py", "clamp");

    step(Action::Goto { state });
    let seen = env.observe(env.current().unwrap().id()).unwrap();
    assert_eq!((seen.failing.len(), seen.diff.as_str()), (1, ""));
    assert_eq!(seen.suspects.last().unwrap().node.symbol, "idle");
    assert!(seen.actions.contains(&rewrite(low.clone())));
    assert!(
        matches!(step(Action::Inspect { state, node: low.clone() }).outcome, Outcome::Source(text) if CODE.starts_with(&text))
    );
    assert!(
        matches!(step(Action::Definitions { state, node: clamp.clone() }).outcome, Outcome::Nodes(nodes) if nodes == [low.clone()])
    );
    assert!(
        matches!(step(Action::References { state, node: low.clone() }).outcome, Outcome::Nodes(nodes) if nodes == [clamp])
    );

    let unknown = Digest::of(["unknown"]);
    for illegal in [
        rewrite(node("test_m.py", "test_clamp")),
        rewrite(node("m.py", "nope")),
        Action::Goto { state: StateId(unknown) },
        Action::Apply { proposal: ProposalId(unknown) },
    ] {
        let step = step(illegal);
        assert!(matches!(step.outcome, Outcome::Illegal(_)) && step.reward.total() < -0.1, "{step:?}");
    }
    assert!(matches!(step(Action::Submit { state }).outcome, Outcome::Rejected(_)));

    let Outcome::Offers(offers) = step(rewrite(low)).outcome else { panic!("no offers") };
    let applied = step(Action::Apply { proposal: offers[0].proposal });
    let Outcome::Advanced(advance) = applied.outcome else { panic!("{applied:?}") };
    assert_eq!(applied.reward.total(), -0.01, "only a verdict pays");
    step(Action::Run { state: advance.state });
    assert!(
        env.observe(env.current().unwrap().id()).unwrap().diff.contains("+    return min(a, b)")
            && env.observe(env.current().unwrap().id()).unwrap().failing.is_empty()
    );
    step(Action::Goto { state });
    assert!(env.observe(env.current().unwrap().id()).unwrap().actions.contains(&Action::Goto { state: advance.state }));
    assert!(matches!(step(Action::Submit { state: advance.state }).outcome, Outcome::Fixed));
    assert_eq!(events.lock().iter().filter(|event| matches!(event, Event::Step { .. })).count(), steps);
}
