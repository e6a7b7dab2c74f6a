//! Decides whether a change is a real fix. Start at [`Judge::verdict`] for a search's state, at [`verify`] for anyone's
//! patch, and at [`inspect`] for the gates that run no test. All three put a `Case` through the same [`GATES`].
//!
//! Invariant: the judge fails closed. A missing report, a test that vanished or a gate that was cut short is never
//! accepted. Nothing here knows which worker or policy made the change.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod baseline;
mod case;
mod change;
mod ci;
mod demands;
mod error;
mod evidence;
mod examples;
mod gates;
mod guards;
mod judge;
mod lookup;
mod meaning;
mod nearby_calls;
mod odds;
mod patching;
mod plugin;
mod reproduction;
mod reruns;
mod rivals;
mod rules;
mod test_layout;
mod words;

pub use baseline::{Baseline, Goal};
pub use case::{Consultant, JudgeCache, Judgement, ReviewRequest, TestSummary};
pub use error::JudgeError;
pub use gates::{GATES, Gate, RESULTS, UNOWNED, obstacles, unloadable_source};
pub use judge::{Judge, Patch, StateVerdict, audit, inspect, verify};
pub use plugin::Plugin;
pub use reproduction::place_for_test;
pub use rivals::Rival;
pub use rules::{Rules, Waiver};
pub use test_layout::TestLayout;
