//! The `check` command: runs the gates that need no tests, and measures the code before and after the change.

use std::time::Instant;

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_hints::Result;
use switchback_judge::{JudgeCache, audit};
use switchback_perception::Measured;

use crate::code::PinnedCode;
use crate::verify::{Sides, waived};
use crate::{Verification, VerifyOptions, Workspace};

/// The options of `switchback check`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// The revision to compare with. It, `patch` and `waivers` work as for [`crate::verify`].
    pub base: Option<String>,
    pub patch: Option<Vec<u8>>,
    pub waivers: Vec<(String, String)>,
    /// Instead of judging a change, list all the debt of the work tree, using its own settings.
    pub all: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Measures {
    /// The metrics before the change. `None` if there is no base.
    pub before: Option<Measured>,
    pub after: Measured,
}

/// Judges a change with the gates that run no test. The result always has a verdict.
pub fn check(workspace: &Workspace, options: &CheckOptions, cancel: &Cancel) -> Result<Verification> {
    let began = Instant::now();
    let records = JudgeCache::default();
    let CheckOptions { base, patch, waivers, all } = options.clone();
    let outcome = if all {
        let PinnedCode { config, state, test_layout } = PinnedCode::pin(workspace, cancel)?;
        let rules = waived(config.rules(), &waivers);
        let architecture_rules = rules.of_architecture(&test_layout);
        architecture_rules.check_patterns(&[&state])?;
        let measures =
            Some(Measures { before: None, after: architecture_rules.structure(&records.structure, &state).measured() });
        Verification { measures, ..Verification::default() }
            .with(audit(&state, &rules, &test_layout, &records), &waivers)
    } else {
        let options = VerifyOptions { base, patch, waivers, static_only: true, ..VerifyOptions::default() };
        let sides = Sides::read(workspace, &options, cancel)?;
        let outcome = sides.judge(workspace, &options, &records, cancel, &|_| {})?;
        let architecture_rules = sides.architecture_rules();
        let [before, after] =
            [&sides.before, &sides.after].map(|side| architecture_rules.structure(&records.structure, side));
        let (before, after) = std::thread::scope(|scope| {
            let before = scope.spawn(|| before.measured());
            let after = after.measured();
            (before.join().ok(), after)
        });
        Verification { measures: Some(Measures { before, after }), ..outcome }
    };
    Ok(cancel.unless_cancelled(Verification { seconds: began.elapsed().as_secs_f64(), ..outcome })?)
}
