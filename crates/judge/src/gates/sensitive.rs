//! Asks for a person's approval of any change to the paths in `[approval] paths`.

use switchback_events::{Digest, Finding};

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput};
use crate::change::ChangedFile;
use crate::error::Result;

pub(super) const GATE: Gate = Gate {
    name: "sensitive",
    owns: "a change to one of `[approval] paths`",
    remedy: "have a person approve it",
    stage: GateStage::Reading,
    check: GateCheck::Any(check),
};

fn check(case: &Case<'_>) -> Result<GateOutput> {
    let paths = &case.rules.sensitive;
    let change = case.change;
    let finding = |file: &ChangedFile| {
        // The content's hash goes into the finding's id, so that a waiver does not cover later edits.
        let content = format!("content {:.12}", Digest::of(file.after.as_ref().map(|after| &after.bytes)).to_string());
        Finding::new(&file.path, 1, format!("it changes {}, which needs a person's approval", file.path), content)
    };
    let files = change.files.iter().filter(|file| paths.matches(change.test_layout.local(&file.path)));
    Ok(GateOutput::if_set(!paths.is_empty(), || files.map(finding).collect()))
}
