//! The tests really run the changed files. If they still pass when those files are ruined, they ran some other copy,
//! such as an installed one, and their passing says nothing.

use switchback_events::{Edit, Result, text};
use switchback_runners::{Plan, Until};
use switchback_syntax::Language;

use super::Ruling;
use crate::judge::Case;

/// Content with which a source file cannot load.
pub fn poison(path: &str) -> Option<&'static str> {
    Language::of(path).map(|language| language.poison)
}

pub(super) fn check(case: &Case<'_>) -> Result<Ruling> {
    let (mended, plan) = case.replay()?;
    let ruin = |edit: &Edit| Edit {
        path: edit.path.clone(),
        range: 0..case.state.read(&edit.path).map_or(0, |content| content.len()),
        text: poison(&edit.path).unwrap_or("\0").into(),
    };
    let paths = text::some(case.state.changes().iter().map(|edit| &edit.path));
    let Ok(ruined) = case.state.edit(&case.state.changes().iter().map(ruin).collect::<Vec<_>>()) else {
        return Ok(Ruling::Fails(format!("{paths} cannot be checked")));
    };
    let until = if plan.tests.is_some() { Until::FirstFailure } else { Until::End };
    let report = case.judge.suite.run(&ruined, &Plan { until, ..plan }, case.cancel)?;
    Ok(match mended.iter().all(|id| report.passed(id)) {
        true => Ruling::Fails(format!("the tests pass even when {paths} is ruined, so they do not run that code")),
        false => Ruling::Holds("the tests run the changed code: they fail when it is ruined".into()),
    })
}
