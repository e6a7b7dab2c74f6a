use std::ops::Range;

use crate::{Body, Insertion, Node, Source};

/// The environment variable that selects one variant of a [`SwitchedBody`], by its index.
pub const VARIANT_VARIABLE: &str = "SWITCHBACK_VARIANT";

/// Templates for the code that switchback inserts into a scratch state, to observe what it does. The `instrument` crate
/// fills them in.
///
/// Every observation is written by `record`. The other templates invoke it as `$record(KIND)`, and use `$site` for the
/// number of the instrumented location.
pub struct Instrumentation {
    /// The code to insert before and after the first statement of each instrumented file.
    pub prelude: [&'static str; 2],
    /// Statements that append the line `PROCESS $kind $site` to the file `$notes` in the temporary folder.
    pub record: &'static str,
    /// Statements that do `$record(ran)`, once in each test.
    pub ran: &'static str,
    /// The code that marks where tests begin and end. `None` if the runner itself separates the records of different
    /// tests.
    pub tests: Option<TestMarks>,
    /// Combines several bodies for the function with the given signature. Returns `None` if that is not possible for
    /// this function. The file also gets the `prelude`.
    pub switch: fn(&str, &[Vec<u8>]) -> Option<SwitchedBody>,
    pub footprints: MarkFootprints,
}

/// Returns the code that makes each of a file's function bodies write its site to the file `$footprints` in the temporary
/// folder, once for each test. The number is the site for the loading of the file, which is marked only if that shows which
/// tests use the file.
type MarkFootprints = fn(&Source, usize, &[(usize, Body<'_>)]) -> Vec<Insertion>;

/// How a test records that it begins, fails and ends.
pub struct TestMarks {
    /// Returns the code to insert at the start and at the end of a body, if it belongs to a test or a subtest.
    pub around: fn(&Source, &Node, &Body<'_>) -> Option<[String; 2]>,
    /// Returns the replacements within a test that keep it from running in parallel with others.
    pub make_sequential: fn(&Source, &Node) -> Vec<Replacement>,
}

/// A function body that runs one of several variants, selected by [`VARIANT_VARIABLE`].
pub struct SwitchedBody {
    pub text: Vec<u8>,
    /// The range of each variant in `text`.
    pub variants: Vec<Range<usize>>,
}

/// A range of a file's bytes, and the text to put there.
pub(crate) type Replacement = (Range<usize>, &'static str);
