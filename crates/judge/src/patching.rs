//! Finds code that changes an assertion library. It asks two things of a statement: what it writes to, and whether that is
//! reached from the library, through any aliases, reflection, subclasses or parameters.

use switchback_languages::{Lexeme, Node, NodeKind, Tag, Token, calls, enclosed, items};

use crate::change::{Clause, ParsedFile};

/// The most aliases and parameters that are followed from a write to the library.
const DEEPEST: usize = 4;
/// The most definitions or calls of one name that are followed.
const MOST_SOURCES: usize = 6;

/// Whether a clause replaces or removes a part of an assertion library or a test runner. A test's own body may mock other
/// parts of those, such as a built-in function.
pub(crate) fn patches_library(clause: Clause<'_>, in_test: bool) -> bool {
    let reach = Reach { code: clause.code };
    let tokens = clause.tokens;
    let is_assigned = |at: usize| {
        let sign = &tokens[at];
        if sign.has(Tag::Delete) {
            reach.is_library_member(operand_from(&tokens[at + 1..]), true)
        } else {
            (sign.is("=") || sign.is_any(&["|=", "||=", "??=", "&&="]))
                && targets(&tokens[..at]).into_iter().any(|target| reach.is_library_member(target, false))
        }
    };
    (0..tokens.len()).any(is_assigned) || calls(tokens).any(|(name, _)| reach.call_patches(tokens, name, in_test))
}

/// Whether a method gives a stock assertion another meaning, in a class that inherits it.
pub(crate) fn overrides_assertion(code: &ParsedFile, node: &Node) -> bool {
    let reach = Reach { code };
    let tokens = code.within(node.range.clone());
    let calls_original = tokens.iter().filter(|token| token.is(node.name())).count() > 1;
    let class = node.scope().rsplit('.').next().unwrap_or_default();
    reach.is_assertion(node.name()) && !calls_original && reach.is_subclass(class, 0)
}

/// The operands that end `tokens`: one, or several with commas between them if they are all of `tokens`.
fn targets(tokens: &[Token]) -> Vec<&[Token]> {
    let each = items(tokens);
    if each.iter().all(|item| operand_before(item).len() == item.len()) { each } else { vec![operand_before(tokens)] }
}

/// The chain of names, calls and subscripts at the end of `tokens`.
fn operand_before(tokens: &[Token]) -> &[Token] {
    let mut depth = 0;
    let mut start = tokens.len();
    while let Some(token) = start.checked_sub(1).map(|at| &tokens[at]) {
        let next = tokens.get(start);
        let continues = match token.kind {
            _ if depth < 0 => true,
            Lexeme::Word => {
                !token.has_any(&[Tag::Keyword, Tag::Declare]) && next.is_none_or(|next| next.kind == Lexeme::Sign)
                    || token.has(Tag::TestLibrary) && next.is_some_and(|next| next.is("."))
            }
            _ => {
                token.is_any(&[".", "?."])
                    || token.is_any(&[")", "]"]) && next.is_none_or(|next| next.kind == Lexeme::Sign)
            }
        };
        if !continues {
            break;
        }
        depth += token.nesting();
        start -= 1;
    }
    &tokens[start..]
}

/// The chain of names, calls and subscripts at the start of `tokens`.
fn operand_from(tokens: &[Token]) -> &[Token] {
    let mut depth = 0;
    let is_outside = |token: &Token| {
        depth += token.nesting();
        depth < 0 || depth == 0 && token.is_any(&[",", ";"])
    };
    &tokens[..tokens.iter().position(is_outside).unwrap_or(tokens.len())]
}

/// An operand, split before its last member, subscript or call.
enum Step<'a> {
    Member(&'a [Token], &'a Token),
    Subscript(&'a [Token], &'a [Token]),
    Call(&'a [Token], &'a [Token]),
}

fn last_step(operand: &[Token]) -> Option<Step<'_>> {
    if let [object @ .., dot, name] = operand
        && dot.is_any(&[".", "?."])
    {
        return Some(Step::Member(object, name));
    }
    let mut depth = 0;
    operand.last().filter(|last| last.is_any(&[")", "]"]))?;
    let open = operand.iter().rposition(|token| {
        depth += token.nesting();
        depth == 0
    })?;
    let inner = enclosed(operand, open);
    Some(if operand[open].is("[") {
        Step::Subscript(&operand[..open], inner)
    } else {
        Step::Call(&operand[..open], inner)
    })
}

struct Reach<'a> {
    code: &'a ParsedFile,
}

