//! Thinks of arguments for a function in a language that need not declare types: from annotations and defaults, and
//! from what the function does with each parameter.

use std::collections::{BTreeMap, BTreeSet};

use switchback_languages::{
    CallStyle, Group, GroupKind, Guessing, Lexeme, Node, NodeKind, Parameter, ParameterKind, Tag, Token, Value,
    ValueType, enclosed, items, split,
};

use crate::{Function, Input, Version};

/// How many members, items or constructors deep a guess goes.
const DEEPEST: usize = 4;
const MOST_METHODS: usize = 10;

/// Inputs with the likeliest types first.
pub(crate) fn inputs(function: &Function<'_>) -> Vec<Input> {
    let Some(guessing) = &function.language().probing.guessing else { return Vec::new() };
    let guesser = Guesser { versions: &function.versions, guessing };
    let choices: Vec<_> = (0..function.callable().parameters.len()).map(|at| guesser.parameter(at, 0)).collect();
    let with = |choose: &dyn Fn(usize) -> usize| -> Input {
        choices.iter().enumerate().map(|(at, values)| values[choose(at).min(values.len() - 1)].clone()).collect()
    };
    let mut inputs = Vec::new();
    for choice in 0..3 {
        let one_differs = (0..choices.len()).map(|odd| with(&|at| if at == odd { choice } else { 0 }));
        for input in one_differs.chain([with(&|_| choice)]) {
            if !inputs.contains(&input) {
                inputs.push(input);
            }
        }
    }
    inputs
}

/// Other methods of the function's class that set or use what it reads, each with arguments for it.
pub(crate) fn methods(function: &Function<'_>) -> Vec<(String, Vec<Value>)> {
    let own = &function.versions[0];
    let guessing = function.language().probing.guessing.as_ref();
    let Some(guessing) = guessing.filter(|_| matches!(own.callable.style, CallStyle::Method | CallStyle::Getter))
    else {
        return Vec::new();
    };
    let read = fields(own.tokens());
    let is_everywhere = |node: &&Node| {
        function
            .versions
            .iter()
            .all(|version| version.code.source.nodes.iter().any(|other| other.symbol == node.symbol))
    };
    let nodes = own.code.source.nodes.iter().filter(|node| node.kind == NodeKind::Function && *node != own.node);
    let methods = nodes
        .filter(|node| !Group::is_private(node.name()))
        .filter(is_everywhere)
        .filter_map(|node| Version::new(own.code, node));
    let mut methods: Vec<_> = methods
        .filter(|it| it.callable.style == CallStyle::Method && it.callable.owner == own.callable.owner)
        .collect();
    methods.retain(|method| !fields(method.tokens()).is_disjoint(&read));
    // A short method is the likeliest to be a plain setter.
    methods.sort_by_key(|method| method.tokens().len());
    let with_arguments = |method: Version<'_>| {
        let name = method.callable.name.clone();
        let count =
            method.callable.parameters.iter().skip(1).take_while(|it| it.kind == ParameterKind::Positional).count();
        let versions = [method];
        let guesser = Guesser { versions: &versions, guessing };
        (name, (1..=count).map(|index| guesser.parameter(index, 1).swap_remove(0)).collect())
    };
    methods.into_iter().take(MOST_METHODS).map(with_arguments).collect()
}

/// The members of its own object that a method names.
fn fields(tokens: &[Token]) -> BTreeSet<&str> {
    let accesses = tokens.windows(3).filter(|access| access[0].has(Tag::Receiver) && access[1].is("."));
    accesses.map(|access| access[2].text.as_str()).collect()
}

struct Guesser<'a> {
    versions: &'a [Version<'a>],
    guessing: &'a Guessing,
}

/// One mention of a value in one version: `tokens[start..end]`, such as `order.items`.
#[derive(Clone, Copy)]
struct Mention<'a> {
    version: usize,
    tokens: &'a [Token],
    start: usize,
    end: usize,
}

