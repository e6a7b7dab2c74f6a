//! The values that are worth trying for a function: its constants, and the parts of the inputs that are known.

use std::collections::{BTreeMap, BTreeSet};

use switchback_languages::{Group, GroupKind, Lexeme, Tag, Token, Value};

use crate::function::source_name;
use crate::{Function, Input, Version, guess};

const MOST_CONSTANTS: usize = 80;
const LONGEST_TEXT: usize = 60;
/// The most values that are kept for one place.
const MOST_AT_PLACE: usize = 40;

#[derive(Default)]
pub(crate) struct Dictionary {
    /// The constants, with those that are likeliest to matter first.
    pub(crate) numbers: Vec<f64>,
    pub(crate) texts: Vec<String>,
    /// Dotted names that may be members of an enum, such as `Color.RED`.
    pub(crate) members: Vec<String>,
    /// Whether the first version provides for a missing value.
    pub(crate) expects_null: bool,
    /// Whether the first version asks what type a value has, in a language where it can have any.
    pub(crate) tests_types: bool,
    /// Methods that may put the receiver into another state, each with arguments for it.
    pub(crate) methods: Vec<(String, Vec<Value>)>,
    /// The words that every version has.
    shared_words: BTreeSet<String>,
    /// The values that have been seen at each [`Place::name`].
    seen: BTreeMap<String, Vec<Value>>,
}

/// A part of an input that may be varied.
pub(crate) struct Place {
    /// The index of the argument, and then of the item within each group on the way.
    pub(crate) path: Vec<usize>,
    /// A name that the same part has in every input, such as `0.items[]`.
    pub(crate) name: String,
}

impl Place {
    pub(crate) fn of<'v>(&self, input: &'v [Value]) -> &'v Value {
        self.path[1..].iter().fold(&input[self.path[0]], |value, index| &value.items()[*index])
    }

    /// A copy of `input` that has `value` here.
    pub(crate) fn set(&self, input: &[Value], value: Value) -> Input {
        let mut input = input.to_vec();
        let mut target = &mut input[self.path[0]];
        for index in &self.path[1..] {
            let Value::Group(group) = target else { return input };
            target = &mut group.items[*index];
        }
        *target = value;
        input
    }
}

impl Dictionary {
    pub(crate) fn of(function: &Function<'_>) -> Self {
        let words = function.words();
        let shared = words[0].iter().filter(|word| words.iter().all(|version| version.contains(*word)));
        let mut dictionary = Self {
            expects_null: function.versions[0].tokens().iter().any(|token| token.has(Tag::Null)),
            tests_types: function.language().probing.guessing.is_some()
                && function.versions[0].tokens().iter().any(|token| token.has(Tag::TypeTest) || token.is("type")),
            methods: guess::methods(function),
            shared_words: shared.map(|word| word.to_string()).collect(),
            ..Self::default()
        };
        // The constants that only some versions have are the likeliest to matter, and then those near the change.
        let all: Vec<_> = function.versions.iter().map(constants).collect();
        let is_shared =
            |constant: &&Token| all.iter().all(|version| version.iter().any(|own| own.text == constant.text));
        let (shared, own): (Vec<_>, Vec<_>) = all.iter().flatten().partition(is_shared);
        let near = constants_near_change(&function.versions);
        for constant in own.into_iter().chain(&near).chain(shared) {
            dictionary.add_constant(constant);
        }
        for window in function.versions.iter().flat_map(|version| version.tokens().windows(3)) {
            let is_capital = |token: &Token| token.kind == Lexeme::Word && token.text.starts_with(char::is_uppercase);
            if is_capital(&window[0]) && window[1].is_any(&[".", "::"]) && is_capital(&window[2]) {
                dictionary.members.push(window.iter().map(|token| token.text.as_str()).collect());
            }
        }
        dictionary
    }

    fn add_constant(&mut self, constant: &Token) {
        if constant.kind == Lexeme::Number {
            let number = constant.text.parse().ok().filter(|number: &f64| number.is_finite());
            self.numbers.extend(
                number.filter(|number| !self.numbers.contains(number)).filter(|_| self.numbers.len() < MOST_CONSTANTS),
            );
            return;
        }
        let text = constant.text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r").replace("\\\\", "\\");
        // A pattern or a format matches no input as a whole, but its words and signs do.
        let is_pattern = text.contains(['\\', '|', '[', '{', '(']) && text.len() > 2;
        let words = text.split(|letter: char| !letter.is_alphanumeric()).map(String::from);
        let signs = text.chars().filter(char::is_ascii_punctuation).map(String::from);
        for piece in [text.clone()].into_iter().chain(words.chain(signs).filter(|_| is_pattern)) {
            let is_new = !piece.is_empty() && piece.len() <= LONGEST_TEXT && !self.texts.contains(&piece);
            if is_new && self.texts.len() < MOST_CONSTANTS {
                self.texts.push(piece);
            }
        }
    }

