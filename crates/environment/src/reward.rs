//! The one reward, for switchback's own search and for anyone else's policy.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Outcome;

/// What a step has earned. Only the judge's verdict pays, so nothing that fools a quick run earns anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Reward {
    /// The cost of taking a step, which is always -0.01.
    pub step: f64,
    /// -0.1 if an edit is refused or was tried before, or if the judge does not accept a submitted state. Otherwise 0.
    pub penalty: f64,
    /// The share of the red tests, hidden ones too, that a submitted state mends, if the judge accepts it.
    pub verdict: f64,
}

const STEP: f64 = -0.01;
const PENALTY: f64 = -0.1;

impl Reward {
    /// `verdict` is 0 unless the step submitted a state and the judge accepted it.
    pub fn new(outcome: &Outcome, verdict: f64) -> Self {
        let is_misstep = matches!(
            outcome,
            Outcome::Illegal(_) | Outcome::Invalid(_) | Outcome::Repeat | Outcome::Review(_) | Outcome::Rejected(_)
        );
        Self { step: STEP, penalty: if is_misstep { PENALTY } else { 0.0 }, verdict }
    }

    /// Rebuilds the parts of a reward from its logged `total`.
    pub fn recorded(outcome: &Outcome, total: f64) -> Self {
        let is_accepted = matches!(outcome, Outcome::Partial | Outcome::Fixed);
        Self::new(outcome, if is_accepted { total - STEP } else { 0.0 })
    }

    pub fn total(self) -> f64 {
        self.step + self.penalty + self.verdict
    }
}
