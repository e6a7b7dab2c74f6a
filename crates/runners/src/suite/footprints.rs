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

/// How the owner of what a Rust doc test runs starts. The example's file and line follow, if they are known.
pub(crate) const EXAMPLES: &str = "(examples)";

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
        assign_examples(&mut footprints, &report);
        Ok((report, footprints))
    }
}

/// Makes each doc test's id the owner of its footprint. One that has none gets those of all the examples that could not be
/// identified, such as the ones with a `main` of their own.
fn assign_examples(footprints: &mut HashMap<String, Footprint>, report: &Report) {
    let as_identifier = |text: &str| text.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let mut by_place = HashMap::<String, Vec<u32>>::new();
    for (owner, footprint) in footprints.extract_if(|owner, _| owner.starts_with(EXAMPLES)) {
        by_place.entry(as_identifier(&owner[EXAMPLES.len()..])).or_default().extend(footprint.sites);
    }
    if by_place.is_empty() {
        return;
    }
    let examples = report.tests.iter().filter(|(_, result)| result.doc).map(|(id, result)| {
        let place = result.place.as_ref().map(|place| as_identifier(&format!("{}_{}_", place.path, place.line)));
        (id, place.filter(|place| by_place.contains_key(place)))
    });
    let examples: Vec<_> = examples.collect();
    let identified: BTreeSet<_> = examples.iter().filter_map(|(_, place)| place.as_ref()).collect();
    let others = by_place.iter().filter(|(place, _)| !identified.contains(place));
    let of_others: BTreeSet<_> = others.flat_map(|(_, sites)| sites).copied().collect();
    for (id, place) in &examples {
        let sites = place.as_ref().map_or_else(|| of_others.iter().copied().collect(), |place| by_place[place].clone());
        footprints.insert(id.to_string(), Footprint { sites, ..Footprint::default() });
    }
}
