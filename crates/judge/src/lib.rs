//! Decides whether a change is a real fix. Start at [`Judge::verdict`] for a search's state, at [`verify`] for anyone's
//! patch, and at [`inspect`] for the gates that run nothing. All three hear a `Case` before the same [`GATES`].
//!
//! Invariant: the judge fails closed. A missing report, a test that vanished or a gate that was cut short is never
//! accepted. Nothing here knows which worker or policy made the change.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod baseline;
mod case;
mod change;
mod examples;
mod gates;
mod guard;
mod judge;
mod meaning;
mod odds;
mod reproduction;
mod rivals;
mod rules;
mod taps;
mod trial;

pub use baseline::{Baseline, Goal};
pub use case::{Consultant, Judgement, Question, Tests};
pub use gates::{GATES, Gate, UNOWNED, poison};
pub use guard::Guard;
pub use judge::{Judge, Patch, Verdict, inspect, verify};
pub use reproduction::place_for_test;
pub use rivals::Rival;
pub use rules::{Rules, Waiver};
