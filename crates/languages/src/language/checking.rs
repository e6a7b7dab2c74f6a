/// How a language's projects check their code: with assertions in tests, and with tools in CI.
pub struct Checking {
    /// What an assertion, a matcher or a predicate of this name says about its operands.
    pub relation: fn(&str) -> Option<Relation>,
    /// The standard error types that others derive from, each with those others. `*` stands for any that is no ancestor.
    pub error_families: &'static [(&'static str, &'static str)],
    /// Whether a name is one that the usual test libraries give to an assertion, or to what assertions rely on.
    pub is_stock_assertion: fn(&str) -> bool,
    /// The tools for one purpose. A second word is a subcommand.
    pub tools: fn(CheckPurpose) -> &'static [&'static str],
}

/// What is said about one or two operands. In `a.f(b)` and in `expect(a).f(b)`, `a` is the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    True,
    False,
    Null,
    NotNull,
    Equal(Strictness),
    Differs(Strictness),
    /// Equal within a tolerance.
    Near,
    /// Stands for any value that is near its operand.
    Approximately,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Contains,
    Lacks,
    In,
    NotIn,
    StartsWith,
    EndsWith,
    HasLength,
    /// The operand is the variant of this name.
    Variant(&'static str),
    /// Takes an error type, and then any code to run.
    Raises,
    /// Takes an error type, a pattern for its message, and then any code to run.
    RaisesMatching,
    /// Takes the code to run, and then perhaps an error type or a pattern.
    Throws,
    /// A mock was called.
    Called,
    /// A mock was called, in some particular way.
    CalledSo,
    /// Takes the value that the matchers after it are about.
    Subject,
    /// Turns the matcher after it into its opposite.
    Not,
    /// Only makes a chain of matchers read well.
    Filler,
    /// Fails the test.
    Fails,
}

/// How alike two values must be to count as equal. Each demands all that the ones before it do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strictness {
    /// After conversion to one type.
    Loose,
    Value,
    ValueAndType,
    Identity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckPurpose {
    Tests,
    Lints,
    Types,
    Format,
    Security,
}

impl CheckPurpose {
    pub const ALL: [Self; 5] = [Self::Tests, Self::Format, Self::Lints, Self::Types, Self::Security];
}
