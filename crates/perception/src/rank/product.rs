//! Combines what an issue says with what the red tests run.
//!
//! In a large project a red test runs hundreds of functions, and dozens of those run in no green test. In a sum they
//! would bury what the issue points to. In a product, coverage mostly rules out what the tests never come to, and the
//! issue orders the rest. The constants were fitted on half of SWE-bench Lite's tasks that have their tests.

use switchback_languages::NodeKind;

use super::{RankedSuspect, Signal};

/// What a node keeps if the tests say nothing for it.
const UNOBSERVED: f64 = 0.2;
/// What a node keeps if the issue says nothing for it. `FEW_WORDS`, divided by the issue's words, is added: a few
/// words match something by chance, so they leave the order to the tests.
const UNMENTIONED: f64 = 0.1;
const FEW_WORDS: f64 = 6.0;

/// Scales each suspect's signals, so that they add up to the product. `prior` weighs what the issue says for a node.
pub(super) fn multiply(suspects: &mut [RankedSuspect], issue: &str, prior: &dyn Fn(&RankedSuspect) -> f64) {
    let sum = |suspect: &RankedSuspect, counts: fn(Signal) -> bool| -> f64 {
        suspect.signals.iter().filter(|(signal, _)| counts(**signal)).map(|(_, value)| value).sum()
    };
    let said: Vec<_> = suspects.iter().map(|suspect| prior(suspect) * sum(suspect, is_from_text)).collect();
    let most = said.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let floor = UNMENTIONED + FEW_WORDS / issue.split_whitespace().count() as f64;
    for (suspect, said) in suspects.iter_mut().zip(said) {
        let observed = sum(suspect, is_observed);
        let kind = match suspect.outline.kind {
            _ if suspect.signals.contains_key(&Signal::Failure) => 1.0,
            NodeKind::Type | NodeKind::Module | NodeKind::Import | NodeKind::Statement => 0.3,
            _ if observed == 0.0 => 0.6,
            _ => 1.0,
        };
        let product = kind * (floor + said / most) * (UNOBSERVED + observed).sqrt();
        let total = sum(suspect, |_| true);
        for value in suspect.signals.values_mut() {
            *value *= product / total;
        }
    }
}

fn is_observed(signal: Signal) -> bool {
    matches!(signal, Signal::Coverage | Signal::Constant | Signal::Failure | Signal::Opened)
}

fn is_from_text(signal: Signal) -> bool {
    !is_observed(signal) && !matches!(signal, Signal::Reached | Signal::Near)
}