impl<'a> Mention<'a> {
    fn before(&self, distance: usize) -> Option<&'a Token> {
        self.tokens.get(self.start.checked_sub(distance)?)
    }

    fn after(&self, distance: usize) -> Option<&'a Token> {
        self.tokens.get(self.end + distance - 1)
    }

    fn is_followed_by(&self, signs: &[&str]) -> bool {
        self.after(1).is_some_and(|token| token.is_any(signs))
    }

    fn member(&self) -> Option<&'a Token> {
        self.after(2).filter(|name| self.is_followed_by(&[".", "?."]) && name.kind == Lexeme::Word)
    }

    /// The key of `value["key"]` or `value.get("key")`, and the mention of what that gives.
    fn key(&self) -> Option<(&'a str, Self)> {
        let open = if self.member().is_some_and(|name| name.is("get")) { self.end + 2 } else { self.end };
        let key =
            self.tokens.get(open + 1).filter(|key| key.kind == Lexeme::Text && self.tokens[open].nesting() == 1)?;
        let is_lookup = open > self.end || self.tokens[open].is("[");
        is_lookup.then(|| (key.text.as_str(), Self { end: open + enclosed(self.tokens, open).len() + 2, ..*self }))
    }

    /// The literal on the other side of an operator.
    fn operand(&self) -> Option<&'a Token> {
        let is_operator = |sign: &Token| {
            sign.has(Tag::Matches) || sign.is_any(&["<", ">", "<=", ">=", "!=", "!==", "+", "-", "*", "/"])
        };
        let sides = [(self.after(1), self.after(2)), (self.before(1), self.before(2))];
        sides
            .into_iter()
            .find_map(|(sign, other)| other.filter(|other| other.is_literal() && sign.is_some_and(is_operator)))
    }

    fn is_sequence(&self) -> bool {
        let is_measured = self.before(2).is_some_and(|name| name.has(Tag::Size)) && self.is_followed_by(&[")"]);
        let is_searched = self.before(1).is_some_and(|word| word.is_any(&["in", "of"]));
        is_measured || is_searched || self.is_followed_by(&["["]) || self.member().is_some_and(|name| name.is("length"))
    }

    fn is_truth_tested(&self) -> bool {
        let is_logic = |token: &Token| token.has_any(&[Tag::If, Tag::Not, Tag::And, Tag::Or]) || token.is("?");
        let opens = self.before(1).is_some_and(is_logic) || self.before(2).is_some_and(|word| word.has(Tag::If));
        opens && self.is_followed_by(&[":", ")", "else"])
            || self.after(1).is_some_and(|token| is_logic(token) && !token.has_any(&[Tag::Not, Tag::If]))
    }
}

impl<'a> Guesser<'a> {
    /// Values for the parameter with this index, likeliest first. There is at least one.
    fn parameter(&self, index: usize, depth: usize) -> Vec<Value> {
        let first = &self.versions[0];
        let parameter = &first.callable.parameters[index];
        let code = first.code;
        let declared = || self.of_type(code.within(parameter.declared_type.clone()?), depth);
        let by_default = || of_literal(code.within(parameter.default.clone()?).iter().find(|token| !token.is("-"))?);
        let owner = &first.callable.owner;
        match parameter.kind {
            ParameterKind::Receiver => vec![self.instance(owner, depth).unwrap_or(Value::Opaque)],
            ParameterKind::ClassReceiver => vec![Value::code(owner)],
            ParameterKind::Rest => vec![Value::group(
                GroupKind::List,
                Vec::from_iter(declared().filter(|_| !parameter.type_text.ends_with(']'))),
            )],
            ParameterKind::Keywords => vec![Value::group(GroupKind::Map, Vec::new())],
            ParameterKind::Positional | ParameterKind::KeywordOnly => match declared().or_else(by_default) {
                Some(value) => vec![value],
                None => self.of_use(&self.mentions(|version| name_in(version, parameter, index)), depth),
            },
        }
    }

