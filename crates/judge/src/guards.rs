//! Finds what stands between a request and its handler: decorators, annotations, injected dependencies, base classes and
//! middleware. Which of those are about authorisation is for the gate to say.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use switchback_languages::{Lexeme, Node, NodeKind, Tag, Token, calls, enclosed, items};

use crate::change::ParsedFile;
use crate::words::words_of;

/// Something that guards can be put on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// A function, a class or a setting, by its symbol.
    Definition(String),
    /// A route that a call registers, as `get /users`.
    Route(String),
    /// The router or application in the variable of this name.
    Router(String),
}

pub(crate) struct Guarded<'a> {
    pub(crate) code: &'a ParsedFile,
    pub(crate) line: usize,
    /// Whether its guards also cover other subjects, as those of a class or a router do.
    pub(crate) is_wide: bool,
    /// The routes that its decorators name. They identify a handler that is renamed.
    pub(crate) routes: Vec<&'a str>,
    pub(crate) guards: Vec<Guard<'a>>,
}

pub(crate) struct Guard<'a> {
    /// Its dotted name, as written.
    pub(crate) name: String,
    pub(crate) arguments: &'a [Token],
    pub(crate) tokens: &'a [Token],
}

/// The words in the names of settings that list guards.
const LISTS: &[&str] =
    &["middleware", "middlewares", "permission", "authentication", "decorators", "guards", "dependencies"];

pub(crate) fn subjects(code: &ParsedFile) -> BTreeMap<Subject, Guarded<'_>> {
    let mut finder =
        GuardFinder { code, marks: marks(&code.tokens), subjects: BTreeMap::new(), handlers: HashSet::new() };
    finder.add_calls();
    let starts = finder.marks.iter().map(|mark| (mark.end, mark.start)).collect();
    for node in code.source.nodes.iter().filter(|node| node.defines() && !code.is_test(node.range.start)) {
        finder.add_definition(node, &starts);
    }
    finder.subjects
}

/// The token range of each decorator, annotation and attribute.
fn marks(tokens: &[Token]) -> Vec<Range<usize>> {
    let extent = |at: usize| {
        let mut end = at + 1 + dotted_length(&tokens[at + 1..]);
        if tokens.get(end).is_some_and(|open| open.is("(") || open.is("[") && end == at + 1) {
            end += enclosed(tokens, end).len() + 2;
        }
        at..end.min(tokens.len())
    };
    (0..tokens.len()).filter(|at| tokens[*at].has(Tag::Mark)).map(extent).collect()
}

/// The number of tokens in the dotted name that `tokens` start with.
fn dotted_length(tokens: &[Token]) -> usize {
    let fits = |(at, token): &(usize, &Token)| {
        if at % 2 == 0 { token.kind == Lexeme::Word } else { token.is_any(&[".", "::"]) }
    };
    tokens.iter().enumerate().take_while(fits).count()
}

/// A guard for each dotted name in `tokens`, at any depth. Strings count if they are dotted names too.
fn names_in(tokens: &[Token]) -> Vec<Guard<'_>> {
    let mut guards = Vec::new();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let end = at + dotted_length(&tokens[at..]).max(1);
        let arguments = if tokens.get(end).is_some_and(|open| open.is("(")) { enclosed(tokens, end) } else { &[] };
        let is_path = token.kind == Lexeme::Text && token.text.contains('.') && !token.text.contains([' ', '/']);
        let is_label = tokens.get(end).is_some_and(|next| next.is_any(&["=", ":"]))
            && !tokens[..at].last().is_some_and(|before| before.is(":"));
        if token.kind == Lexeme::Word && !is_label || is_path {
            let parts: Vec<_> = tokens[at..end].iter().step_by(2).map(|part| part.text.as_str()).collect();
            let whole = if arguments.is_empty() { end } else { tokens.len().min(end + arguments.len() + 2) };
            guards.push(Guard { name: parts.join("."), arguments, tokens: &tokens[at..whole] });
        }
        at = end;
    }
    guards
}

/// The part of an argument before any function that is written in place, since that is a handler's body.
fn before_closure(tokens: &[Token]) -> &[Token] {
    let is_closure = tokens.iter().any(|token| token.is_any(&["=>", "->", "|", "lambda"]) || token.has(Tag::Function));
    if is_closure { &tokens[..dotted_length(tokens)] } else { tokens }
}

struct GuardFinder<'a> {
    code: &'a ParsedFile,
    marks: Vec<Range<usize>>,
    subjects: BTreeMap<Subject, Guarded<'a>>,
    /// The names that calls register as handlers of routes.
    handlers: HashSet<&'a str>,
}

