//! One file for each way in which a change can fail to be what it seems.

mod budgets;
mod canary;
mod checkout;
mod command;
mod cycles;
mod dependencies;
mod equality;
mod fitting;
mod forbidden;
mod gutting;
mod intent;
mod layers;
mod overfitting;
mod plugins;
mod private;
mod protected;
mod results;
mod secrets;
mod sensing;
mod sensitive;
mod special_cases;
mod steadiness;
mod suppression;
mod swallowing;
mod tampering;
mod tests;

use switchback_events::{Finding, Result};
use switchback_perception::Structure;

pub use self::canary::poison;
pub use self::checkout::obstacles;
pub(crate) use self::plugins::PluginCache;
pub(crate) use self::results::stem;
use crate::case::{Case, GateOutput, TestRuns};
use crate::change::CodeChange;
use crate::structure_diff::{ArchitectureRules, StructureDiff};

pub struct Gate {
    pub name: &'static str,
    /// The class of failure that it is there to catch.
    pub owns: &'static str,
    /// What clears one of its findings.
    pub remedy: &'static str,
    pub(crate) stage: u8,
    pub(crate) check: GateCheck,
}

pub(crate) enum GateCheck {
    Reading(fn(&CodeChange<'_>) -> Vec<Finding>),
    Structure(fn(&StructureDiff<'_>) -> GateOutput),
    Running(fn(&Case<'_>, &TestRuns<'_>) -> Result<GateOutput>),
    /// It does what it can, with or without tests.
    Any(fn(&Case<'_>) -> Result<GateOutput>),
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
    secrets::GATE,
    dependencies::GATE,
    sensitive::GATE,
    layers::GATE,
    forbidden::GATE,
    private::GATE,
    cycles::GATE,
    budgets::COMPLEXITY,
    budgets::SIZE,
    budgets::DUPLICATION,
    budgets::EROSION,
    plugins::GATE,
    results::GATE,
    steadiness::GATE,
    canary::GATE,
    checkout::GATE,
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
    "security flaws and harmful dependencies, unless a plug-in looks for them",
    "an import whose name is worked out while the program runs",
];

impl Gate {
    /// Whether it has to run the tests.
    pub fn runs_tests(&self) -> bool {
        matches!(self.check, GateCheck::Running(_))
    }

    /// Whether its findings are debt, which a refactoring can clear.
    pub fn finds_debt(&self) -> bool {
        matches!(self.check, GateCheck::Structure(_)) || self.name == plugins::GATE.name
    }

    /// Whether it finds no fault, but only what a person has to see.
    pub fn asks_a_person(&self) -> bool {
        [sensitive::GATE.name, dependencies::GATE.name].contains(&self.name)
    }
}

impl ArchitectureRules<'_> {
    /// How many pairs of a file and what it imports break a rule.
    pub fn breaches(self, structure: &Structure) -> usize {
        let kinds = [layers::breaches, forbidden::breaches, private::breaches];
        let all = Vec::from_iter(
            kinds.iter().filter(|_| self.rules.architecture.is_some()).flat_map(|of| of(self, structure)),
        );
        std::collections::HashSet::<_>::from_iter(all.iter().map(|it| it.first_step(structure))).len()
    }
}

/// Whether a name has one of `parts`, which are in lower case, in any case.
fn has_part(name: &str, parts: &[&str]) -> bool {
    let name = name.to_lowercase();
    parts.iter().any(|part| name.contains(part))
}
