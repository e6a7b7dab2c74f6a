//! Decides whether a state is a real fix. Start at [`Judge::verdict`], which runs every gate.
//!
//! Invariant: the judge fails closed. A missing report, a test that vanished or a gate that was cut short is never
//! [`Verdict::Accepted`]. Nothing here knows which worker or policy made the change.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod baseline;
mod gates;
mod guard;
mod judge;

pub use baseline::{Baseline, Goal};
pub use gates::poison;
pub use guard::Guard;
pub use judge::{Judge, Verdict};
