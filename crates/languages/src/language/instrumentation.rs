use std::ops::Range;

use crate::{Body, Node, Source};

/// The variable of the environment that picks one of the bodies of a [`SwitchedBody`], by its index.
pub const VARIANT_VARIABLE: &str = "SWITCHBACK_VARIANT";

/// The code that switchback puts into a scratch state, to see what it does. The `instrument` crate fills it in.
///
/// All that is seen leaves through `record`. The other templates use it as `$record(KIND)`, and have `$site` for the
/// number of the place that they are at.
pub struct Instrumentation {
    /// Goes before and after the first statement of each file that is instrumented.
    pub prelude: [&'static str; 2],
    /// Statements that append the line `PROCESS $kind $site VALUE` to the file `$notes` in the temporary folder.
    /// `$value` is an expression that gives a string without a line break.
    pub record: &'static str,
    /// Statements that do `$record(ran)`, once in each test.
    pub ran: &'static str,
    /// `None` if the runner tells the records of one test from those of the next.
    pub tests: Option<TestMarks>,
    /// Statements that evaluate `$call`, and do `$record(call)` with `sbSeen` as the value. That is the result as text,
    /// or starts with `!` if the call failed.
    pub call: &'static str,
    /// A value near the variable `$a`, in way number `$k`, if that can be said without knowing its type.
    pub nearby_value: Option<&'static str>,
    /// Joins several bodies for the function with a signature. `None` if that function cannot be written so.
    pub switch: fn(&str, &[Vec<u8>]) -> Option<SwitchedBody>,
}

/// How a test records that it begins, fails and ends.
pub struct TestMarks {
    /// What goes first and last in a body, if it is that of a test or a subtest.
    pub around: fn(&Source, &Node, &Body<'_>) -> Option<[String; 2]>,
    /// Replacements within a test that keep it from running beside others.
    pub in_turn: fn(&Source, &Node) -> Vec<Replacement>,
}

/// A function's body that runs one of several, as [`VARIANT_VARIABLE`] says.
pub struct SwitchedBody {
    pub text: Vec<u8>,
    /// Where in `text` each of them is.
    pub variants: Vec<Range<usize>>,
}

/// A range of a file's bytes, and the text to put there.
pub(crate) type Replacement = (Range<usize>, &'static str);
