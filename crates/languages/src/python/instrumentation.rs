use crate::Instrumentation;

/// Python's instrumentation. The runner's plugin measures coverage itself, so no coverage code is inserted.
pub(super) const INSTRUMENTATION: Instrumentation =
    Instrumentation { prelude: ["", ""], record: "", ran: "", tests: None, switch: |_, _| None };
