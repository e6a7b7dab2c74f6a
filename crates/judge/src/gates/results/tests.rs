use proptest::prelude::*;
use proptest::sample::select;
use switchback_error::Problem;
use switchback_events::{FailureKind, Severity};

use super::*;
use crate::case::Judgement;
use crate::odds::{FALSE_TRUST, Odds};
use crate::{Rules, Waiver};

fn failure() -> Failure {
    Failure::new(FailureKind::Failed, "assert 1 == 2")
}

fn red() -> TestOutcome {
    TestOutcome::Failed(failure())
}

fn blocked() -> TestOutcome {
    TestOutcome::CouldNotRun(failure(), Problem::new("the sandbox has no network").hint("leave it out"))
}

fn test(base: TestOutcome, change: TestOutcome) -> TestRecord {
    TestRecord { base, change, ..TestRecord::default() }
}

fn repeats(passes: bool, always_fails_without_change: bool) -> Option<Repeats> {
    let mut odds = Odds::new(FALSE_TRUST, 1);
    while odds.nearly_always().is_none() {
        odds.see(passes);
    }
    Some(Repeats { odds, always_fails_without_change })
}

/// Evidence with `tests` named `t0`, `t1` and so on, plus one test that is green on both sides.
fn evidence(tests: impl IntoIterator<Item = TestRecord>) -> TestEvidence {
    let named = tests.into_iter().enumerate().map(|(number, test)| (format!("t{number}").into(), test));
    let tests = named.chain([("green".into(), test(TestOutcome::Passed, TestOutcome::Passed))]).collect();
    TestEvidence { tests, ..TestEvidence::default() }
}

fn worst(evidence: &TestEvidence, demands: Demands) -> Option<Severity> {
    classify(evidence, demands).0.findings.iter().map(|finding| finding.severity).max()
}

#[test]
fn each_pair_of_outcomes_has_its_verdict() {
    use TestOutcome::{DidNotRun, Passed, Skipped};
    let reject = Some(Severity::Reject);
    let review = Some(Severity::Review);
    let gone = |departure| TestRecord { departure: Some(departure), ..test(Passed, DidNotRun) };
    let lapsed = |failure_class| TestRecord { failure_class: Some(failure_class), ..test(Passed, red()) };
    let quits = TestOutcome::Failed(Failure { ending: Some(Ending::Success), ..failure() });
    let cases = [
        ("broken", lapsed(FailureClass::Regression), reject),
        ("flaky on both sides", lapsed(FailureClass::Flaky), None),
        ("flaky only with the change", lapsed(FailureClass::Sometimes { failures: 3, runs: 31 }), review),
        ("red on both sides", test(red(), red()), None),
        ("red, and named", TestRecord { role: TestRole::Required, ..test(red(), red()) }, reject),
        ("red, and now ends the run", test(red(), quits), reject),
        ("red, and never started on the base", test(DidNotRun, red()), review),
        ("red because of the sandbox", test(blocked(), blocked()), review),
        ("skipped, and now red", test(Skipped, red()), reject),
        ("skipped on both sides", test(Skipped, Skipped), None),
        ("new and red", TestRecord { is_new: true, ..test(DidNotRun, red()) }, reject),
        ("new, and red because of the sandbox", TestRecord { is_new: true, ..test(DidNotRun, blocked()) }, review),
        ("new and green", TestRecord { is_new: true, ..test(DidNotRun, Passed) }, None),
        ("a new group that is red", TestRecord { is_new: true, is_group: true, ..test(DidNotRun, red()) }, reject),
        ("gone", gone(Departure::Unexplained), reject),
        ("deselected", gone(Departure::Deselected), review),
        ("renamed", gone(Departure::Renamed), None),
        ("mended", TestRecord { repeats: repeats(true, false), ..test(red(), Passed) }, None),
        ("mended by luck", TestRecord { repeats: repeats(false, true), ..test(red(), Passed) }, reject),
        ("green only in its new form", TestRecord { old_version: Some(failure()), ..test(Passed, Passed) }, review),
    ];
    for (name, test, expected) in cases {
        assert_eq!(worst(&evidence([test]), Demands::OF_PATCH), expected, "{name}");
    }
}

#[test]
fn only_a_test_that_ran_and_failed_on_the_base_is_already_red() {
    let evidence = evidence([test(red(), red()), test(blocked(), red()), test(TestOutcome::DidNotRun, red())]);
    assert_eq!(classify(&evidence, Demands::OF_PATCH).1.already_red, ["t0".into()]);
}

