//! All that switchback knows of each programming language, and the parser that uses it. Start at [`Language`] for what
//! a language has to provide, and at [`Source::parse`] for reading a file.
//!
//! Each language has one folder, and one line below. No other crate names a language, except for the test runners.
//!
//! Invariant: nothing here touches a file or guesses an encoding. An edit changes no byte outside its range, and the
//! lines that it adds follow the file's own indentation and line ends.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

#[cfg(test)]
mod checks;
mod language;
mod plain_text;
mod syntax;

pub use language::{
    CallStyle, Callable, CheckPurpose, ClassScope, Construct, Dependency, DependencyKind, Dialect, DriverHost, Exports,
    FileRisk, Formatter, Group, GroupKind, Guessing, Idioms, ImportStyle, Importer, Insertion, Installation,
    Instrumentation, Language, LanguageServer, Messages, Module, ModuleResolver, NewFile, NewTest, Parameter,
    ParameterKind, PinnedCall, PinningTests, ReadFile, RedTestFile, Relation, Role, Scaffold, Skip, SourceTree,
    Statement, Strictness, Suppression, SwitchedBody, Tag, Target, TestMarks, VARIANT_VARIABLE, Value, ValueType,
};
pub use syntax::bodies::Body;
pub use syntax::declarations::{Declarations, Declared};
pub use syntax::facts::{Facts, Import, Use, UseKind, is_call};
pub use syntax::measures::{FileMeasures, Function, Passage};
pub use syntax::outline::{Node, NodeKind};
pub use syntax::rewrite::Refusal;
pub use syntax::signatures::{Arguments, Signature};
pub use syntax::source::{LARGEST, Source, descendants};
pub use syntax::steps::{Step, StepKind};
pub use syntax::tokens::{Lexeme, Token, TokenizedFile, calls, enclosed, items, spelling, split};
/// A node of the concrete syntax tree, finer than a [`Node`].
pub use tree_sitter::Node as Part;

/// Declares the module of each language, and lists them all in [`LANGUAGES`].
macro_rules! languages {
    ($($folder:ident,)*) => {
        $(mod $folder;)*

        /// All supported languages. If a text could refer to several, the first one wins.
        pub static LANGUAGES: &[&Language] = &[$(&$folder::LANGUAGE),*];
    };
}

languages! {
    python,
    rust,
    javascript,
    go,
    java,
}