impl<'a> GuardFinder<'a> {
    fn entry(&mut self, subject: Subject, offset: usize, is_wide: bool) -> &mut Guarded<'a> {
        let code = self.code;
        let line = code.source.line_of(offset);
        self.subjects.entry(subject).or_insert(Guarded { code, line, is_wide, routes: Vec::new(), guards: Vec::new() })
    }

    /// `starts` gives the start of each mark by its end.
    fn add_definition(&mut self, node: &Node, starts: &HashMap<usize, usize>) {
        let code = self.code;
        let span = code.span(node.range.clone());
        // Some grammars leave a definition's marks outside it.
        let start =
            std::iter::successors(Some(span.start), |start| starts.get(start).copied()).last().unwrap_or(span.start);
        let first = self.marks.partition_point(|mark| mark.start < start);
        let is_in_mark =
            |at: usize| self.marks[first..].iter().take_while(|mark| mark.start <= at).any(|mark| mark.contains(&at));
        let Some(name) = span.clone().find(|at| code.tokens[*at].is(node.name()) && !is_in_mark(*at)) else { return };
        let own_marks =
            self.marks[first..].iter().take_while(|mark| mark.start < name).map(|mark| &code.tokens[mark.clone()]);
        let own_marks: Vec<_> = own_marks.collect();
        let is_route = |token: &&Token| token.kind == Lexeme::Text && token.text.starts_with('/');
        let routes: Vec<_> =
            own_marks.iter().flat_map(|mark| mark.iter()).filter(is_route).map(|path| path.text.as_str()).collect();
        let mut guards: Vec<_> = own_marks.iter().flat_map(|mark| names_in(mark)).collect();
        let rest = &code.tokens[name + 1..span.end];
        match node.kind {
            NodeKind::Function => {
                guards.extend(self.of_parameters(rest, !routes.is_empty() || self.handlers.contains(node.name())));
            }
            NodeKind::Type => {
                let bases = names_in(rest.split(|token| token.is_any(&["{", ":"])).next().unwrap_or_default());
                guards.extend(bases.into_iter().filter(|base| base.name.ends_with("Mixin")));
            }
            _ if words_of(node.name()).iter().any(|word| LISTS.contains(&word.as_str())) => {
                guards.extend(names_in(rest))
            }
            _ => {}
        }
        let subject = self.entry(
            Subject::Definition(node.symbol.clone()),
            code.tokens[name].range.start,
            node.kind != NodeKind::Function,
        );
        subject.routes.extend(routes);
        subject.guards.extend(guards);
    }

    /// The marks and types of a handler's parameters. A framework fills such a parameter in, or refuses the request.
    fn of_parameters(&self, after_name: &'a [Token], is_handler: bool) -> Vec<Guard<'a>> {
        let code = self.code;
        let parameters =
            after_name.iter().position(|token| token.is("(")).map(|open| items(enclosed(after_name, open)));
        let mut guards = Vec::new();
        for parameter in parameters.into_iter().flatten() {
            let is_alias = |token: &Token| {
                code.values_of(&token.text).take(1).flatten().take(30).any(|word| word.has(Tag::Injects))
            };
            let is_injected =
                parameter.iter().any(|token| token.has(Tag::Mark)) || parameter.iter().skip(1).any(is_alias);
            let is_type = |guard: &Guard<'_>| {
                guard.name.rsplit('.').next().is_some_and(|name| name.starts_with(char::is_uppercase))
            };
            guards
                .extend(names_in(parameter).into_iter().filter(|guard| is_type(guard) && (is_handler || is_injected)));
        }
        guards
    }

    fn add_calls(&mut self) {
        let code = self.code;
        let tokens = &code.tokens;
        for (at, arguments) in calls(tokens).filter(|(at, _)| !code.is_test(tokens[*at].range.start)) {
            let callee = &tokens[at];
            if !callee.has_any(&[Tag::Injects, Tag::AccessRule, Tag::Routes, Tag::AddsMiddleware]) {
                continue;
            }
            let offset = callee.range.start;
            let node = code.node_at(offset);
            let mut arguments_each = items(arguments);
            arguments_each.retain(|argument| !argument.get(1).is_some_and(|sign| sign.is("=")));
            let path =
                arguments_each.first().and_then(|first| first.first()).filter(|first| first.kind == Lexeme::Text);
            let receiver = at.checked_sub(2).filter(|_| tokens[at - 1].is(".")).map(|before| &tokens[before]);
            if let Some(node) = node.filter(|_| callee.has_any(&[Tag::Injects, Tag::AccessRule])) {
                let is_rule = callee.has(Tag::AccessRule);
                let call = &tokens[at..tokens.len().min(at + arguments.len() + 3)];
                let guards = if is_rule { names_in(call).into_iter().take(1).collect() } else { names_in(arguments) };
                let subject = self.entry(
                    Subject::Definition(node.symbol.clone()),
                    offset,
                    is_rule || node.kind != NodeKind::Function,
                );
                subject.guards.extend(guards);
            } else if callee.has(Tag::AddsMiddleware) && receiver.is_some() {
                let clause = code.clauses.get(code.clauses.partition_point(|clause| clause.end <= at));
                let first = clause.and_then(|clause| {
                    tokens[clause.clone()].iter().find(|token| token.kind == Lexeme::Word && !token.has(Tag::Declare))
                });
                let name = first.map(|first| first.text.clone()).unwrap_or_default();
                let guards = arguments_each.iter().flat_map(|argument| names_in(before_closure(argument)));
                self.entry(Subject::Router(name), offset, true).guards.extend(guards);
            } else if let (Some(path), [_, middleware @ .., handler]) = (path, &arguments_each[..]) {
                self.handlers.extend(before_closure(handler).iter().map(|token| token.text.as_str()));
                let subject = self.entry(Subject::Route(format!("{} {}", callee.text, path.text)), offset, false);
                subject.guards.extend(middleware.iter().flat_map(|argument| names_in(before_closure(argument))));
                // Of the last argument, only what is wrapped around the handler is a guard.
                let (wrappers, handlers): (Vec<_>, Vec<_>) =
                    names_in(before_closure(handler)).into_iter().partition(|name| !name.arguments.is_empty());
                let is_wrapped_closure = handler.get(dotted_length(handler)).is_some_and(|open| open.is("("))
                    && !handler[0].has(Tag::Keyword);
                subject.guards.extend(wrappers);
                subject.guards.extend(
                    handlers
                        .into_iter()
                        .take(usize::from(is_wrapped_closure && before_closure(handler).len() < handler.len())),
                );
            }
        }
    }
}
