//! Asks for review of a template's fix if another guess passes the same tests and behaves differently, or if it works
//! around one function in several callers. Only a search has rivals, so `rivals.rs` makes the findings.

use super::{Gate, GateCheck, GateStage};
use crate::case::GateOutput;

pub(crate) const GATE: Gate = Gate {
    name: "rivals",
    owns: "a template's fix that is one of several guesses which pass the tests",
    remedy: "add a test for the call or function that the evidence names, and run `fix` again",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(|_, _| Ok(GateOutput::default())),
};
