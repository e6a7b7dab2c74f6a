use crate::syntax::facts::NameContext;
use crate::syntax::outline::Item;
use crate::{Import, Part};

/// How to read a language's syntax trees, and how to lay out its code. A *kind* and a *field* are the grammar's names.
pub struct Syntax {
    /// Classifies a child of a file or of a scope as a definition, an import or a statement.
    pub(crate) item: for<'t> fn(Part<'t>, &[u8]) -> Option<Item<'t>>,
    /// Says how to treat the names in a part, given its parent's kind, its field in the parent, and its own kind. With
    /// `None`, the part inherits its parent's context.
    pub(crate) name_context: fn(&str, &str, &str) -> Option<NameContext>,
    /// Reads a part whose context is [`NameContext::Import`] or [`NameContext::Export`].
    pub(crate) imports: fn(Part<'_>, &[u8]) -> Vec<Import>,
    /// A tree-sitter query whose captures are named after [`crate::Role`]s.
    pub(crate) roles: &'static str,

    /// The kinds that are functions.
    pub functions: &'static [&'static str],
    /// The kinds that add one to a function's complexity.
    pub(crate) branches: &'static [&'static str],
    pub(crate) import_kinds: &'static [&'static str],
    pub(crate) string_kinds: &'static [&'static str],
    /// The `(parent kind, field)` pairs in which a local variable is bound.
    pub(crate) bindings: &'static [(&'static str, &'static str)],
    /// The kinds that bind several variables at once, such as a tuple pattern.
    pub(crate) binding_lists: &'static [&'static str],
    /// The `(parent kind, field)` pairs in which an `identifier` names a member or an argument, not a variable.
    pub(crate) members: &'static [(&'static str, &'static str)],

    /// The names by which a method refers to its own object or type, such as `self`.
    pub(crate) receivers: &'static [&'static str],
    /// Prefixes to skip before the name of a type, in an annotation or in a constructor call.
    pub(crate) type_wrappers: &'static [&'static str],
    /// Whether a local variable exists only after its declaration, rather than in its whole function.
    pub(crate) binds_in_sequence: bool,
    pub(crate) has_optional_semicolons: bool,
    /// Whether a carriage return ends a line, and so a comment, even with no line feed after it.
    pub(crate) cr_ends_line: bool,
    /// Whether a comment is a directive to the compiler.
    pub(crate) is_directive: fn(&[u8]) -> bool,
    /// Returns the line that distinguishes a definition from others with the same name, such as the heading of an
    /// `impl`.
    pub(crate) block_heading: fn(&str) -> Option<&str>,

    /// The keywords that start a definition and precede its name. Used to find definitions in text that does not parse.
    pub headings: &'static [&'static str],
    /// Returns the name of the method that a line starts to define, for syntax in which no keyword precedes the name.
    pub(crate) method_name: fn(&str) -> Option<&str>,
    /// Prefixes of the lines that belong to the definition below them, such as comments and attributes.
    pub(crate) preamble_prefixes: &'static [&'static str],
    pub(crate) comment: &'static str,
    /// A line to put before indented code so that it parses. Empty unless indentation matters.
    pub indented: &'static str,
    /// A line to put before the members of a class so that they parse, if they do not on their own.
    pub(crate) class_opening: Option<&'static str>,
    /// Whether a function can be defined outside any class.
    pub(crate) free_functions: bool,
    /// Blank lines between top-level definitions.
    pub(crate) gap: usize,
    /// File content that is certain not to compile or load.
    pub unloadable_source: &'static str,
}

impl Syntax {
    /// The name that a line may define, in code that need not parse.
    pub(crate) fn may_define<'a>(&self, line: &'a str) -> Option<&'a str> {
        let is_deep = line.starts_with("      ");
        let assigned = || line.split_once(['=', ':'])?.0.split_whitespace().next_back().filter(|_| !is_deep);
        // In `func (s *Shop) Price()`, the word after the keyword is the receiver, not the name.
        let has_receiver = line.split_once(" (").is_some_and(|(first, _)| self.headings.contains(&first));
        self.heading(line).filter(|_| !has_receiver).or_else(|| (self.method_name)(line)).or_else(assigned)
    }

    /// The name that a line starts to define.
    pub(crate) fn heading<'a>(&self, line: &'a str) -> Option<&'a str> {
        let opening = line.trim_start().split(['=', '"', '{']).next()?;
        let mut words =
            opening.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty());
        let is_heading = opening.starts_with(char::is_alphabetic)
            && words.by_ref().take(5).any(|word| self.headings.contains(&word));
        words.next().filter(|_| is_heading)
    }
}

/// Returns the name before a heading's parameter list: `price` in `int price(int count) {`.
pub(crate) fn name_before_parameters(line: &str) -> Option<&str> {
    let heading = line.trim().strip_suffix(['{', '}'])?;
    heading.split_once('(')?.0.split_whitespace().next_back()
}
