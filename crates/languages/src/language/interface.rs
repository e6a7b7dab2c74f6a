use std::collections::BTreeSet;

use crate::{Arguments, Node, Part, Signature, Source, TokenizedFile};

/// What a file offers to other code, and when a use of it is certain to fail.
pub struct Interface {
    /// Whether code outside the repository may use a definition.
    pub is_public: fn(&TokenizedFile, &Node) -> bool,
    pub(crate) exports: fn(&TokenizedFile) -> Exports,
    /// Whether a type, or with `None` the whole file, may have members that its text does not show.
    pub is_open: fn(&TokenizedFile, Option<&Node>) -> bool,
    /// Whether the name in a part may be missing without harm: the code is ready for that, or does not mean it as a use.
    pub may_be_missing: fn(&Source, Part<'_>) -> bool,
    /// The ways in which a function, or a type's constructor, can be called. `None` if the text does not settle that.
    pub signatures: fn(&Source, &Node) -> Option<Vec<Signature>>,
    /// The arguments with which the name in a part is called. `None` if it is not called, or they cannot be counted.
    pub arguments: fn(&Source, Part<'_>) -> Option<Arguments>,
    /// Whether every file can use a name without defining or importing it.
    pub is_predeclared: fn(&str) -> bool,
    /// Whether `is_predeclared` knows every such name.
    pub knows_all_predeclared: bool,
    /// Whether the standard library has a top-level module of this name.
    pub is_standard_module: fn(&str) -> bool,
    /// The standard base types that give a type no members besides those of `is_universal_member`.
    pub plain_bases: &'static [&'static str],
    /// Whether a type may have a member without defining it.
    pub is_universal_member: fn(&str) -> bool,
}

/// Which of its names a file lets other files import.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Exports {
    /// The language has no lists of exports.
    Everything,
    /// These, and those of the modules that it exports whole.
    Listed(BTreeSet<String>),
    /// The list is worked out while the program runs.
    Unknown,
}

/// Whether `word` is one of the words in `list`, which has spaces between them.
pub(crate) fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}
