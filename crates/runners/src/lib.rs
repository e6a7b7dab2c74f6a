//! Runs a project's tests on a state, and reads their results. Start at [`Suite::run`].
//!
//! Invariant: a test is [`TestStatus::Passed`] only because its runner said so, apart from what the tested code prints
//! wherever the runner allows that. A hang, a crash and code that does not load are failures like any other.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod build;
mod build_caches;
mod cargo;
mod error;
pub mod ignored;
mod installed;
mod monorepo;
mod plan;
mod progress;
mod project;
mod python;
mod report;
mod reported;
mod result_cache;
mod runner;
mod settings;
mod suite;
mod survey;

pub use build::BuildStep;
pub use build_caches::BuildScope;
pub use error::RunnerError;
pub use installed::{InstalledCopy, installed_copy};
pub use plan::{Focus, Mode, TestPlan, TimeLimit, Timeouts, Until};
pub use progress::Progress;
pub use project::locate_project;
pub use python::has_python_tests_outside;
pub use report::{Inputs, Lines, Report, TestResult, TestStatus};
pub use reported::javascript::shortcuts;
pub use result_cache::ResultCache;
pub use runner::{Runner, Spec, report_patterns};
pub use settings::{all_settings, is_configuration, test_settings};
pub use suite::{Footprint, PlainRun, SharedRun, Suite, VariantOutcome, VariedFunction};
pub use survey::{is_aside, suites};
