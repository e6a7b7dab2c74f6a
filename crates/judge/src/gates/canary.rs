//! The tests really run the changed files. If they still pass when those files are ruined, they ran some other copy,
//! such as an installed one, and their passing says nothing.

use switchback_events::{Finding, Result, TestId, text};
use switchback_runners::{Plan, Until};
use switchback_syntax::Language;

use super::{Check, Gate};
use crate::case::{Case, Ruling, Runs};

pub(super) const GATE: Gate = Gate {
    name: "canary",
    owns: "tests that run some other copy of the code",
    remedy: "have the tests use this source, as an editable install does; `switchback doctor` checks that",
    stage: 2,
    check: Check::Running(check),
};

/// Content with which a source file cannot load.
pub fn poison(path: &str) -> Option<&'static str> {
    Language::of(path).map(|language| language.poison)
}

fn check(case: &Case<'_>, runs: &Runs<'_>) -> Result<Ruling> {
    let (change, trial) = (case.change, &runs.trial);
    let notice = |paths: &[&str], tests: &[TestId]| -> Result<bool> {
        let ruin = |path: &&str| {
            (path.to_string(), Some((poison(path).unwrap_or("\0").into(), change.after.mode(path).unwrap_or(0o644))))
        };
        let until = if trial.independent { Until::FirstFailure } else { Until::End };
        let plan =
            Plan { tests: trial.independent.then(|| tests.to_vec()), until, ..Plan::whole(trial.patience.clone()) };
        let report = trial.suite.run(&change.after.with(paths.iter().map(ruin).collect()), &plan, case.cancel)?;
        Ok(!tests.iter().all(|id| report.passed(id)))
    };
    let is_code = |path: &&str| change.guard.objection(path).is_none() && (change.by_search || poison(path).is_some());
    let changed: Vec<_> =
        change.files.iter().filter(|it| it.after.is_some()).map(|it| it.path.as_str()).filter(is_code).collect();
    let (green, paths) = (runs.report.green().cloned().collect::<Vec<_>>(), text::some(&changed));
    let mended = runs.tests.get().map_or(&[][..], |it| &it.mended);
    let unnoticed = |what: &str| {
        Finding::new(
            changed[0],
            1,
            format!("the tests pass even when {what} is ruined, so they do not run that code"),
            "",
        )
    };
    Ok(if changed.is_empty() || green.is_empty() {
        Ruling::default()
    } else if notice(&changed, if change.by_search { mended } else { &green })? {
        Ruling::holds("the tests run the changed code: they fail when it is ruined")
    } else if change.by_search {
        vec![unnoticed(&paths).rejecting()].into()
    } else if notice(&change.after.files().filter(is_code).collect::<Vec<_>>(), &green)? {
        Ruling::cannot_tell(format!("no test loads {paths}"))
    } else {
        vec![unnoticed("every source file")].into()
    })
}