#[test]
fn a_search_must_mend_one_target_and_may_leave_the_others() {
    let target = |change, repeats| TestRecord { role: TestRole::Target, repeats, ..test(red(), change) };
    assert_eq!(worst(&evidence([target(red(), None)]), Demands::OF_SEARCH), Some(Severity::Reject));
    let partial = evidence([target(red(), None), target(TestOutcome::Passed, repeats(true, false))]);
    assert_eq!(worst(&partial, Demands::OF_SEARCH), None);
    assert!(classify(&partial, Demands::OF_SEARCH).1.is_partial);
}

#[test]
fn a_waiver_clears_one_finding_however_many_there_are() {
    let broken = TestRecord { failure_class: Some(FailureClass::Regression), ..test(TestOutcome::Passed, red()) };
    let named = TestRecord { role: TestRole::Required, ..test(red(), red()) };
    let mut evidence = evidence(std::iter::repeat_n(broken, 70).chain([named]));
    evidence.written_tests.push("tests/data.txt".into());
    let mut rules = Rules::default();
    for standing in (0..=72).rev() {
        let mut judgement = Judgement::default();
        judgement.add(&GATE, classify(&evidence, Demands::OF_PATCH).0, &rules);
        assert_eq!(judgement.findings.iter().filter(|finding| finding.waived.is_none()).count(), standing);
        let waiver =
            |finding: &Finding| Waiver { id: Some(finding.id.clone()), gate: None, path: None, reason: "meant".into() };
        rules.waivers.extend(judgement.worst().map(waiver));
    }
}

#[test]
fn waiving_a_missing_report_does_not_accept_a_change_that_nothing_tested() {
    let hidden =
        TestRecord { departure: Some(Departure::BehindFailure), ..test(TestOutcome::Passed, TestOutcome::DidNotRun) };
    let trouble = Some(Problem::new("the runner did not start"));
    let evidence = TestEvidence { tests: [("t".into(), hidden)].into(), trouble, ..TestEvidence::default() };
    assert_eq!(classify(&evidence, Demands::OF_PATCH).0.findings.len(), 2);
}

/// A test with any outcome on each side, and any of the facts that further runs can add.
fn any_test() -> impl Strategy<Value = TestRecord> {
    let outcome = || select(vec![TestOutcome::Passed, red(), blocked(), TestOutcome::Skipped, TestOutcome::DidNotRun]);
    let class = select(vec![None, Some(FailureClass::Regression), Some(FailureClass::Flaky)]);
    let role = select(vec![TestRole::Ordinary, TestRole::Required]);
    (outcome(), outcome(), class, role).prop_map(|(base, change, failure_class, role)| TestRecord {
        failure_class,
        role,
        ..test(base, change)
    })
}

proptest! {
    #![proptest_config(switchback_fuzz::seeded(512))]

    #[test]
    fn no_other_test_excuses_a_broken_one(others in prop::collection::vec(any_test(), 0..8), place in 0..8usize) {
        let mut tests = others;
        let broken = TestRecord { failure_class: Some(FailureClass::Regression), ..test(TestOutcome::Passed, red()) };
        tests.insert(place.min(tests.len()), broken);
        for demands in [Demands::OF_PATCH, Demands::OF_SEARCH] {
            prop_assert_eq!(worst(&evidence(tests.clone()), demands), Some(Severity::Reject));
        }
    }

    #[test]
    fn the_verdict_is_the_worst_of_those_on_each_test(tests in prop::collection::vec(any_test(), 0..8)) {
        let alone = tests.iter().map(|test| worst(&evidence([test.clone()]), Demands::OF_PATCH)).max().flatten();
        prop_assert_eq!(worst(&evidence(tests), Demands::OF_PATCH), alone);
    }
}

#[test]
fn a_test_that_the_sandbox_fails_at_times_has_its_cause_named() {
    let flaky = |change| TestRecord { failure_class: Some(FailureClass::Flaky), ..test(TestOutcome::Passed, change) };
    let (gate_output, _) = classify(&evidence([flaky(red()), flaky(blocked())]), Demands::OF_PATCH);
    assert_eq!(gate_output.unchecked, ["t1 failed in one run because the sandbox has no network; leave it out"]);
}
