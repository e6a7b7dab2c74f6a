use std::collections::BTreeSet;

use crate::language::{Interface, is_among};
use crate::syntax::facts::field_of;
use crate::syntax::signatures::{Parameter, ancestors, argument_list, conditions_over, elements, part_of};
use crate::{Arguments, Exports, Node, NodeKind, Part, Signature, Source, TokenizedFile, descendants};

pub(super) const INTERFACE: Interface = Interface {
    is_public,
    exports,
    is_open,
    may_be_missing,
    signatures,
    arguments,
    is_predeclared: |name| is_among(name, GLOBALS),
    knows_all_predeclared: false,
    is_standard_module: |name| is_among(name, STANDARD_MODULES),
    plain_bases: &[],
    is_universal_member: |name| {
        is_among(name, "constructor toString toLocaleString valueOf hasOwnProperty name length call apply bind")
    },
};

/// The globals that projects often define for themselves, until they can rely on the platform's.
const GLOBALS: &str = "AbortController AbortSignal AggregateError Array Awaited Blob Buffer CustomEvent DOMException \
    Date Disposable Element Error Event EventTarget Exclude File FormData Headers Iterator JSON Map Math MessageChannel \
    NoInfer Node NonNullable Object Omit Parameters Partial Pick Promise ReadableStream Readonly Record Reflect Request \
    Required Response ReturnType Set Symbol TextDecoder TextEncoder TransformStream URL URLSearchParams WeakMap WeakRef \
    WeakSet WebSocket Worker WritableStream __dirname __filename afterAll afterEach atob beforeAll beforeEach btoa \
    cancelAnimationFrame clearImmediate clearInterval clearTimeout console crypto describe document escape exports \
    expect fetch global globalThis history isFinite isNaN it jest localStorage location module navigator parseFloat \
    parseInt performance process queueMicrotask require requestAnimationFrame requestIdleCallback self sessionStorage \
    setImmediate setInterval setTimeout structuredClone test unescape vi window";
const STANDARD_MODULES: &str = "assert buffer child_process console constants crypto dns events fs http https module \
    net os path process querystring readline stream timers tls tty url util vm zlib";

fn is_typed(source: &Source) -> bool {
    source.dialect.name == "typescript" && !source.dialect.is_component
}

/// Whether a member is public. Which of a file's own names are public is up to its exports.
fn is_public(file: &TokenizedFile, node: &Node) -> bool {
    let is_hidden = file.within(node.range.clone()).first().is_some_and(|first| first.is("private"));
    !is_hidden && !node.name().starts_with(['_', '#'])
}

fn exports(file: &TokenizedFile) -> Exports {
    // A component's compiler makes its default export.
    let mut names = BTreeSet::from_iter(file.source.dialect.is_component.then(|| "default".into()));
    for statement in elements(file.source.root()).into_iter().filter(|part| part.kind() == "export_statement") {
        match exported_by(&file.source, statement) {
            Some(exported) => names.extend(exported),
            None => return Exports::Unknown,
        }
    }
    for token in file.tokens.iter().filter(|token| token.text == "exports") {
        let word = file.source.root().descendant_for_byte_range(token.range.start, token.range.end);
        match word.and_then(|word| assigned_exports(&file.source, word)) {
            // An import of the default gets the whole object.
            Some(assigned) => names.extend(assigned.into_iter().chain(["default".into()])),
            None => return Exports::Unknown,
        }
    }
    Exports::Listed(names)
}

fn exported_by(source: &Source, statement: Part<'_>) -> Option<Vec<String>> {
    let text = |part: Part<'_>| source.slice(part.byte_range()).trim_matches(['"', '\'']).to_owned();
    let has = |kind: &str| statement.children(&mut statement.walk()).any(|child| child.kind() == kind);
    if has("default") {
        return Some(vec!["default".into()]);
    } else if has("=") {
        return None;
    }
    let Some(mut declaration) = statement.child_by_field_name("declaration") else {
        let listed = descendants(statement).filter_map(|part| match part.kind() {
            "export_specifier" => part.child_by_field_name("alias").or(part.child_by_field_name("name")),
            "namespace_export" => part.named_child(0),
            _ => None,
        });
        return Some(listed.map(text).collect());
    };
    if declaration.kind() == "ambient_declaration" {
        declaration = declaration.named_child(0)?;
    }
    let patterns: Vec<_> = match declaration.child_by_field_name("name") {
        Some(name) => vec![name],
        None => elements(declaration).iter().map(|part| part.child_by_field_name("name")).collect::<Option<_>>()?,
    };
    Some(
        patterns
            .into_iter()
            .flat_map(descendants)
            .filter(|part| part.kind().contains("identifier"))
            .map(text)
            .collect(),
    )
}

/// The names that one mention of `exports` adds to it. `None` if it may add any.
fn assigned_exports(source: &Source, word: Part<'_>) -> Option<Vec<String>> {
    let object = if word.kind() == "property_identifier" { word.parent()? } else { word };
    let around = object.parent()?;
    match around.kind() {
        "member_expression" => Some(vec![field_of(around, "property", &source.bytes)]),
        "assignment_expression" if around.parent()?.kind() == "expression_statement" => {
            let value = around.child_by_field_name("right").filter(|value| value.kind() == "object")?;
            let key = |member: Part<'_>| {
                let key = member.child_by_field_name("key").or(member.child_by_field_name("name")).unwrap_or(member);
                key.kind().ends_with("identifier").then(|| source.slice(key.byte_range()).into_owned())
            };
            elements(value).into_iter().map(key).collect()
        }
        _ => None,
    }
}