    /// Remembers the parts of an input, so that they can be put into others.
    pub(crate) fn learn(&mut self, input: &[Value]) {
        for place in self.places(input) {
            let value = place.of(input);
            let known = self.seen.entry(place.name).or_default();
            // A reference means nothing in another input.
            if known.len() < MOST_AT_PLACE && !value.parts().any(|part| matches!(part, Value::Same(_))) {
                let value = without_ids(value);
                if !known.contains(&value) {
                    known.push(value);
                }
            }
        }
    }

    pub(crate) fn seen_at(&self, name: &str) -> &[Value] {
        self.seen.get(name).map_or(&[], Vec::as_slice)
    }

    /// The parts of an input that a caller could have chosen otherwise, outer ones first. An object's private fields
    /// are not among them: only its own methods keep those consistent.
    pub(crate) fn places(&self, input: &[Value]) -> Vec<Place> {
        let mut places: Vec<_> = (0..input.len()).map(|at| Place { path: vec![at], name: at.to_string() }).collect();
        let mut next = 0;
        while let Some(place) = places.get(next).filter(|_| places.len() < 300) {
            next += 1;
            let Value::Group(group) = place.of(input) else { continue };
            let inner = (0..group.items.len()).filter_map(|index| {
                let name = format!("{}{}", place.name, self.step(group, index)?);
                Some(Place { path: [&place.path[..], &[index]].concat(), name })
            });
            places.extend(inner.collect::<Vec<_>>());
        }
        places
    }

    /// What an item adds to the name of its place, or `None` if it may not be varied.
    fn step(&self, group: &Group, index: usize) -> Option<String> {
        let key = index.checked_sub(1).filter(|_| index % 2 == 1).map(|at| &group.items[at]);
        match group.kind {
            GroupKind::List | GroupKind::Set | GroupKind::Optional => Some("[]".into()),
            GroupKind::After => Some(if index == 0 { String::new() } else { format!(".{}.{index}", group.label) }),
            GroupKind::Tuple | GroupKind::New => Some(format!(".{index}")),
            GroupKind::Callback => (index == 0).then(|| "()".into()),
            GroupKind::Map | GroupKind::Stub => key.map(|key| format!(".{}", key.as_text())),
            // If only one version reads a field, the other may be reading one that has to agree with it.
            GroupKind::Object => {
                let field = key?.as_text();
                let is_free = !Group::is_private(field) && self.shared_words.contains(source_name(field));
                is_free.then(|| format!(".{field}"))
            }
        }
    }
}

/// The constants of a function, and of the functions of its file that it names.
fn constants(version: &Version<'_>) -> Vec<Token> {
    let code = version.code;
    let tokens = version.tokens();
    let is_named = |node: &&switchback_languages::Node| {
        let is_leaf =
            matches!(node.kind, switchback_languages::NodeKind::Function | switchback_languages::NodeKind::Value);
        is_leaf && *node != version.node && tokens.iter().any(|token| token.is(node.name()))
    };
    let named = code.source.nodes.iter().filter(is_named).take(12);
    let mut constants = code.constants(tokens);
    // Folding hides the literals that it is made from.
    constants.extend(tokens.iter().filter(|token| token.is_literal()).cloned());
    constants.extend(named.flat_map(|node| code.constants(code.within(node.range.clone()))));
    constants.extend(version.imported.iter().cloned());
    constants.truncate(4 * MOST_CONSTANTS);
    constants
}

/// The constants around the first place at which the first version differs from the last.
fn constants_near_change(versions: &[Version<'_>]) -> Vec<Token> {
    const NEAR: usize = 8;
    let [first, .., last] = versions else { return Vec::new() };
    let tokens = first.tokens();
    let Some(at) = tokens.iter().zip(last.tokens()).position(|(one, other)| one.text != other.text) else {
        return Vec::new();
    };
    first.code.constants(&tokens[at.saturating_sub(NEAR)..tokens.len().min(at + NEAR)])
}

pub(crate) fn without_ids(value: &Value) -> Value {
    match value {
        Value::Group(group) => Value::labelled(group.kind, &group.label, group.items.iter().map(without_ids).collect()),
        _ => value.clone(),
    }
}