    fn mentions(&self, name: impl Fn(&'a Version<'a>) -> &'a str) -> Vec<Mention<'a>> {
        let mut mentions = Vec::new();
        for (index, version) in self.versions.iter().enumerate() {
            let tokens = version.tokens();
            let is_mention = |at: &usize| tokens[*at].is(name(version)) && (*at == 0 || !tokens[at - 1].is("."));
            // The first is the declaration.
            let starts = (0..tokens.len()).filter(is_mention).skip(1);
            mentions.extend(starts.map(|start| Mention { version: index, tokens, start, end: start + 1 }));
        }
        mentions
    }

    fn type_named(table: &[(ValueType, &[&str])], word: &Token) -> Option<ValueType> {
        table.iter().find(|(_, names)| word.is_any(names)).map(|(value_type, _)| *value_type)
    }

    /// A value of the type that an annotation names.
    fn of_type(&self, annotation: &[Token], depth: usize) -> Option<Value> {
        let annotation = *split(annotation, |token| token.is("|")).first().filter(|_| depth < DEEPEST)?;
        if let [item @ .., open, close] = annotation
            && open.is("[")
            && close.is("]")
        {
            return Some(sample(ValueType::List, Vec::from_iter(self.of_type(item, depth + 1))));
        }
        let open = annotation.iter().position(|token| token.is_any(&["[", "<"]));
        let name = annotation[..open.unwrap_or(annotation.len())].last()?;
        let inside = open.and_then(|open| annotation.get(open + 1..annotation.len() - 1)).unwrap_or_default();
        let mut arguments = items(inside).into_iter().filter_map(|argument| self.of_type(argument, depth + 1));
        match Self::type_named(self.guessing.types, name) {
            Some(ValueType::Wrapper) => arguments.next(),
            Some(value_type) => Some(sample(value_type, arguments.collect())),
            None => self
                .instance(&name.text, depth)
                .or_else(|| Some(Value::Text(inside.first().filter(|first| first.kind == Lexeme::Text)?.text.clone()))),
        }
    }

    /// A call of the constructor of a class in the function's own file.
    fn instance(&self, class: &str, depth: usize) -> Option<Value> {
        let code = self.versions[0].code;
        let nodes = &code.source.nodes;
        let node = nodes
            .iter()
            .find(|node| matches!(node.kind, NodeKind::Type | NodeKind::Function) && node.symbol == class)?;
        let is_class =
            code.within(node.range.clone()).iter().take(40).any(|token| token.is("class") || token.has(Tag::Function));
        if depth >= DEEPEST || !is_class {
            return None;
        }
        let members = || nodes.iter().filter(|member| node.contains(member));
        let functions = members().chain([node]).filter(|member| member.kind == NodeKind::Function);
        let mut versions = functions.filter_map(|member| Version::new(code, member));
        if let Some(constructor) = versions.find(|version| version.callable.style == CallStyle::Constructor) {
            let versions = [constructor];
            let guesser = Guesser { versions: &versions, guessing: self.guessing };
            let parameters = versions[0].callable.parameters.iter();
            let count = parameters.take_while(|parameter| parameter.kind == ParameterKind::Positional).count();
            let arguments = (0..count).map(|index| guesser.parameter(index, depth + 1).swap_remove(0));
            return Some(Value::labelled(GroupKind::New, class, arguments.collect()));
        }
        let mut fields = members().filter(|member| member.kind == NodeKind::Value);
        if code.within(node.range.clone()).iter().take(8).any(|token| token.text.ends_with("Enum")) {
            return Some(Value::code(&fields.next()?.symbol));
        }
        // A class without a constructor, such as a data class, takes its annotated fields in order.
        let annotation = |field: &Node| match code.within(field.range.clone()) {
            [_, colon, rest @ ..] if colon.is(":") => split(rest, |token| token.is("=")).first().copied(),
            _ => None,
        };
        let arguments = fields.filter_map(annotation).map(|it| self.of_type(it, depth + 1).unwrap_or(Value::Opaque));
        Some(Value::labelled(GroupKind::New, class, arguments.collect()))
    }

    /// Values that suit what the code does with something.
    fn of_use(&self, mentions: &[Mention<'a>], depth: usize) -> Vec<Value> {
        let any = |holds: fn(&Mention<'a>) -> bool| mentions.iter().any(holds);
        let by_member = mentions.iter().find_map(|it| Self::type_named(self.guessing.members, it.member()?));
        let list = || sample(ValueType::List, self.item_of(mentions, depth));
        let [int, text] = [ValueType::Int, ValueType::Text].map(|value_type| sample(value_type, Vec::new()));
        if depth >= DEEPEST {
            vec![int]
        } else if any(|mention| mention.is_followed_by(&["("])) {
            vec![Value::group(GroupKind::Callback, vec![int])]
        } else if any(|mention| mention.key().is_some()) {
            vec![self.with_members(GroupKind::Map, mentions.iter().filter_map(Mention::key), depth)]
        } else if by_member == Some(ValueType::List) {
            vec![list()]
        } else if let Some(value_type) = by_member {
            vec![sample(value_type, Vec::new())]
        } else if any(|mention| mention.member().is_some_and(|name| !name.is("length"))) {
            let member = |mention: &Mention<'a>| {
                Some((mention.member()?.text.as_str(), Mention { end: mention.end + 2, ..*mention }))
            };
            vec![self.with_members(GroupKind::Stub, mentions.iter().filter_map(member), depth)]
        } else if let Some(value) = mentions.iter().find_map(Mention::operand).and_then(of_literal) {
            vec![value]
        } else if any(Mention::is_sequence) {
            vec![list(), text, sample(ValueType::Map, Vec::new())]
        } else if !mentions.is_empty() && mentions.iter().all(Mention::is_truth_tested) {
            vec![Value::Bool(true)]
        } else {
            vec![int, text, list()]
        }
    }

    /// A value for the variable of a loop over something, if there is such a loop.
    fn item_of(&self, mentions: &[Mention<'a>], depth: usize) -> Vec<Value> {
        let variable = |mention: &Mention<'a>| {
            let is_in_loop =
                mention.tokens[mention.start.saturating_sub(5)..mention.start].iter().any(|it| it.has(Tag::Loop));
            mention.before(2).filter(|_| is_in_loop && mention.before(1).is_some_and(|word| word.is_any(&["in", "of"])))
        };
        let Some(name) = mentions.iter().find_map(variable) else { return Vec::new() };
        vec![self.of_use(&self.mentions(|_| &name.text), depth + 1).swap_remove(0)]
    }

    fn with_members(&self, kind: GroupKind, uses: impl Iterator<Item = (&'a str, Mention<'a>)>, depth: usize) -> Value {
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (name, mention) in uses {
            members.entry(name).or_default().push(mention);
        }
        // If each version uses a member that another does not, the two may have to agree, as a field and its getter do.
        // A stub cannot know that.
        let uses_all = |version: usize| members.values().all(|uses| uses.iter().any(|it| it.version == version));
        if kind == GroupKind::Stub && !(0..self.versions.len()).any(uses_all) {
            return Value::Opaque;
        }
        let entry =
            |(name, uses): (&str, Vec<_>)| [Value::Text(name.into()), self.of_use(&uses, depth + 1).swap_remove(0)];
        Value::group(kind, members.into_iter().flat_map(entry).collect())
    }
}

/// The name that a version has for the first version's parameter.
fn name_in<'a>(version: &'a Version<'a>, parameter: &'a Parameter, index: usize) -> &'a str {
    let own = &version.callable.parameters;
    let namesake = own.iter().find(|own| own.name == parameter.name);
    &namesake.or(own.get(index)).unwrap_or(parameter).name
}

