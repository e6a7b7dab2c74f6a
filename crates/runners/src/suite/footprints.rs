//! Runs marked code, and reads what each test has run and opened.

use std::collections::{BTreeSet, HashMap};

use switchback_cancel::Cancel;
use switchback_events::RepoPathBuf;
use switchback_instrument::FOOTPRINTS_FILE;
use switchback_sandbox::View;
use switchback_state::State;

use super::Suite;
use crate::error::Result;
use crate::runner::script_output;
use crate::{Mode, Report, TestPlan};

/// The owner of what documentation examples run, where the runner cannot tell them apart.
pub const EXAMPLES: &str = "(examples)";

/// What one owner has done. See [`FOOTPRINTS_FILE`].
#[derive(Debug, Default)]
pub struct Footprint {
    pub sites: Vec<u32>,
    pub files: BTreeSet<RepoPathBuf>,
    /// Whether it has started a program, which may have opened any file.
    pub has_children: bool,
}

impl Suite {
    /// Runs the tests of a marked state, and returns their report with the footprint of each owner.
    pub fn trace(
        &self,
        state: &State,
        plan: &TestPlan,
        cancel: &Cancel,
    ) -> Result<(Report, HashMap<String, Footprint>)> {
        let mut written = String::new();
        let mut root = String::new();
        let mut read = |view: &mut View<'_>| {
            // The last line shows that nothing was cut.
            written = script_output(view, r#"cat "${TMPDIR:-/tmp}/$1" && echo end"#, &[FOOTPRINTS_FILE.as_ref()])?;
            root = format!("{}/", view.root().display());
            Ok(())
        };
        let plan = TestPlan { mode: Mode::Trace, ..plan.clone() };
        let report = self.with_known_ids(state, &plan, cancel, |plan| self.run_then(state, plan, cancel, &mut read))?;
        let mut footprints = HashMap::<String, Footprint>::new();
        for line in written.trim_end().strip_suffix("\nend").unwrap_or_default().lines() {
            let mut fields = line.split('\t');
            let owner = fields.next().unwrap_or_default();
            let owner = self.ids.of(owner).map_or_else(|| owner.to_owned(), |id| id.to_string());
            let footprint = footprints.entry(owner).or_default();
            for field in fields {
                footprint.sites.extend(field.parse::<u32>());
                footprint.files.extend(field.strip_prefix(&root).map(RepoPathBuf::from));
                footprint.has_children |= field == "*";
            }
        }
        Ok((report, footprints))
    }
}
