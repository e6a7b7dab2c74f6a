//! Red tests turn green, and no green test turns red, is skipped or vanishes.

use switchback_events::{Result, text};

use super::Ruling;
use crate::judge::Case;

pub(super) fn check(case: &Case<'_>) -> Result<Ruling> {
    let (baseline, report) = (case.judge.baseline, case.report()?);
    if let Some(trouble) = &report.trouble {
        return Ok(Ruling::Fails(format!("the suite gives no report: {}", trouble.message)));
    }
    // A suite that rewrites its own data does so on the base too.
    let overwritten = report
        .written
        .iter()
        .find(|path| !baseline.report.written.contains(path) && case.judge.guard.holds_tests(path));
    if let Some(path) = overwritten {
        return Ok(Ruling::Fails(format!("it writes to {path} while the tests run")));
    }
    let lost = baseline.report.tests.keys().filter(|id| baseline.keeps(id) && !report.passed(id));
    let (broken, vanished): (Vec<_>, Vec<_>) = lost.partition(|id| report.failure(id).is_some());
    let (mended, remaining) = baseline.tally(report);
    let evaded: Vec<_> = remaining.iter().filter(|id| report.failure(id).is_none()).collect();
    let tests = mended.iter().filter(|id| !report.tests[id].group).count();
    Ok(if !broken.is_empty() {
        Ruling::Fails(format!("it breaks {}", text::some(broken)))
    } else if !vanished.is_empty() || !evaded.is_empty() {
        Ruling::Fails(format!("with it, {} would be skipped or gone", text::some(vanished.into_iter().chain(evaded))))
    } else if tests == 0 {
        Ruling::Fails("it turns no red test green".into())
    } else {
        let green = baseline.report.green().filter(|id| baseline.keeps(id)).count();
        Ruling::Holds(format!("{} went from red to green, and {green} stayed green", text::count(tests, "test")))
    })
}
