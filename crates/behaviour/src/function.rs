//! One function, as each of the compared states has it.

use std::collections::BTreeSet;

use switchback_languages::{
    Callable, Group, GroupKind, Language, Lexeme, Node, Parameter, ParameterKind, Token, TokenizedFile, Value,
};
use switchback_text as text;

/// The longest text of a call or of a value that is shown.
pub(crate) const LONGEST_SHOWN: usize = 240;

/// One value for each parameter of a [`Function`].
pub type Input = Vec<Value>;

pub struct Function<'a> {
    /// The number by which drivers know the function.
    pub number: usize,
    /// One version for each side. Inputs follow the parameters of the first.
    pub versions: Vec<Version<'a>>,
    /// The calls that tests have made. Those that are likeliest to matter come first.
    pub recorded: Vec<Input>,
    /// For each parameter, values that tests have passed to other functions for one like it.
    pub borrowed: Vec<Vec<Value>>,
    /// Other arguments that someone thinks worth trying. They may leave out the last ones.
    pub proposed: Vec<Vec<Value>>,
    /// The sites that the change has written, in the last version or in the functions that it stands for.
    pub new_sites: BTreeSet<usize>,
    /// Whether the change has a reason to suit the tests, so that it is examined for special cases.
    pub may_overfit: bool,
    /// For each version, and each of its parameters, the index of the first version's matching parameter.
    positions: Vec<Vec<Option<usize>>>,
}

#[derive(Clone)]
pub struct Version<'a> {
    pub code: &'a TokenizedFile,
    pub node: &'a Node,
    pub callable: Callable,
    /// Literals of other files that the function depends on.
    pub imported: Vec<Token>,
}

impl<'a> Version<'a> {
    /// `None` if the function cannot be called by a driver.
    pub fn new(code: &'a TokenizedFile, node: &'a Node) -> Option<Self> {
        let callable = (code.source.language.probing.callable)(&code.source, node)?;
        Some(Self { code, node, callable, imported: Vec::new() })
    }

    pub(crate) fn tokens(&self) -> &'a [Token] {
        self.code.within(self.node.range.clone())
    }

    /// Which of `first`'s parameters each of this version's stands for. `None` if a call that fits `first` may not fit
    /// this version.
    fn positions(&self, first: &Callable) -> Option<Vec<Option<usize>>> {
        let own = &self.callable.parameters;
        let is_typed = self.code.source.language.probing.guessing.is_none();
        let is_alike = |(one, other): (&Parameter, &Parameter)| {
            one.kind == other.kind && (!is_typed || one.type_text == other.type_text)
        };
        if self.callable.style != first.style || is_typed && self.callable.result_type != first.result_type {
            return None;
        } else if own.len() == first.parameters.len() && own.iter().zip(&first.parameters).all(is_alike) {
            return Some((0..own.len()).map(Some).collect());
        }
        let position = |parameter: &Parameter| {
            let found = first.parameters.iter().position(|other| other.name == parameter.name);
            let is_optional =
                parameter.default.is_some() || matches!(parameter.kind, ParameterKind::Rest | ParameterKind::Keywords);
            (found.is_some() || is_optional).then_some(found)
        };
        let positions: Vec<_> = own.iter().map(position).collect::<Option<_>>()?;
        (!is_typed && positions.iter().flatten().count() == first.parameters.len()).then_some(positions)
    }
}

impl<'a> Function<'a> {
    /// `None` if the versions cannot be given the same arguments.
    pub fn new(number: usize, versions: Vec<Version<'a>>) -> Option<Self> {
        let first = &versions.first()?.callable;
        let positions = versions.iter().map(|version| version.positions(first)).collect::<Option<_>>()?;
        Some(Self {
            number,
            versions,
            recorded: Vec::new(),
            borrowed: Vec::new(),
            proposed: Vec::new(),
            new_sites: BTreeSet::new(),
            may_overfit: false,
            positions,
        })
    }

