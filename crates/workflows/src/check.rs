//! The gates that run no test, with the measures of both sides.

use std::time::Instant;

use serde::Serialize;
use switchback_events::{Cancel, Result};
use switchback_judge::{Law, Records, audit};
use switchback_perception::Measured;

use crate::code::{Code, finished};
use crate::verify::{Sides, waived};
use crate::{Verification, VerifyOptions, Workspace};

/// The options of `switchback check`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// As for [`crate::verify`].
    pub base: Option<String>,
    pub patch: Option<Vec<u8>>,
    pub waivers: Vec<(String, String)>,
    /// Compare with nothing: list all the debt of the work tree, by its own settings.
    pub all: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Measures {
    /// `None` if there is no base.
    pub before: Option<Measured>,
    pub after: Measured,
}

/// Judges a change by the gates that run no test. It always has a verdict.
pub fn check(workspace: &Workspace, options: &CheckOptions, cancel: &Cancel) -> Result<Verification> {
    let (began, records, CheckOptions { base, patch, waivers, all }) =
        (Instant::now(), Records::default(), options.clone());
    let outcome = if all {
        let Code { config, state, guard } = Code::pin(workspace, cancel)?;
        let rules = waived(config.rules(), &waivers);
        let law = Law { rules: &rules, guard: &guard };
        crate::verify::patterns_match(law, &[&state])?;
        let measures = Some(Measures { before: None, after: law.structure(&records.survey, &state).measured() });
        Verification { measures, ..Verification::default() }.with(audit(&state, law, &records), &waivers)
    } else {
        let options = VerifyOptions { base, patch, waivers, static_only: true, ..VerifyOptions::default() };
        let sides = Sides::read(workspace, &options, cancel)?;
        let (outcome, law) = (sides.judge(workspace, &options, &records, cancel, &|_| {})?, sides.law());
        let [before, after] = [&sides.before, &sides.after].map(|it| law.structure(&records.survey, it));
        let (before, after) = std::thread::scope(|scope| {
            let before = scope.spawn(|| before.measured());
            let after = after.measured();
            (before.join().ok(), after)
        });
        Verification { measures: Some(Measures { before, after }), ..outcome }
    };
    finished(Verification { seconds: began.elapsed().as_secs_f64(), ..outcome }, cancel)
}
