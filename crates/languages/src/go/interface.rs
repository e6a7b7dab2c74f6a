use crate::language::{Interface, is_among};
use crate::syntax::signatures::{ancestors, argument_list, elements, part_of};
use crate::{Arguments, Exports, Node, Part, Signature, Source, descendants};

pub(super) const INTERFACE: Interface = Interface {
    is_public: |file, node| {
        node.symbol.split('.').all(|name| name.starts_with(char::is_uppercase))
            && !file.source.path.split('/').any(|folder| folder == "internal")
    },
    exports: |_| Exports::Everything,
    // Only a struct is certain to take no members from another type.
    is_open: |file, of_type| {
        of_type.is_some_and(|node| !file.within(node.range.clone()).iter().take(3).any(|token| token.is("struct")))
    },
    may_be_missing,
    signatures,
    arguments,
    is_predeclared: |name| is_among(name, UNIVERSE),
    knows_all_predeclared: false,
    is_standard_module: |_| false,
    plain_bases: &[],
    is_universal_member: |_| false,
};

const UNIVERSE: &str = "_ any append bool byte cap clear close comparable complex complex128 complex64 copy delete \
    error float32 float64 imag init int int16 int32 int64 int8 len main make max min new panic print println real \
    recover rune string uint uint16 uint32 uint64 uint8 uintptr";

/// Whether the name is a type parameter, of the declaration around it or of a method's receiver.
fn may_be_missing(source: &Source, name: Part<'_>) -> bool {
    let text = source.slice(name.byte_range());
    let mut parameters = ancestors(name).flat_map(|around| {
        let of_receiver = around.child_by_field_name("receiver").into_iter().flat_map(descendants);
        of_receiver.filter(|part| part.kind() == "type_arguments").chain(around.child_by_field_name("type_parameters"))
    });
    parameters.any(|list| descendants(list).any(|word| source.slice(word.byte_range()) == text))
}

fn signatures(source: &Source, node: &Node) -> Option<Vec<Signature>> {
    let function = part_of(source, node, &["function_declaration", "method_declaration"])?;
    let groups = elements(function.child_by_field_name("parameters")?);
    let (variadic, fixed): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|group| group.kind().starts_with("variadic"));
    let count = fixed.iter().map(|group| group.children_by_field_name("name", &mut group.walk()).count().max(1)).sum();
    let has_receiver = function.kind() == "method_declaration";
    Some(vec![Signature { has_receiver, takes_more_positional: !variadic.is_empty(), ..Signature::of_count(count) }])
}

fn arguments(_: &Source, name: Part<'_>) -> Option<Arguments> {
    let list = elements(argument_list(name)?);
    // In `f(g())`, all of the results of `g` are arguments.
    let is_forwarded = matches!(list[..], [only] if only.kind() == "call_expression");
    let is_spread = list.iter().any(|argument| argument.kind() == "variadic_argument");
    (!is_forwarded && !is_spread).then(|| Arguments::of_count(list.len()))
}
