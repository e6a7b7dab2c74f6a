//! What a language has to provide. No part has a default, so the compiler asks a new language for each.

mod checking;
mod constructs;
mod idioms;
mod instrumentation;
mod interface;
mod manifests;
mod modules;
mod probing;
mod roles;
mod syntax;
mod tags;
mod testing;
mod tools;
mod value;

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use switchback_events::RepoPath;
use tree_sitter::Query;

pub(crate) use self::checking::Checking;
pub use self::checking::{CheckPurpose, Relation, Strictness};
pub(crate) use self::constructs::Constructs;
pub use self::constructs::{Construct, Statement, Suppression};
pub use self::idioms::Idioms;
pub use self::instrumentation::{Instrumentation, SwitchedBody, TestMarks, VARIANT_VARIABLE};
pub use self::interface::Exports;
pub(crate) use self::interface::{Interface, is_among};
pub use self::manifests::{Dependency, DependencyKind};
pub(crate) use self::manifests::{Manifests, dependency_tables, locked_packages};
pub(crate) use self::modules::Modules;
pub use self::modules::{ClassScope, ImportStyle, Importer, Module, ModuleResolver, ReadFile, SourceTree};
pub(crate) use self::probing::{C_CONDITION, Probing, listed, listed_fields, quoted};
pub use self::probing::{
    CallStyle, Callable, DriverHost, Guessing, Insertion, Installation, Parameter, ParameterKind, PinnedCall,
    PinningTests, Target, ValueType,
};
pub use self::roles::Role;
pub(crate) use self::syntax::{Syntax, name_before_parameters};
pub use self::tags::Tag;
pub(crate) use self::tags::Tags;
pub(crate) use self::testing::{Around, Testing};
pub use self::testing::{FileRisk, NewFile, NewTest, Skip};
pub use self::tools::{Formatter, LanguageServer, Messages, RedTestFile, Scaffold};
pub use self::value::{Group, GroupKind, Value};
use crate::LANGUAGES;
use crate::syntax::measures::MeasureClass;

/// All that switchback knows about one language. Its dialects can import each other.
pub struct Language {
    /// The language's name in settings.
    pub name: &'static str,
    /// The language's name in messages.
    pub title: &'static str,
    pub dialects: &'static [Dialect],
    pub syntax: Syntax,
    /// Returns the words and operators that have a given tag.
    pub(crate) tagged: fn(Tag) -> &'static [&'static str],
    pub constructs: Constructs,
    pub checking: Checking,
    pub testing: Testing,
    pub modules: Modules,
    pub interface: Interface,
    pub manifests: Manifests,
    pub instrumentation: Instrumentation,
    pub probing: Probing,
    pub idioms: Idioms,
    pub messages: Messages,
    /// The known formatters. The first one that the project uses is run.
    pub formatters: &'static [Formatter],
    pub server: Option<LanguageServer>,
    pub scaffold: Scaffold,
    /// Whether the compiler embeds the name of each source file in its output.
    pub names_sources_in_binaries: bool,
    /// The inverse of `tagged`: the tags of each word.
    pub(crate) tag_table: OnceLock<FxHashMap<&'static str, Tags>>,
}

/// One grammar of a language, such as TypeScript beside JavaScript.
pub struct Dialect {
    /// The dialect's name in a worker's request and in a Markdown code block.
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// Whether a file is markup, with the code in its `<script>` elements.
    pub is_component: bool,
    pub(crate) grammar: fn() -> tree_sitter::Language,
    /// The language's `roles.scm`, with the role of each capture: without the patterns for steps, and with them.
    queries: [OnceLock<(Query, Vec<Option<Role>>)>; 2],
    /// How each kind of syntax node is measured, indexed by the kind's id.
    classes: OnceLock<Vec<MeasureClass>>,
}

impl Language {
    pub fn of(path: &RepoPath) -> Option<&'static Self> {
        Dialect::of(path).map(|(language, _)| language)
    }

    /// Returns the words and operators that have `tag`.
    pub fn words(&self, tag: Tag) -> &'static [&'static str] {
        (self.tagged)(tag)
    }

    pub(crate) fn tags_of(&self, word: &str) -> Tags {
        self.tag_table.get_or_init(|| Tags::table(self.tagged)).get(word).copied().unwrap_or_default()
    }

    /// A regular expression that matches any of the `patterns` of any language.
    pub fn any_pattern(patterns: impl Fn(&'static Self) -> &'static [&'static str]) -> String {
        let all: Vec<_> = LANGUAGES.iter().flat_map(|language| patterns(language)).copied().collect();
        format!("(?:{})", all.join("|"))
    }

    /// The extensions of all source files.
    pub fn extensions() -> impl Iterator<Item = &'static str> {
        LANGUAGES.iter().flat_map(|language| language.dialects).flat_map(|dialect| dialect.extensions).copied()
    }
}

impl PartialEq for Language {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Dialect {
    pub(crate) const fn new(
        name: &'static str,
        extensions: &'static [&'static str],
        grammar: fn() -> tree_sitter::Language,
    ) -> Self {
        let queries = [OnceLock::new(), OnceLock::new()];
        Self { name, extensions, is_component: false, grammar, queries, classes: OnceLock::new() }
    }

    pub(crate) const fn in_components(mut self) -> Self {
        self.is_component = true;
        self
    }

    /// Whether the file at `path` is a component. See [`Dialect::is_component`].
    pub fn is_component_file(path: &RepoPath) -> bool {
        Self::of(path).is_some_and(|(_, dialect)| dialect.is_component)
    }

    pub fn of(path: &RepoPath) -> Option<(&'static Language, &'static Self)> {
        let (_, extension) = path.rsplit_once('.')?;
        LANGUAGES.iter().find_map(|language| {
            let dialect = language.dialects.iter().find(|dialect| dialect.extensions.contains(&extension))?;
            Some((*language, dialect))
        })
    }

    /// The patterns for steps start at a block or at the whole file, so each use of them visits all that is in it.
    pub(crate) fn query(&self, syntax: &Syntax, with_steps: bool) -> &(Query, Vec<Option<Role>>) {
        self.queries[usize::from(with_steps)].get_or_init(|| {
            let mut query = Query::new(&(self.grammar)(), syntax.roles).expect("the built-in query is valid");
            for pattern in (0..query.pattern_count()).filter(|_| !with_steps) {
                let text = &syntax.roles[query.start_byte_for_pattern(pattern)..query.end_byte_for_pattern(pattern)];
                if text.contains("@statement") || text.contains("@lone") {
                    query.disable_pattern(pattern);
                }
            }
            let roles = query.capture_names().iter().map(|name| name.parse().ok()).collect();
            (query, roles)
        })
    }

    pub(crate) fn classes(&self, syntax: &Syntax) -> &[MeasureClass] {
        self.classes.get_or_init(|| {
            let grammar = (self.grammar)();
            let class = |id| {
                let kind = grammar.node_kind_for_id(id).unwrap_or_default();
                MeasureClass::of(kind, grammar.node_kind_is_named(id), syntax.functions, syntax.branches)
            };
            (0..grammar.node_kind_count() as u16).map(class).collect()
        })
    }
}