fn of_literal(token: &Token) -> Option<Value> {
    match token.kind {
        Lexeme::Number if token.text.contains('.') => Some(sample(ValueType::Float, Vec::new())),
        Lexeme::Number => Some(sample(ValueType::Int, Vec::new())),
        Lexeme::Text => Some(sample(ValueType::Text, Vec::new())),
        _ => token.has_any(&[Tag::True, Tag::False]).then_some(Value::Bool(true)),
    }
}

/// A value of a type. `arguments` are values of the types in its brackets.
fn sample(value_type: ValueType, arguments: Vec<Value>) -> Value {
    let argument = |index: usize, otherwise: Value| arguments.get(index).cloned().unwrap_or(otherwise);
    match value_type {
        ValueType::Bool => Value::Bool(true),
        ValueType::Int | ValueType::Wrapper => Value::Int(3),
        ValueType::Float => Value::Float(1.5),
        ValueType::Text => Value::Text("ab c".into()),
        ValueType::Bytes => Value::Bytes(b"ab c".into()),
        ValueType::List => Value::group(GroupKind::List, vec![argument(0, Value::Int(2)), argument(0, Value::Int(1))]),
        ValueType::Set => Value::group(GroupKind::Set, vec![argument(0, Value::Int(1))]),
        ValueType::Tuple if arguments.is_empty() => Value::group(GroupKind::Tuple, vec![Value::Int(1), Value::Int(2)]),
        ValueType::Tuple => Value::group(GroupKind::Tuple, arguments),
        ValueType::Map => {
            Value::group(GroupKind::Map, vec![argument(0, Value::Text("a".into())), argument(1, Value::Int(1))])
        }
    }
}
