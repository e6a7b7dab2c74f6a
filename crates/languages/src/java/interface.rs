use crate::language::{Interface, is_among};
use crate::syntax::signatures::{ancestors, argument_list, elements, part_of};
use crate::{Arguments, Exports, Node, NodeKind, Part, Signature, Source, descendants};

pub(super) const INTERFACE: Interface = Interface {
    is_public: |file, node| {
        let mut heading = file.within(node.range.clone()).iter().take_while(|token| !token.is(node.name()));
        heading.any(|token| token.is_any(&["public", "protected"]))
    },
    exports: |_| Exports::Everything,
    is_open: |file, of_type| of_type.is_some() && has_generated_members(&file.source),
    may_be_missing,
    signatures,
    arguments: |_, name| Some(Arguments::of_count(elements(argument_list(name)?).len())),
    is_predeclared: |name| is_among(name, LANG),
    knows_all_predeclared: false,
    is_standard_module: |_| false,
    plain_bases: &["Object", "Serializable", "Cloneable"],
    is_universal_member: |name| {
        is_among(name, "clone compareTo equals finalize getClass hashCode name ordinal toString valueOf values")
    },
};

/// The types of `java.lang` whose names projects also use.
const LANG: &str = "AssertionError AutoCloseable Boolean Byte Character Class Comparable Deprecated Double Enum Error \
    Exception Float IllegalArgumentException IllegalStateException Integer Iterable Long Math Module Number Object \
    Override Package Process Readable Record Runnable Runtime RuntimeException SecurityException Short String \
    StringBuilder System Thread Throwable UnsupportedOperationException Void";

/// Lombok adds members to a class while it is compiled.
fn has_generated_members(source: &Source) -> bool {
    memchr::memmem::find(&source.bytes, b"lombok").is_some()
}

fn may_be_missing(source: &Source, name: Part<'_>) -> bool {
    let text = source.slice(name.byte_range());
    let declares = |around: Part<'_>| {
        let mut parameters = around.child_by_field_name("type_parameters").into_iter().flat_map(descendants);
        parameters.any(|word| source.slice(word.byte_range()) == text)
    };
    // An anonymous or local class has members of its own, and a `case` names a constant of the enum that it tests.
    let has_other_scope = |around: Part<'_>| match around.kind() {
        "class_body" => {
            ancestors(around).take(2).any(|outer| matches!(outer.kind(), "block" | "object_creation_expression"))
        }
        kind => kind == "switch_label",
    };
    ancestors(name).any(|around| declares(around) || has_other_scope(around))
}

fn signatures(source: &Source, node: &Node) -> Option<Vec<Signature>> {
    if has_generated_members(source) {
        return None;
    }
    if node.kind == NodeKind::Function {
        let function = part_of(source, node, &["method_declaration", "constructor_declaration"])?;
        // A record also has the constructor that its heading declares.
        let record = ancestors(function).nth(1).filter(|_| function.kind() == "constructor_declaration");
        return Some([Some(function), record].into_iter().flatten().filter_map(signature).collect());
    }
    let class = part_of(source, node, &["class_declaration", "record_declaration"])?;
    let constructors = elements(class.child_by_field_name("body")?).into_iter();
    let constructors = constructors.filter(|member| member.kind() == "constructor_declaration");
    let all: Vec<_> = constructors.chain([class]).filter_map(signature).collect();
    Some(if all.is_empty() { vec![Signature::default()] } else { all })
}

fn signature(declaration: Part<'_>) -> Option<Signature> {
    let parameters = elements(declaration.child_by_field_name("parameters")?);
    let count = |kind: &str| parameters.iter().filter(|parameter| parameter.kind() == kind).count();
    let takes_more_positional = count("spread_parameter") > 0;
    Some(Signature { takes_more_positional, ..Signature::of_count(count("formal_parameter")) })
}
