//! The captures of each language's `roles.scm`.

/// The part that a piece of syntax plays, in terms that all languages share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Two operands with an operator between them.
    Operation,
    /// An operator and its one operand.
    Unary,
    Condition,
    /// Its named children are in an order that matters: arguments, a tuple.
    List,
    Call,
    Callee,
    /// The name after a dot.
    Member,
    /// A whole `a.b`.
    Access,
    /// An identifier that is no use of a variable: a keyword argument, a type.
    Label,
    /// A pattern that introduces variables.
    Binding,
    /// Its first named child is the target, and its last the value.
    Assignment,
    /// An argument, an operand, or the right side of an assignment.
    Value,
    /// An index, or a bound of a slice or range.
    Index,
    /// What a function returns or yields.
    Result,
    Iterable,
    Number,
    Text,
    Block,
    Loop,
    /// Evaluated at compile time, so it can hold no probe.
    Constant,
    /// An `if`, a conditional expression or one arm of a `match`, with what it chooses.
    Branch,
    /// What an arm matches.
    Case,
    /// A literal list, set or map.
    Collection,
    Parameters,
    /// Gives a name a value.
    Definition,
    /// Catches errors.
    Handler,
}
