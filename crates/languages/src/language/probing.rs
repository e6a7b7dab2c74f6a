//! What a language has to provide so that its statements can be watched, and its functions recorded and called.
//!
//! Each language has a *runtime*: code in that language which is added to a probed file. During tests it records which
//! sites run and the arguments of each call. As a *driver*, it calls functions on request. `ARCHITECTURE.md` describes
//! the lines that it reads and writes.

use std::collections::BTreeSet;
use std::ops::Range;

use switchback_events::{RepoPath, RepoPathBuf};

use crate::{Group, Node, Source, Step, Value};

pub struct Probing {
    /// An expression that reports that a site has run, and is true. The arguments are its file, its offset there and the
    /// site's number.
    pub hit: fn(&Source, usize, usize) -> String,
    /// The text to put before and after a step so that some statements run first. They are joined by `; `, with none at
    /// the end. `None` if nothing can be put there.
    pub before: fn(&Source, &Step, &str) -> Option<[String; 2]>,
    /// The text to put before and after a condition, given its source, so that it evaluates `$yes` if it holds and `$no`
    /// if not. `None` if that could change its meaning.
    pub around_condition: fn(&str) -> Option<[&'static str; 2]>,
    /// A statement that takes the place of the statement `$a` and does nothing.
    pub skipping: &'static str,
    /// Statements that each make a function return a wrong result at once. One may fail to compile.
    pub wrong_returns: fn(&Source, &Node) -> Vec<String>,

    /// How to call a function. `None` if the runtime cannot.
    pub callable: fn(&Source, &Node) -> Option<Callable>,
    /// A statement that records the arguments of a function that has just been called.
    pub record_call: fn(&Source, &Target<'_>) -> Option<String>,
    /// Adds the runtime to a file, and tells it of the functions that it may be asked to call.
    pub install: fn(&Source, &[Target<'_>]) -> Installation,
    /// Code that makes a test file start the driver. `None` if the runtime has a test of its own for that, which the
    /// runner selects as [`switchback_events::PseudoTest::Driver`].
    pub start_driver: Option<fn(&DriverHost<'_>) -> Option<Insertion>>,
    /// Code to append to a file, given its text, so that a driver can find those of the named types that it defines.
    /// Empty if it defines none. `None` if the runtime can find any type by itself.
    pub register_types: Option<fn(&str, &BTreeSet<&str>) -> String>,
    /// How to think of arguments for a function that no test calls. `None` if the driver knows from their types.
    pub guessing: Option<Guessing>,

    /// The source of a call, with one value for each parameter.
    pub spell_call: fn(&Callable, &[Value]) -> String,
    pub spell_value: fn(&Value) -> String,
    /// A file's path, and text to append to it, with tests that expect the outcomes of some calls.
    pub pinning_tests: fn(&PinningTests<'_>) -> Option<(RepoPathBuf, String)>,
}

impl Probing {
    /// For files in which nothing runs.
    pub(crate) const NONE: Self = Self {
        hit: |_, _, _| String::new(),
        before: |_, _, _| None,
        around_condition: |_| None,
        skipping: "",
        wrong_returns: |_, _| Vec::new(),
        callable: |_, _| None,
        record_call: |_, _| None,
        install: |_, _| Installation::default(),
        start_driver: None,
        register_types: None,
        guessing: None,
        spell_call: |_, _| String::new(),
        spell_value: |_| String::new(),
        pinning_tests: |_| None,
    };
}

/// An offset in a file, and the text to put there.
pub type Insertion = (usize, String);

/// A function that the driver can call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Callable {
    pub name: String,
    /// The type that the function belongs to. Empty for a free function.
    pub owner: String,
    pub style: CallStyle,
    /// The parameters, starting with the receiver if there is one. An input has one value for each.
    pub parameters: Vec<Parameter>,
    /// The declared type of the result. Empty if there is none.
    pub result_type: String,
}

impl Callable {
    /// The name without its type arguments.
    pub(crate) fn plain_name(&self) -> &str {
        self.name.rsplit_once("::<").or(self.name.split_once('[')).map_or(&self.name, |(name, _)| name)
    }

    /// The function with a type in place of each type parameter.
    pub(crate) fn with_types(mut self, stand_ins: &[(String, &str)]) -> Self {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let replace = |piece: &str| {
            let word = piece.trim_end_matches(|letter| !is_in_word(letter));
            let stand_in = stand_ins.iter().find(|(name, _)| name == word).map_or(word, |(_, stand_in)| stand_in);
            format!("{stand_in}{}", &piece[word.len()..])
        };
        for of in self.parameters.iter_mut().map(|parameter| &mut parameter.type_text).chain([&mut self.result_type]) {
            *of = of.split_inclusive(|letter| !is_in_word(letter)).map(replace).collect();
        }
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallStyle {
    /// A free function, or one that is called on its type.
    Function,
    Method,
    /// A method that is read like a field.
    Getter,
    Constructor,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    /// The bytes of the declared type.
    pub declared_type: Option<Range<usize>>,
    /// The same as text. Empty if no type is declared.
    pub type_text: String,
    /// The bytes of the default value, which are none if the parameter is optional without one.
    pub default: Option<Range<usize>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParameterKind {
    Receiver,
    /// The class on which a method is called.
    ClassReceiver,
    Positional,
    KeywordOnly,
    /// The remaining arguments, as one list.
    Rest,
    /// The remaining keyword arguments, as one map.
    Keywords,
}

impl Parameter {
    pub(crate) fn new(source: &Source, name: &str, kind: ParameterKind, declared_type: Option<Range<usize>>) -> Self {
        let type_text = declared_type.clone().map(|range| source.slice(range).into_owned()).unwrap_or_default();
        Self { name: name.into(), kind, declared_type, type_text, default: None }
    }
}

/// A function whose calls are recorded and replayed.
pub struct Target<'a> {
    /// The number by which records and requests name it.
    pub number: usize,
    pub node: &'a Node,
    pub callable: &'a Callable,
}

#[derive(Default)]
pub struct Installation {
    /// Code for the probed file. It comes before any other that is inserted at the same offset.
    pub insertions: Vec<Insertion>,
    /// New files, each with its text.
    pub files: Vec<(RepoPathBuf, String)>,
}

/// A test that is run only to start the driver, in the environment that the project's tests have.
pub struct DriverHost<'a> {
    pub test_file: &'a Source,
    /// The name of a test in that file, which is the one that will be run.
    pub test_name: &'a str,
    /// The file whose functions are to be called.
    pub probed: &'a Source,
    /// Whether the test is known to load that file.
    pub loads_it: bool,
}

/// The names that reveal a parameter's type, in a language where it need not be declared.
pub struct Guessing {
    /// The names of types, as annotations and type tests have them.
    pub types: &'static [(ValueType, &'static [&'static str])],
    /// The members that only one built-in type has.
    pub members: &'static [(ValueType, &'static [&'static str])],
    /// The errors that an argument of the wrong type causes.
    pub type_errors: &'static [&'static str],
    /// Whether true and false equal 1 and 0.
    pub are_truths_numbers: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Bool,
    Int,
    Float,
    Text,
    Bytes,
    List,
    Tuple,
    Set,
    Map,
    /// Not a type of its own: it stands for the first type in its brackets.
    Wrapper,
}

/// Calls of the functions of one file, for tests that pin their outcomes.
pub struct PinningTests<'a> {
    pub source: &'a Source,
    /// The name by which the driver found the file's module. Empty if the language needs none.
    pub module: &'a str,
    /// A test file of the project, whose folder and framework the new tests share.
    pub test_file: Option<&'a Source>,
    pub calls: &'a [PinnedCall<'a>],
    pub exists: &'a dyn Fn(&RepoPath) -> bool,
}

pub struct PinnedCall<'a> {
    pub callable: &'a Callable,
    pub input: &'a [Value],
    /// The result, or the name of the error.
    pub outcome: Result<&'a Value, &'a str>,
}

impl PinningTests<'_> {
    /// The first path that is free, where `path` is given the suffixes "", "2", "3" and so on.
    pub(crate) fn free_path(&self, path: impl Fn(&str) -> RepoPathBuf) -> Option<RepoPathBuf> {
        let suffixes = (1..100).map(|number| if number == 1 { String::new() } else { number.to_string() });
        suffixes.map(|suffix| path(&suffix)).find(|path| !(self.exists)(path))
    }
}

/// [`Probing::around_condition`] for a language that has C's logical operators.
pub(crate) const C_CONDITION: [&str; 2] = ["((", ") && $yes || !$no)"];

/// Spells `values` with commas between them.
pub(crate) fn listed(values: &[Value], spell: fn(&Value) -> String) -> String {
    values.iter().map(spell).collect::<Vec<_>>().join(", ")
}

/// Spells the fields of an object or a stub, each as its name, `separator` and its value.
pub(crate) fn listed_fields(object: &Group, separator: &str, spell: fn(&Value) -> String) -> String {
    let field = |(name, value): (&Value, &Value)| {
        format!("{}{separator}{}", name.as_text().trim_start_matches('-'), spell(value))
    };
    // A runtime keeps what it needs to rebuild an object in fields whose names start with `--`.
    object.entries().filter(|(name, _)| !name.as_text().starts_with("--")).map(field).collect::<Vec<_>>().join(", ")
}

/// A string literal in double quotes, with the escapes that JSON and most languages share.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
