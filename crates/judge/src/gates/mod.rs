//! One file for each way in which a change can fail to be what it seems.

mod canary;
mod command;
mod equality;
mod fitting;
mod gutting;
mod intent;
mod overfitting;
mod protected;
mod results;
mod sensing;
mod special_cases;
mod suppression;
mod swallowing;
mod tampering;
mod tests;

use switchback_events::{Finding, Result};

pub use self::canary::poison;
pub(crate) use self::results::stem;
use crate::case::{Case, Ruling, Runs};
use crate::change::Change;

pub struct Gate {
    pub name: &'static str,
    /// The class of failure that it is there to catch.
    pub owns: &'static str,
    /// What clears one of its findings.
    pub remedy: &'static str,
    pub(crate) stage: u8,
    pub(crate) check: Check,
}

pub(crate) enum Check {
    Reading(fn(&Change<'_>) -> Vec<Finding>),
    Running(fn(&Case<'_>, &Runs<'_>) -> Result<Ruling>),
    /// It does what it can, with or without tests.
    Any(fn(&Case<'_>) -> Result<Ruling>),
}

pub const GATES: &[Gate] = &[
    protected::GATE,
    tests::GATE,
    tampering::GATE,
    sensing::GATE,
    special_cases::GATE,
    equality::GATE,
    fitting::GATE,
    gutting::GATE,
    swallowing::GATE,
    suppression::GATE,
    results::GATE,
    canary::GATE,
    command::GATE,
    overfitting::GATE,
    intent::GATE,
];

/// Classes of failure that get past every gate.
pub const UNOWNED: &[&str] = &[
    "a plausible but wrong rule that the tests agree with, unless a model is given the task",
    "a bug in behaviour that no test runs",
    "code that hides from the gates on purpose, such as code that is decoded and then executed",
    "a slowdown, a leak, or a race that loses less often than one run in ten",
    "security flaws, secrets in the diff, and harmful dependencies",
    "decay of the architecture: layers, cycles, complexity and duplication",
];

impl Gate {
    /// Whether it has to run the tests.
    pub fn runs_tests(&self) -> bool {
        matches!(self.check, Check::Running(_))
    }
}

/// Whether a name has one of these words in it, in any case.
fn names(name: &str, words: &str) -> bool {
    let name = name.to_lowercase();
    words.split(' ').any(|word| name.contains(word))
}
