use std::sync::OnceLock;

use tree_sitter::Query;

use crate::facts::NameContext;
use crate::measures::MeasureClass;
use crate::outline::Item;
use crate::{Import, Part, languages};

/// All that switchback knows about one language.
pub struct Language {
    pub name: &'static str,
    /// Languages of one family can import each other.
    pub family: &'static str,
    pub(crate) extensions: &'static [&'static str],
    pub(crate) grammar: fn() -> tree_sitter::Language,
    /// What a child of a file or of a scope is.
    pub(crate) item: for<'t> fn(Part<'t>, &[u8]) -> Option<Item<'t>>,
    /// What a part means for the names in it, from the kind of its parent, its field there and its own kind. `None`
    /// leaves that to the parent.
    pub(crate) spot: fn(&str, &str, &str) -> Option<NameContext>,
    pub(crate) imports: fn(Part<'_>, &[u8]) -> Vec<Import>,
    /// Words that open a definition and are followed by its name, to find one in text that does not parse.
    pub(crate) headings: &'static [&'static str],
    /// How the lines start that belong to the definition below them.
    pub(crate) leads: &'static [&'static str],
    pub(crate) comment: &'static str,
    /// A line after which indented code parses, if indentation matters.
    pub indented: &'static str,
    /// A line after which the members of a class parse, if they do not by themselves.
    pub(crate) members: Option<&'static str>,
    /// A function can stand outside any class.
    pub(crate) free_functions: bool,
    /// Blank lines between top-level definitions.
    pub(crate) gap: usize,
    /// The runnable examples in a file's documentation.
    pub(crate) examples: fn(&str) -> Vec<String>,
    /// Tests carry a mark. Otherwise only their names set them apart, in the files that the runner collects.
    pub marks_tests: bool,
    /// Put first in a file, it stops the file from compiling or loading.
    pub poison: &'static str,
    /// A tree-sitter query whose captures are named after [`Role`]s.
    pub(crate) roles: &'static str,
    pub(crate) query: OnceLock<(Query, Vec<Option<Role>>)>,
    pub idioms: Idioms,
    /// The kinds of part that are functions, and those that add one to a function's complexity.
    pub functions: &'static [&'static str],
    pub(crate) branches: &'static [&'static str],
    pub(crate) classes: OnceLock<Vec<MeasureClass>>,
}

impl Language {
    pub fn of(path: &str) -> Option<&'static Self> {
        let (_, extension) = path.rsplit_once('.')?;
        languages::ALL.iter().copied().find(|language| language.extensions.contains(&extension))
    }

    /// With the role of each capture.
    pub(crate) fn query(&self) -> &(Query, Vec<Option<Role>>) {
        self.query.get_or_init(|| {
            let query = Query::new(&(self.grammar)(), self.roles).expect("the built-in query is valid");
            let roles = query.capture_names().iter().map(|name| Role::named(name)).collect();
            (query, roles)
        })
    }

    /// By the id of each kind of part.
    pub(crate) fn classes(&self) -> &[MeasureClass] {
        self.classes.get_or_init(|| {
            let grammar = (self.grammar)();
            let class = |id| {
                let kind = grammar.node_kind_for_id(id).unwrap_or_default();
                MeasureClass::of(kind, grammar.node_kind_is_named(id), self.functions, self.branches)
            };
            (0..grammar.node_kind_count() as u16).map(class).collect()
        })
    }

    /// The name that a line may define, in code that need not parse.
    pub(crate) fn may_define<'a>(&self, line: &'a str) -> Option<&'a str> {
        let assigned =
            || line.split_once(['=', ':'])?.0.split_whitespace().next_back().filter(|_| !line.starts_with("      "));
        // A method has no word of its own, or has its receiver before its name.
        let method = || {
            let head = line.trim().strip_suffix('{').or(line.trim().strip_suffix('}'))?;
            let head = head.strip_prefix("func (").map_or(head, |it| it.split_once(')').map_or(it, |it| it.1));
            head.split_once('(')?
                .0
                .split_whitespace()
                .next_back()
                .filter(|_| self.members.is_some() || self.name == "go")
        };
        let has_receiver = line.starts_with("func (");
        self.heading(line).filter(|_| !has_receiver).or_else(method).or_else(assigned)
    }

    /// The name that a line starts to define.
    pub(crate) fn heading<'a>(&self, line: &'a str) -> Option<&'a str> {
        let opening = line.trim_start().split(['=', '"', '{']).next()?;
        let mut words = opening.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let found = opening.starts_with(char::is_alphabetic)
            && words.by_ref().take(5).any(|word| self.headings.contains(&word));
        words.next().filter(|_| found)
    }
}

/// The part that a piece of syntax plays, in terms that all languages share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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

impl Role {
    pub(crate) fn named(name: &str) -> Option<Self> {
        use Role::*;
        let all = [
            Operation, Unary, Condition, List, Call, Callee, Member, Access, Label, Binding, Assignment, Value, Index,
            Result, Iterable, Number, Text, Block, Loop, Constant, Branch, Case, Collection, Parameters, Definition,
            Handler,
        ];
        all.into_iter().find(|role| format!("{role:?}").eq_ignore_ascii_case(name))
    }
}

/// How the language spells what repair templates write. `$a` and `$b` stand for expressions, and a tab for one
/// level of indentation.
pub struct Idioms {
    /// Operators that are mistaken for each other.
    pub operators: &'static [&'static [&'static str]],
    /// Names and keywords that are mistaken for each other.
    pub twins: &'static [&'static [&'static str]],
    pub not: &'static str,
    pub and: &'static str,
    pub or: &'static str,
    /// Pairs of conditions: `$a` is missing or empty, and it is not.
    pub absent: &'static [(&'static str, &'static str)],
    /// Values to return for an edge case.
    pub defaults: &'static [&'static str],
    /// Conversions that get forgotten.
    pub wrappers: &'static [&'static str],
    /// Ways to combine a value with another variable.
    pub combiners: &'static [&'static str],
    /// The larger and the smaller of two values.
    pub extremes: [&'static str; 2],
    /// If `$a`, do the statement `$b`.
    pub guard: &'static str,
    pub returning: &'static str,
    /// Statements that get forgotten.
    pub statements: &'static [&'static str],
    /// Lines that could define the missing name `$a`, each with the names that it is known to define; none means any.
    pub imports: &'static [(&'static str, &'static str)],
}