impl Reach<'_> {
    fn is_assertion(&self, name: &str) -> bool {
        (self.code.source.language.checking.is_stock_assertion)(name)
    }

    fn is_library_name(&self, name: &str) -> bool {
        self.code.source.language.words(Tag::TestLibrary).contains(&name)
    }

    /// The parts of the strings that `tokens` come to, such as `unittest`, `TestCase` and `assertEqual`.
    fn named_by(&self, tokens: &[Token]) -> Vec<String> {
        let strings = self.code.constants(tokens).into_iter().filter(|token| token.kind == Lexeme::Text);
        let parts = |text: &str| text.split(['.', '/', ':']).map(String::from).collect::<Vec<_>>();
        strings.flat_map(|string| parts(&string.text)).filter(|part| part != "node" && !part.is_empty()).collect()
    }

    fn names_library(&self, tokens: &[Token]) -> bool {
        let is_path = self.code.constants(tokens).first().is_some_and(|first| first.text.starts_with('.'));
        !is_path && self.named_by(tokens).first().is_some_and(|first| self.is_library_name(first))
    }

    /// Whether writing to `target` changes the library.
    fn is_library_member(&self, target: &[Token], is_deleted: bool) -> bool {
        match last_step(target) {
            Some(Step::Member(object, name)) => {
                !name.has(Tag::TestSetting)
                    && (self.is_library(object, 0)
                        || self.is_assertion(&name.text) && self.may_inherit(object)
                        || self.is_table(object) && name.has(Tag::TestLibrary))
            }
            Some(Step::Subscript(object, key)) if !object.is_empty() => {
                let names_assertion = self.named_by(key).iter().any(|name| self.is_assertion(name));
                // Dropping a module from the cache only has it loaded again.
                self.is_library(object, 0)
                    || self.is_table(object) && self.names_library(key) && !is_deleted
                    || names_assertion && self.is_reflected(object)
            }
            _ => false,
        }
    }

    /// Whether an object that is not known to be the library's may still have its assertions: a test case, or a prototype.
    fn may_inherit(&self, object: &[Token]) -> bool {
        !self.code.source.language.modules.has_default_export || self.is_reflected(object)
    }

    fn is_reflected(&self, object: &[Token]) -> bool {
        self.code.mentions_tag(object, Tag::Reflection)
    }

    /// Whether an operand is a table through which any module or global can be reached by its name.
    fn is_table(&self, operand: &[Token]) -> bool {
        operand.len() < 12 && self.code.mentions_tag(operand, Tag::GlobalObject)
    }

    fn is_library(&self, operand: &[Token], depth: usize) -> bool {
        let operand = match operand {
            [first, rest @ ..] if first.is("await") => operand_from(rest),
            _ => operand_from(operand),
        };
        if depth > DEEPEST || operand.len() > 200 {
            return false;
        }
        match last_step(operand) {
            None => matches!(operand, [name] if self.name_is_library(name, depth)),
            Some(Step::Member(object, name)) => {
                !name.has(Tag::MockLibrary) && self.is_library(object, depth)
                    || name.has(Tag::TestLibrary) && self.is_table(object)
                    || name.has(Tag::BaseTypes) && self.is_test_case(object)
            }
            Some(Step::Subscript(object, key)) => {
                self.is_library(object, depth) || self.is_table(object) && self.names_library(key)
            }
            // Brackets, perhaps with a cast in them.
            Some(Step::Call([], inner)) => {
                self.is_library(inner.split(|token| token.is("as")).next().unwrap_or_default(), depth + 1)
            }
            Some(Step::Call(callee, arguments)) => {
                let first = items(arguments).first().copied().unwrap_or_default();
                let reflects = callee
                    .last()
                    .is_some_and(|name| self.code.mentions_tag(std::slice::from_ref(name), Tag::Reflection));
                if !reflects {
                    return false;
                }
                let on_object =
                    matches!(last_step(callee), Some(Step::Member(object, _)) if self.is_library(object, depth + 1));
                // The prototype of what an assertion returns holds its matchers.
                let of_result =
                    matches!(last_step(first), Some(Step::Call(inner, _)) if self.is_library(inner, depth + 1));
                self.names_library(arguments) || self.is_library(first, depth + 1) || on_object || of_result
            }
        }
    }

    /// Whether an operand is a class that derives from the library's, or an object of one.
    fn is_test_case(&self, operand: &[Token]) -> bool {
        let mut words = operand.iter().filter(|token| token.kind == Lexeme::Word && !token.has(Tag::Reflection));
        let (Some(word), None) = (words.next(), words.next()) else { return false };
        let around = self.code.node_at(word.range.start).and_then(|node| node.scope().rsplit('.').next());
        self.is_subclass(around.filter(|_| word.has(Tag::Receiver)).unwrap_or(&word.text), 0)
    }

    /// Whether the code around a token has a string that the names of assertions start with, as a loop over them does.
    fn picks_assertions(&self, token: &Token) -> bool {
        let around = self.code.node_at(token.range.start).map_or(&[][..], |node| self.code.within(node.range.clone()));
        around
            .iter()
            .any(|text| text.kind == Lexeme::Text && text.text.starts_with("assert") && !text.text.contains(' '))
    }

    fn is_subclass(&self, class: &str, depth: usize) -> bool {
        self.code.nodes_named(class).filter(|node| node.kind == NodeKind::Type && depth <= DEEPEST).any(|node| {
            let tokens = self.code.within(node.range.clone());
            let heading = tokens.split(|token| token.is_any(&[":", "{"])).next().unwrap_or_default();
            let mut bases = heading
                .iter()
                .skip_while(|token| !token.is(class))
                .skip(1)
                .take(20)
                .filter(|token| token.kind == Lexeme::Word);
            bases.any(|base| {
                base.text.ends_with("TestCase")
                    || self.is_imported_library(base)
                    || self.is_subclass(&base.text, depth + 1)
            })
        })
    }

    fn is_imported_library(&self, name: &Token) -> bool {
        let origin = self.code.origin(&name.text);
        let is_mock =
            origin.iter().any(|word| self.code.source.language.words(Tag::MockLibrary).contains(&word.as_str()));
        !is_mock && origin.iter().any(|word| word.split('/').next().is_some_and(|first| self.is_library_name(first)))
    }

    fn name_is_library(&self, name: &Token, depth: usize) -> bool {
        if name.has(Tag::TestLibrary) || self.is_imported_library(name) {
            return true;
        } else if name.kind != Lexeme::Word || name.has(Tag::Receiver) {
            return false;
        }
        let mut values = self.code.values_of(&name.text).take(MOST_SOURCES);
        values.any(|value| self.is_library(value, depth + 1))
            || self.arguments_for(name).into_iter().any(|value| self.is_library(value, depth + 1))
    }

    /// If a name is a parameter, what the file's calls pass for it.
    fn arguments_for(&self, name: &Token) -> Vec<&[Token]> {
        let code = self.code;
        let Some(function) = code.node_at(name.range.start).filter(|node| node.kind == NodeKind::Function) else {
            return Vec::new();
        };
        let Some(index) = code.parameters(function).iter().position(|parameter| *parameter == name.text) else {
            return Vec::new();
        };
        let opens = code.occurrences(function.name()).iter().map(|at| at + 1);
        let lists = opens.filter(|open| {
            code.tokens.get(*open).is_some_and(|token| token.is("(") && !function.range.contains(&token.range.start))
        });
        lists.take(MOST_SOURCES).filter_map(|open| items(enclosed(&code.tokens, open)).get(index).copied()).collect()
    }

    /// Whether a call sets a member of its first argument, as `setattr` and `patch.object` do.
    fn is_setter(&self, receiver: &[Token], callee: &[Token]) -> bool {
        let code = self.code;
        let is_free = receiver.is_empty() || code.source.language.words(Tag::Patcher).is_empty();
        let last = &receiver[receiver.len().saturating_sub(1)..];
        is_free && code.mentions_tag(last, Tag::SetMember)
            || code.mentions_tag(callee, Tag::SetMember) && (is_free || code.mentions_tag(receiver, Tag::Patcher))
    }

    fn call_patches(&self, tokens: &[Token], name: usize, in_test: bool) -> bool {
        let open = name + 1 + usize::from(tokens[name + 1].is("!"));
        let arguments = items(enclosed(tokens, open));
        let Some((first, rest)) = arguments.split_first() else { return false };
        let callee = &tokens[name..=name];
        let receiver = tokens[..name]
            .split_last()
            .filter(|(dot, _)| dot.is("."))
            .map_or(&[][..], |(_, before)| operand_before(before));
        let sets = self.is_setter(receiver, callee);
        let updates = callee[0].has(Tag::UpdateMembers);
        if !sets && !updates && rest.len() < 2 {
            return false;
        }
        let members: Vec<_> = arguments.iter().take(2).flat_map(|argument| self.named_by(argument)).collect();
        let labels =
            arguments.iter().flat_map(|argument| argument.windows(2)).filter(|pair| pair[1].is_any(&["=", ":"]));
        let names_assertion =
            members.iter().chain(labels.map(|pair| &pair[0].text)).any(|member| self.is_assertion(member));
        if !sets && !updates {
            // A helper in another file, which is given the library and the name of an assertion.
            let reads = self.code.mentions_tag(callee, Tag::Reflection)
                || callee[0].asserts()
                || callee[0].text.starts_with("has");
            return !reads && names_assertion && self.is_library(first, 0);
        }
        let is_setting = members
            .last()
            .is_some_and(|member| self.code.source.language.words(Tag::TestSetting).contains(&member.as_str()));
        let on_library = if updates {
            self.is_library(receiver, 0) || self.is_table(receiver) && self.names_library(enclosed(tokens, open))
        } else {
            self.is_library(first, 0)
                || self.names_library(first)
                || self.is_table(first) && rest.first().is_some_and(|key| self.names_library(key))
        };
        let is_of_language =
            |word: &String| self.code.source.language.words(Tag::BuiltInModule).contains(&word.as_str());
        let is_plain_mock = self.code.vocabulary(first).iter().chain(members.first()).any(is_of_language)
            && (in_test || !receiver.is_empty() || self.code.mentions_tag(callee, Tag::MockLibrary));
        let is_inherited = names_assertion && (sets && self.may_inherit(first) || self.is_reflected(receiver));
        let is_picked = sets && self.is_test_case(first) && self.picks_assertions(&tokens[name]);
        is_inherited || is_picked || on_library && !is_setting && !is_plain_mock
    }
}
