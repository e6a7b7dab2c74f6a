use crate::syntax::facts::NameContext;
use crate::syntax::outline::Item;
use crate::{Import, Part};

/// How to read a language's syntax trees, and how to lay out its code. A *kind* and a *field* are the grammar's names.
pub struct Syntax {
    /// What a child of a file or of a scope is.
    pub(crate) item: for<'t> fn(Part<'t>, &[u8]) -> Option<Item<'t>>,
    /// What a part means for the names in it, from the kind of its parent, its field there and its own kind. `None`
    /// leaves that to the parent.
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
    /// The kinds and fields in which a local variable gets its name.
    pub(crate) bindings: &'static [(&'static str, &'static str)],
    /// The kinds that hold several such names.
    pub(crate) binding_lists: &'static [&'static str],
    /// The kinds and fields in which an `identifier` is a member or an argument's name, and no variable.
    pub(crate) members: &'static [(&'static str, &'static str)],

    /// The names that a method has for its own object or type.
    pub(crate) receivers: &'static [&'static str],
    /// What may stand before the name of a type, in an annotation or in the call that makes a value.
    pub(crate) type_wrappers: &'static [&'static str],
    /// A local variable exists only after its declaration, and not in its whole function.
    pub(crate) binds_in_sequence: bool,
    pub(crate) has_optional_semicolons: bool,
    /// Whether the compiler reads a comment.
    pub(crate) is_directive: fn(&[u8]) -> bool,
    /// The line of a definition that tells it from others of the same name, as that of an `impl` does.
    pub(crate) block_heading: fn(&str) -> Option<&str>,

    /// Words that open a definition and are followed by its name, to find one in text that does not parse.
    pub headings: &'static [&'static str],
    /// The method that a line starts to define, where no such word comes before the name.
    pub(crate) method_name: fn(&str) -> Option<&str>,
    /// How the lines start that belong to the definition below them.
    pub(crate) leads: &'static [&'static str],
    pub(crate) comment: &'static str,
    /// A line after which indented code parses. Empty unless indentation matters.
    pub indented: &'static str,
    /// A line after which the members of a class parse, if they do not by themselves.
    pub(crate) class_opening: Option<&'static str>,
    /// A function can stand outside any class.
    pub(crate) free_functions: bool,
    /// Blank lines between top-level definitions.
    pub(crate) gap: usize,
    /// A file with this content does not compile or load.
    pub poison: &'static str,
}

impl Syntax {
    /// The name that a line may define, in code that need not parse.
    pub(crate) fn may_define<'a>(&self, line: &'a str) -> Option<&'a str> {
        let is_deep = line.starts_with("      ");
        let assigned = || line.split_once(['=', ':'])?.0.split_whitespace().next_back().filter(|_| !is_deep);
        // In `func (s *Shop) Price()`, the word after the heading is no name.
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

/// `price` in `int price(int count) {`.
pub(crate) fn name_before_parameters(line: &str) -> Option<&str> {
    let heading = line.trim().strip_suffix(['{', '}'])?;
    heading.split_once('(')?.0.split_whitespace().next_back()
}
