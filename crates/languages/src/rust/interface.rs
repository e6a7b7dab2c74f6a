use crate::language::{Interface, is_among};
use crate::syntax::facts::field_of;
use crate::syntax::signatures::{ancestors, argument_list, elements, part_of};
use crate::{Arguments, Exports, Node, NodeKind, Part, Signature, Source, TokenizedFile};

pub(super) const INTERFACE: Interface = Interface {
    is_public: |file, node| {
        let mut heading = file.within(node.range.clone()).windows(2).take_while(|pair| !pair[0].is(node.name()));
        heading.any(|pair| pair[0].is("pub") && !pair[1].is("("))
    },
    exports: |_| Exports::Everything,
    is_open,
    may_be_missing,
    signatures,
    arguments,
    is_predeclared: |name| is_among(name, PRELUDE),
    knows_all_predeclared: false,
    is_standard_module: |_| false,
    plain_bases: &["Clone", "Copy", "Debug", "Default", "Display", "Drop", "Eq", "From", "Hash", "PartialEq"],
    is_universal_member: |name| is_among(name, PROVIDED),
};

const PRELUDE: &str = "AsMut AsRef Box Clone Copy Default DoubleEndedIterator Drop Eq Err ExactSizeIterator Extend Fn \
    FnMut FnOnce From FromIterator Future Into IntoFuture IntoIterator Iterator None Ok Option Ord PartialEq PartialOrd \
    Result Send Sized Some String Sync ToOwned ToString TryFrom TryInto Unpin Vec align_of align_of_val alloc bool char \
    core drop f32 f64 i128 i16 i32 i64 i8 isize size_of size_of_val std str u128 u16 u32 u64 u8 usize";
/// The methods that come with a standard derive, or with an implementation for all types.
const PROVIDED: &str = "as_mut as_ref borrow borrow_mut clamp clone clone_from cmp default eq fmt from ge gt hash into \
    le lt max min ne partial_cmp to_owned to_string try_from try_into type_id";

fn is_open(file: &TokenizedFile, of_type: Option<&Node>) -> bool {
    const PLAIN: &str = "derive Clone Copy Debug Default Eq Hash Ord PartialEq PartialOrd Serialize Deserialize serde";
    // A macro among the items can define anything.
    let calls_macro = file.source.nodes.iter().any(|node| node.kind == NodeKind::Statement && !node.test);
    let Some(of_type) = of_type else {
        return calls_macro || file.tokens.iter().any(|token| token.is_any(&["extern", "macro_use"]));
    };
    let tokens = file.within(of_type.range.clone());
    let heading = tokens.iter().take_while(|token| !token.is(of_type.name()));
    let mut derived = heading.clone().skip_while(|token| !token.is("derive")).take_while(|token| !token.is(")"));
    calls_macro
        || heading.clone().any(|token| token.is_any(&["type", "cfg_attr"]))
        || derived.any(|token| token.kind == crate::Lexeme::Word && !is_among(&token.text, PLAIN))
}

fn may_be_missing(source: &Source, name: Part<'_>) -> bool {
    let text = source.slice(name.byte_range());
    let declares = |around: Part<'_>| {
        let parameters = around.child_by_field_name("type_parameters").into_iter().flat_map(crate::descendants);
        parameters.into_iter().any(|word| source.slice(word.byte_range()) == text)
    };
    // A macro may give its words any meaning, but the standard ones that take expressions do not.
    let is_opaque = |around: Part<'_>| match around.kind() {
        "macro_invocation" => {
            let called = field_of(around, "macro", &source.bytes);
            let is_plain =
                called.contains("assert") || is_among(&called, "print println eprintln format write writeln vec");
            !is_plain || !source.bytes[name.end_byte()..].starts_with(b"(")
        }
        kind => matches!(kind, "macro_definition" | "attribute_item" | "inner_attribute_item" | "type_binding"),
    };
    ancestors(name).any(|around| is_opaque(around) || declares(around))
}

fn signatures(source: &Source, node: &Node) -> Option<Vec<Signature>> {
    let function = part_of(source, node, &["function_item"]).filter(|_| node.kind == NodeKind::Function)?;
    let before = std::iter::successors(function.prev_named_sibling(), Part::prev_named_sibling);
    // An attribute macro can rewrite the parameters.
    let is_plain = |attribute: Part<'_>| {
        let text = source.slice(attribute.byte_range());
        let name = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').find(|word| !word.is_empty());
        name.is_some_and(|name| is_among(name, "allow cfg cold deprecated doc expect inline must_use track_caller"))
    };
    let preamble = before.take_while(|part| part.is_extra() || part.kind() == "attribute_item");
    let parameters = elements(function.child_by_field_name("parameters")?);
    if !preamble.filter(|part| !part.is_extra()).all(is_plain) || parameters.iter().any(is_attribute) {
        return None;
    }
    let is_receiver =
        |first: &Part<'_>| first.kind() == "self_parameter" || field_of(*first, "pattern", &source.bytes) == "self";
    let has_receiver = parameters.first().is_some_and(is_receiver);
    Some(vec![Signature { has_receiver, ..Signature::of_count(parameters.len() - usize::from(has_receiver)) }])
}

fn is_attribute(part: &Part<'_>) -> bool {
    part.kind() == "attribute_item"
}

fn arguments(_: &Source, name: Part<'_>) -> Option<Arguments> {
    if name.parent()?.kind() != "token_tree" {
        let list = elements(argument_list(name)?);
        return (!list.iter().any(is_attribute)).then(|| Arguments::of_count(list.len()));
    }
    let list = name.next_sibling().filter(|list| list.kind() == "token_tree")?;
    let kinds: Vec<_> =
        list.children(&mut list.walk()).filter(|part| !part.is_extra()).map(|part| part.kind()).collect();
    let ["(", inner @ .., ")"] = &kinds[..] else { return None };
    // The commas of a closure or of type arguments separate no arguments.
    let count = inner.split(|kind| *kind == ",").filter(|argument| !argument.is_empty()).count();
    (!inner.contains(&"|") && !inner.contains(&"<")).then(|| Arguments::of_count(count))
}
