//! Decides whether a change is a real fix. Start at [`Judge::verdict`] for a search's state, at [`verify`] for anyone's
//! patch, and at [`inspect`] for the gates that run no test. All three put a `Case` through the same [`GATES`].
//!
//! Invariant: the judge fails closed. A missing report, a test that vanished or a gate that was cut short is never
//! accepted. Nothing here knows which worker or policy made the change.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod affected;
mod base_runs;
mod baseline;
mod calls;
mod case;
mod change;
mod ci;
mod comparison;
mod demands;
mod drivers;
mod entries;
mod error;
mod evidence;
mod examples;
mod experiments;
mod footprints;
mod gates;
mod guards;
mod judge;
mod lookup;
mod lost_calls;
mod meaning;
mod mutants;
mod nearby_tests;
mod odds;
mod overrides;
mod parallel;
mod patching;
mod pinning;
mod plugin;
mod probed;
mod proposed_calls;
mod readers;
mod regenerating;
mod reproduction;
mod reruns;
mod rivals;
mod rules;
mod splitting;
mod state_runs;
mod test_layout;
mod verify;
mod widening;
mod words;
mod yielding;

pub use affected::affected_tests;
pub use baseline::{Baseline, Goal};
pub use case::{Consultant, JudgeCache, Judgement, ReviewRequest, TestSummary};
pub use ci::{CiTestRun, test_runs, yaml};
pub use comparison::{Comparison, Contest, Disagreement};
pub use error::JudgeError;
pub use evidence::WithoutChange;
pub use gates::{BEHAVIOUR, GATES, Gate, RESULTS, UNOWNED, obstacles, unloadable_source};
pub use judge::{Judge, Patch, StateVerdict, audit, inspect};
pub use nearby_tests::test_files_naming;
pub use plugin::Plugin;
pub use regenerating::GeneratedEdit;
pub use reproduction::place_for_test;
pub use rivals::Choice;
pub use rules::{Rules, Waiver};
pub use state_runs::SearchFootprints;
pub use test_layout::TestLayout;
pub use verify::verify;
pub use widening::WholeSuite;