    /// Adds a call that a test has made to the version of `side`.
    pub fn record(&mut self, side: usize, arguments: &[Value]) {
        let mut input = vec![Value::Absent; self.callable().parameters.len()];
        for (position, argument) in self.positions[side].iter().zip(arguments) {
            if let Some(position) = position {
                input[*position] = argument.clone();
            }
        }
        if arguments.len() == self.positions[side].len() && !self.recorded.contains(&input) {
            self.recorded.push(input);
        }
    }

    /// The arguments with which `side` is called for an input.
    pub(crate) fn arguments(&self, side: usize, input: &[Value]) -> Vec<Value> {
        self.positions[side].iter().map(|position| position.map_or(Value::Absent, |at| input[at].clone())).collect()
    }

    /// The input for which `side` is called with these arguments.
    pub fn input_of(&self, side: usize, arguments: &[Value]) -> Input {
        let argument = |at: usize| arguments.get(self.positions[side].iter().position(|other| *other == Some(at))?);
        (0..self.callable().parameters.len()).map(|at| argument(at).cloned().unwrap_or(Value::Opaque)).collect()
    }

    pub fn callable(&self) -> &Callable {
        &self.versions[0].callable
    }

    pub(crate) fn language(&self) -> &'static Language {
        self.versions[0].code.source.language
    }

    /// The words of each version.
    pub(crate) fn words(&self) -> Vec<BTreeSet<&'a str>> {
        self.versions.iter().map(|version| words(version.tokens())).collect()
    }

    /// The words that some versions' files have, and others do not.
    pub(crate) fn one_sided_words(&self) -> BTreeSet<&'a str> {
        let files: Vec<_> = self.versions.iter().map(|version| words(&version.code.tokens)).collect();
        files.iter().flatten().filter(|word| !files.iter().all(|file| file.contains(*word))).copied().collect()
    }

    /// The source of a call. Of an object, it shows only the fields that the function names.
    pub fn spell(&self, input: &[Value]) -> String {
        let named: BTreeSet<_> = self.words().into_iter().flatten().collect();
        let mut shown: Vec<_> = input.iter().map(|value| with_fields(value, &named)).collect();
        let probing = &self.language().probing;
        // Calls that prepare the receiver become statements before this one, about a variable `it`.
        let mut statements = Vec::new();
        while let Some(Value::Group(Group { kind: GroupKind::After, label, items, .. })) = shown.first().cloned() {
            let [receiver, arguments @ ..] = &items[..] else { break };
            let arguments: Vec<_> = arguments.iter().map(probing.spell_value).collect();
            statements.insert(0, format!("it.{label}({}); ", arguments.join(", ")));
            shown[0] = receiver.clone();
        }
        if !statements.is_empty() {
            let receiver = std::mem::replace(&mut shown[0], Value::code("it"));
            statements.insert(0, format!("it = {}; ", text::cut(&(probing.spell_value)(&receiver), LONGEST_SHOWN / 2)));
        }
        text::cut(&(statements.concat() + &(probing.spell_call)(self.callable(), &shown)), LONGEST_SHOWN)
    }
}

fn words(tokens: &[Token]) -> BTreeSet<&str> {
    let is_name = |token: &&Token| token.kind == Lexeme::Word || token.text.starts_with('#');
    tokens.iter().filter(is_name).map(|token| token.text.as_str()).collect()
}

/// A field's name as the source has it. Python stores `__name` with its class's name before it.
pub(crate) fn source_name(field: &str) -> &str {
    let name = field.trim_start_matches('-');
    name.rfind("__").filter(|_| name.starts_with('_') && !name.ends_with("__")).map_or(name, |at| &name[at..])
}

fn with_fields(value: &Value, named: &BTreeSet<&str>) -> Value {
    let Value::Group(group) = value else { return value.clone() };
    let is_shown = |(field, _): &(&Value, &Value)| named.contains(source_name(field.as_text()));
    let is_large = group.kind == GroupKind::Object && value.parts().count() > 12;
    let items: Vec<_> = match is_large && group.entries().any(|entry| is_shown(&entry)) {
        true => group.entries().filter(is_shown).flat_map(|(field, value)| [field, value]).collect(),
        false => group.items.iter().collect(),
    };
    let items = items.into_iter().map(|item| with_fields(item, named)).collect();
    Value::Group(Group { items, label: group.label.clone(), ..*group })
}
