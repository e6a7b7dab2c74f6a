//! Puts code into a scratch state, to see what the program does while its tests run: which bodies run, where each test
//! begins and ends, and what calls return. Start at [`Instrumenter`], and read what it saw as [`Record`]s.
//!
//! Each place that is instrumented is a *site*, with a number. Each language spells the code in its own
//! [`switchback_languages::Instrumentation`], which also joins several versions of a function into one.
//!
//! Invariant: an instrumented state is only ever observed. It is never judged, shown or delivered.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod instrumenter;
mod record;
mod spans;

pub use instrumenter::Instrumenter;
pub use record::{RECORDS_FILE, Record, RecordKind};
pub use spans::{TestSpan, test_spans};
