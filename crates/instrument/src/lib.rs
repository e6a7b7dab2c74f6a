//! Puts code into a scratch state, to see what the program does while its tests run: which bodies run, where each test
//! begins and ends, and what functions are called with. Start at [`Instrumenter`] for a whole project's coverage test by
//! test, and at [`Prober`] for a close look at a few functions. Both report in [`Record`]s.
//! [`mark_project`] is the lightest: it shows only which tests run each function.
//!
//! Each place that is instrumented is a *site*, with a number. Each language spells the code in its own
//! [`switchback_languages::Instrumentation`], which also joins several versions of a function into one.
//!
//! Invariant: an instrumented state is only ever observed. It is never judged, shown or delivered.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod footprints;
mod insertions;
mod instrumenter;
mod probe;
mod record;
mod spans;
mod wire;

pub use footprints::{FOOTPRINTS_FILE, MarkedProject, TEST_VARIABLE, mark_project};
pub use instrumenter::Instrumenter;
pub use probe::{ProbedState, Prober, Site};
pub use record::{RECORDS_FILE, Record, RecordKind};
pub use spans::{TestSpan, test_spans};
pub use wire::{parse_value, write_value};
