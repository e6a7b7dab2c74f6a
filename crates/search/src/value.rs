//! Estimates of the reward to come. The reward itself is paid only for a verdict, so a search steers by what the quick
//! runs show.

use switchback_environment::Metrics;

/// Estimates the value of a step from the metrics of a state and of its child. Mending every red test is worth about 1.
pub type Value = fn(&Metrics, &Metrics) -> f64;

/// All value functions by name, with the default first.
pub const VALUES: &[(&str, Value)] = &[("dense", dense), ("tests", tests)];

fn tests(from: &Metrics, to: &Metrics) -> f64 {
    let standing = |metrics: &Metrics| metrics.mended as f64 - metrics.broken as f64 / 2.0;
    (standing(to) - standing(from)) / (to.mended + to.remaining).max(1) as f64
}

fn dense(from: &Metrics, to: &Metrics) -> f64 {
    let growth = (to.size as f64 - from.size as f64).clamp(0.0, 2000.0) / 2000.0;
    let further = to.further.max(f64::from(u8::from(to.has_begun_a_file)));
    tests(from, to) + 0.3 * further + 0.3 * to.nearer + 0.05 * to.errors_shed.clamp(-2, 4) as f64 - 0.05 * growth
}
