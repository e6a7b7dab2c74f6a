//! The gates, with one file for each way in which a change can fail to be a real fix.

mod architecture;
mod authorization;
mod behaviour;
mod canary;
mod checkout;
mod ci;
mod command;
mod coverage;
mod dependencies;
mod equality;
mod fitting;
mod generated;
mod gutting;
mod intent;
mod mutants;
mod names;
mod overfitting;
mod plugins;
mod protected;
mod results;
mod rivals;
mod secrets;
mod sensing;
mod sensitive;
mod special_cases;
mod steadiness;
mod suppression;
mod swallowing;
mod tampering;
mod tests;
mod vacuous_tests;

use switchback_architecture::{RuleCheck, StructureDiff};
use switchback_events::Finding;

pub use self::canary::unloadable_source;
pub use self::checkout::obstacles;
pub(crate) use self::generated::{GATE as GENERATED, is_generated, sources_of_generated};
pub(crate) use self::gutting::is_placeholder;
pub(crate) use self::plugins::PluginCache;
pub(crate) use self::rivals::GATE as RIVALS;
use crate::case::{Case, GateOutput, TestRuns};
use crate::change::CodeChange;
use crate::error::Result;

pub struct Gate {
    pub name: &'static str,
    /// The class of failure that this gate catches.
    pub owns: &'static str,
    /// Advice on how to clear one of this gate's findings.
    pub remedy: &'static str,
    pub(crate) stage: GateStage,
    pub(crate) check: GateCheck,
}

/// When a gate runs. The gates of one stage run in parallel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GateStage {
    /// The gate only reads the change.
    Reading,
    /// The gate uses the first run of the tests, or of a tool.
    FirstRun,
    /// The gate runs the tests again, so it is skipped once the change is rejected.
    FurtherRuns,
}

pub(crate) enum GateCheck {
    Reading(fn(&CodeChange<'_>) -> Vec<Finding>),
    Structure(fn(&StructureDiff<'_>) -> RuleCheck),
    Running(fn(&Case<'_>, &TestRuns<'_>) -> Result<GateOutput>),
    /// A check that gets the whole case, and runs whether or not tests may be run.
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
    names::GATE,
    authorization::GATE,
    ci::GATE,
    generated::GATE,
    secrets::GATE,
    dependencies::GATE,
    sensitive::GATE,
    architecture::LAYERS,
    architecture::FORBIDDEN,
    architecture::PRIVATE,
    architecture::CYCLES,
    architecture::COMPLEXITY,
    architecture::SIZE,
    architecture::DUPLICATION,
    architecture::EROSION,
    plugins::GATE,
    results::GATE,
    steadiness::GATE,
    canary::GATE,
    checkout::GATE,
    command::GATE,
    coverage::GATE,
    mutants::GATE,
    vacuous_tests::GATE,
    behaviour::GATE,
    overfitting::GATE,
    rivals::GATE,
    intent::GATE,
];

/// The name of the gate that reads the tests' results. It cannot be switched off.
pub const RESULTS: &str = results::GATE.name;

/// The name of the gate that finds changes of behaviour which no test pins.
pub const BEHAVIOUR: &str = behaviour::GATE.name;

pub(crate) const COMMAND: &str = command::GATE.name;
pub(crate) const NAMES: &str = names::GATE.name;
pub(crate) const TESTS: &str = tests::GATE.name;

/// Classes of failure that get past every gate.
pub const UNOWNED: &[&str] = &[
    "a plausible but wrong rule that the tests agree with, unless a model is given the task",
    "a bug in new code that no test runs, beyond a note",
    "code that hides from the gates on purpose, such as code that is decoded and then executed",
    "a slowdown, a leak, or a race that loses less often than one run in ten",
    "security flaws and harmful dependencies, unless a plug-in looks for them",
    "an import whose name is worked out while the program runs",
];

impl Gate {
    /// The gate that made a finding. `None` if a stored run names one that this version does not have.
    pub fn of(finding: &Finding) -> Option<&'static Self> {
        GATES.iter().find(|gate| gate.name == finding.gate)
    }

    /// Whether a person has to approve this gate's findings, whatever `[approval] review` says.
    pub fn needs_approval(&self) -> bool {
        self.name == sensitive::GATE.name
    }

    /// Whether this gate needs to run the tests.
    pub fn runs_tests(&self) -> bool {
        matches!(self.check, GateCheck::Running(_))
    }

    /// Whether this gate's findings are debt, which a refactoring can clear.
    pub fn finds_debt(&self) -> bool {
        matches!(self.check, GateCheck::Structure(_)) || self.name == plugins::GATE.name
    }

    /// Whether this gate's findings are only things for a person to look at, rather than faults.
    pub fn asks_a_person(&self) -> bool {
        [sensitive::GATE.name, dependencies::GATE.name].contains(&self.name)
    }
}

/// Whether `name` contains one of `parts`, ignoring case. `parts` must be in lower case.
fn has_part(name: &str, parts: &[&str]) -> bool {
    let name = name.to_lowercase();
    parts.iter().any(|part| name.contains(part))
}