fn is_open(file: &TokenizedFile, class: Option<&Node>) -> bool {
    let has = |words: &str| file.tokens.iter().any(|token| is_among(&token.text, words));
    let Some(class) = class else {
        // Plain scripts share their names.
        return !has("import export require exports") || has("eval");
    };
    let tokens = file.within(class.range.clone());
    let passes_itself = tokens
        .windows(3)
        .any(|run| run[1].is("this") && run[2].is("[") || run[0].is("(") && run[1].is("this") && run[2].is(","));
    let heading = tokens.iter().take_while(|token| !token.is("{"));
    let is_plain = heading.clone().any(|token| token.is_any(&["class", "enum"]))
        && !heading.clone().any(|token| token.is_any(&["@", "("]));
    !is_plain || passes_itself || has("prototype Proxy")
}

fn may_be_missing(source: &Source, name: Part<'_>) -> bool {
    let text = source.slice(name.byte_range());
    let mentions = |part: Part<'_>| descendants(part).any(|word| source.slice(word.byte_range()) == text);
    let is_ready = |around: Part<'_>| match around.kind() {
        "try_statement" => around.child_by_field_name("handler").is_some(),
        "unary_expression" => field_of(around, "operator", &source.bytes) == "typeof",
        _ => around.child_by_field_name("type_parameters").is_some_and(mentions),
    };
    // Reading a member that is not there gives `undefined`. Only calling that, or reading from it, fails.
    let access = name.parent().filter(|_| name.kind() == "property_identifier");
    let is_only_read = access.is_some_and(|access| {
        let next = access.next_sibling().map_or("", |next| next.kind());
        next != "arguments" && next != "." && !is_typed(source)
    });
    let is_unused_pattern = ancestors(name).take(2).any(|around| around.kind() == "object_pattern")
        && name.kind() == "shorthand_property_identifier_pattern"
        && descendants(source.root()).filter(|word| source.slice(word.byte_range()) == text).count() == 1;
    is_only_read || is_unused_pattern || ancestors(name).any(is_ready) || conditions_over(name).any(mentions)
}

fn signatures(source: &Source, node: &Node) -> Option<Vec<Signature>> {
    if node.kind == NodeKind::Type {
        let symbol = format!("{}.constructor", node.symbol);
        return signatures(source, source.nodes.iter().find(|member| member.symbol == symbol)?);
    }
    let function = part_of(source, node, source.language.syntax.functions)?;
    // Overloads, a decorator or a declared type give a function other signatures than its own.
    let statement = function.parent().filter(|parent| parent.kind() == "export_statement").unwrap_or(function);
    let before = std::iter::successors(statement.prev_named_sibling(), Part::prev_named_sibling);
    let previous = before.take(20).find(|part| !part.is_extra());
    let previous = previous.map(|part| part.child_by_field_name("declaration").unwrap_or(part).kind());
    let is_accessor = function.children(&mut function.walk()).any(|child| matches!(child.kind(), "get" | "set"));
    if matches!(previous, Some("function_signature" | "method_signature" | "decorator"))
        || function.parent()?.child_by_field_name("type").is_some()
        || function.child_by_field_name("decorator").is_some()
        || is_accessor
    {
        return None;
    }
    let mut signature = Signature { is_lenient: !is_typed(source), ..Signature::default() };
    signature.takes_more_positional =
        descendants(function).any(|word| word.kind() == "identifier" && source.slice(word.byte_range()) == "arguments");
    let single = function.child_by_field_name("parameter").map(|only| vec![only]);
    for part in single.or_else(|| function.child_by_field_name("parameters").map(elements))? {
        let pattern = part.child_by_field_name("pattern").or(part.child_by_field_name("left")).unwrap_or(part);
        let is_optional = matches!(part.kind(), "optional_parameter" | "assignment_pattern")
            || part.child_by_field_name("value").is_some()
            || field_of(part, "type", &source.bytes).ends_with("void");
        match pattern.kind() {
            "rest_pattern" => signature.takes_more_positional = true,
            "this" => {}
            "identifier" => {
                signature
                    .parameters
                    .push(Parameter::positional(source.slice(pattern.byte_range()).into(), !is_optional));
            }
            _ => signature.parameters.push(Parameter::positional(String::new(), !is_optional)),
        }
    }
    Some(vec![signature])
}

fn arguments(source: &Source, name: Part<'_>) -> Option<Arguments> {
    let list = elements(argument_list(name).filter(|list| list.kind() == "arguments")?);
    let line = source.line_of(name.start_byte());
    let is_excused = String::from_utf8_lossy(source.line(line.saturating_sub(1))).contains("@ts-");
    let is_counted = !is_excused && list.iter().all(|argument| argument.kind() != "spread_element");
    is_counted.then(|| Arguments { is_unchecked: !is_typed(source), ..Arguments::of_count(list.len()) })
}
