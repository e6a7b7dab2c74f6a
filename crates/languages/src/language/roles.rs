//! The captures of each language's `roles.scm`.

/// The role of a piece of syntax, in terms that all languages share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Two operands with an operator between them.
    Operation,
    /// An operator and its one operand.
    Unary,
    Condition,
    /// A list whose order matters, such as arguments or a tuple.
    List,
    Call,
    Callee,
    /// The name after a dot.
    Member,
    /// A whole `a.b`.
    Access,
    /// An identifier that does not refer to a variable, such as a keyword argument or a type.
    Label,
    /// A pattern that introduces variables.
    Binding,
    /// An assignment. Its first named child is the target, and its last is the value.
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
    /// One of a sequence of statements, before which another can be put.
    Statement,
    /// A statement or an expression in a place where a block could stand, such as an `if` without braces.
    Lone,
    Loop,
    /// Code that is evaluated at compile time, and so cannot be instrumented.
    Constant,
    /// An `if`, a conditional expression or one arm of a `match`, with what it chooses.
    Branch,
    /// What an arm matches.
    Case,
    /// A literal list, set or map.
    Collection,
    Parameters,
    /// A definition that binds a name to a value.
    Definition,
    /// A handler that catches errors.
    Handler,
}
