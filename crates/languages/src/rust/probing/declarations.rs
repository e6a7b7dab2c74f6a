//! Reads which of a file's functions can be called, and which of its types can be copied. Code that is generated from a
//! wrong answer may not compile, so whatever is in doubt is left out.

use std::sync::LazyLock;

use regex::{NoExpand, Regex};

use super::generics::stand_ins;
use crate::{CallStyle, Callable, Node, Parameter, ParameterKind, Part, Source, descendants};

pub(super) const INTEGERS: &[&str] =
    &["i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32", "u64", "u128", "usize"];
const CONTAINERS: &[&str] =
    &["Vec", "VecDeque", "Option", "Box", "Rc", "Arc", "Cow", "HashMap", "BTreeMap", "HashSet", "BTreeSet"];
/// The attributes that are known to leave an item as it is written.
const INERT: &[&str] = &[
    "allow",
    "cfg_attr",
    "cold",
    "deny",
    "deprecated",
    "derive",
    "doc",
    "expect",
    "inline",
    "must_use",
    "non_exhaustive",
    "repr",
    "rustfmt::skip",
    "track_caller",
    "warn",
];
/// How many types within types are looked into. What lies deeper, as in a recursive type, is taken to be plain.
const DEEPEST: usize = 4;

pub(super) fn definition<'a>(source: &'a Source, node: &Node) -> Option<Part<'a>> {
    source.parts(node).find(|part| part.kind() == "function_item")
}

/// The attributes before an item or a statement, in order.
pub(super) fn attributes(source: &Source, item: Part<'_>) -> Vec<String> {
    let before = std::iter::successors(item.prev_sibling(), Part::prev_sibling).filter(|part| !part.is_extra());
    let mut attributes: Vec<_> = before.take_while(|part| part.kind() == "attribute_item").collect();
    attributes.reverse();
    attributes.into_iter().map(|attribute| text(source, attribute)).collect()
}

pub(super) fn attribute_name(attribute: &str) -> &str {
    attribute.trim_start_matches(['#', '[', ' ']).split(['(', '=', ']', ' ']).next().unwrap_or_default()
}

/// Whether a type is `impl Display`, so that its text is all that a caller can know of it.
pub(super) fn is_only_displayed(of: &str) -> bool {
    of.strip_prefix("impl ")
        .is_some_and(|bounds| bounds.split([' ', '+']).next().is_some_and(|it| it.ends_with("Display")))
}

pub(super) fn text(source: &Source, part: Part<'_>) -> String {
    source.slice(part.byte_range()).into_owned()
}

pub(super) fn members(list: Part<'_>) -> Vec<Part<'_>> {
    list.named_children(&mut list.walk()).filter(|part| !part.is_extra() && part.kind() != "attribute_item").collect()
}

/// Whether an attribute can make it an error for generated code to use what it stands before.
fn forbids_use(attribute: &str) -> bool {
    match attribute_name(attribute) {
        "cfg" => true,
        "repr" | "cfg_attr" => attribute.contains("packed"),
        "expect" => attribute.contains("dead_code") || attribute.contains("unused"),
        _ => false,
    }
}

/// Whether an item is always compiled as it is written.
fn is_as_written(source: &Source, item: Part<'_>) -> bool {
    let attributes = attributes(source, item);
    // What follows a `derive` belongs to it, as `serde` does.
    let mut own = attributes.iter().map(|it| attribute_name(it)).take_while(|name| *name != "derive");
    own.all(|name| INERT.contains(&name))
        && !attributes.iter().any(|attribute| forbids_use(attribute))
        && !item.has_error()
}

/// Whether an item has no parameters other than lifetimes.
fn is_concrete(source: &Source, item: Part<'_>) -> bool {
    let generics = item.child_by_field_name("type_parameters").map_or(Vec::new(), members);
    generics.iter().all(|generic| generic.kind().starts_with("lifetime") && !text(source, *generic).contains(':'))
        && members(item).iter().all(|child| child.kind() != "where_clause")
}

/// The file's structs and enums whose fields can be named.
pub(super) struct OwnTypes<'a> {
    source: &'a Source,
    pub(super) all: Vec<OwnType<'a>>,
}

pub(super) struct OwnType<'a> {
    pub(super) name: String,
    /// Its lifetimes in angle brackets, or nothing.
    pub(super) generics: String,
    /// A struct has one.
    pub(super) variants: Vec<Variant<'a>>,
    pub(super) derives_default: bool,
}

pub(super) struct Variant<'a> {
    /// Such as `Point` or `Shape::Circle`.
    pub(super) path: String,
    pub(super) fields: Vec<Field<'a>>,
    /// Whether it is written with braces.
    pub(super) has_names: bool,
}

pub(super) struct Field<'a> {
    /// A name, or a position.
    pub(super) name: String,
    pub(super) type_text: String,
    pub(super) is_private: bool,
    declared_type: Part<'a>,
}

impl<'a> OwnTypes<'a> {
    pub(super) fn of(source: &'a Source) -> Self {
        let items = members(source.root());
        Self { source, all: items.into_iter().filter_map(|item| own_type(source, item)).collect() }
    }

    /// Whether every field of a type can be built.
    pub(super) fn can_build(&self, own: &OwnType<'_>) -> bool {
        self.is_plain_name(&own.name, 0)
    }

    fn is_plain_name(&self, name: &str, depth: usize) -> bool {
        if depth > DEEPEST || INTEGERS.contains(&name) || ["f32", "f64", "bool", "char", "String"].contains(&name) {
            return true;
        } else if let Some(own) = self.all.iter().find(|own| own.name == name) {
            let mut fields = own.variants.iter().flat_map(|variant| &variant.fields);
            // A type that holds itself is plain if the rest of it is.
            let is_plain = |field: &Field<'_>| self.is_plain(field.declared_type, &["Self", name], depth + 1);
            return !own.variants.is_empty() && fields.all(is_plain);
        }
        let is_alias = |item: &Part<'_>| {
            item.kind() == "type_item"
                && item.child_by_field_name("name").is_some_and(|it| text(self.source, it) == name)
        };
        let aliased =
            members(self.source.root()).into_iter().find(is_alias).and_then(|it| it.child_by_field_name("type"));
        aliased.is_some_and(|aliased| self.is_plain(aliased, &[], depth + 1))
    }

    /// Whether a type is sized, and made of plain values and of the names in `known`.
    fn is_plain(&self, of: Part<'_>, known: &[&str], depth: usize) -> bool {
        let name = text(self.source, of);
        let field = |name: &str| of.child_by_field_name(name);
        let is_plain = |inner: Part<'_>| self.is_plain(inner, known, depth);
        let is_plain_or_unsized = |inner: Part<'_>| match inner.kind() {
            "array_type" => inner.child_by_field_name("element").is_some_and(is_plain),
            _ => inner.kind() == "lifetime" || text(self.source, inner) == "str" || is_plain(inner),
        };
        match of.kind() {
            "primitive_type" | "type_identifier" => known.contains(&name.as_str()) || self.is_plain_name(&name, depth),
            "unit_type" => true,
            "tuple_type" => members(of).len() <= 4 && members(of).into_iter().all(is_plain),
            "array_type" => {
                field("length").is_some_and(|it| !text(self.source, it).contains("Self")) && is_plain_or_unsized(of)
            }
            "reference_type" => field("type").is_some_and(is_plain_or_unsized),
            "generic_type" => {
                let base = field("type").map_or(String::new(), |base| text(self.source, base));
                let is_container = CONTAINERS.contains(&base.rsplit("::").next().unwrap_or_default())
                    && !base.starts_with("self::")
                    && !base.starts_with("super::");
                let arguments = field("type_arguments").map_or(Vec::new(), members);
                (is_container || field("type").is_some_and(is_plain)) && arguments.into_iter().all(is_plain_or_unsized)
            }
            _ => false,
        }
    }
}

fn own_type<'a>(source: &Source, item: Part<'a>) -> Option<OwnType<'a>> {
    if !matches!(item.kind(), "struct_item" | "enum_item") || !is_as_written(source, item) || !is_concrete(source, item)
    {
        return None;
    }
    if descendants(item).any(|part| part.kind() == "attribute_item" && forbids_use(&text(source, part))) {
        return None;
    }
    let name = text(source, item.child_by_field_name("name")?);
    let variants = if item.kind() == "struct_item" {
        vec![variant(source, item, name.clone())?]
    } else {
        let of_enum =
            |it: Part<'a>| variant(source, it, format!("{name}::{}", text(source, it.child_by_field_name("name")?)));
        members(item.child_by_field_name("body")?).into_iter().map(of_enum).collect::<Option<_>>()?
    };
    let generics = item.child_by_field_name("type_parameters").map_or(String::new(), |list| text(source, list));
    let derives = |attribute: &String| {
        attribute_name(attribute) == "derive" && attribute.split(['(', ')', ',']).any(|name| name.trim() == "Default")
    };
    Some(OwnType { name, generics, variants, derives_default: attributes(source, item).iter().any(derives) })
}

fn variant<'a>(source: &Source, item: Part<'a>, path: String) -> Option<Variant<'a>> {
    let body = item.child_by_field_name("body");
    let has_names = body.is_some_and(|body| body.kind() == "field_declaration_list");
    let is_public = |first: Option<Part<'_>>| first.is_some_and(|part| part.kind() == "visibility_modifier");
    let declarations = body.map_or(Vec::new(), members).into_iter().filter(|part| !is_public(Some(*part)));
    let mut fields = Vec::new();
    for (index, declaration) in declarations.enumerate() {
        let (name, declared_type, first) = if has_names {
            let field = |name: &str| declaration.child_by_field_name(name);
            (text(source, field("name")?), field("type")?, declaration.child(0))
        } else {
            (index.to_string(), declaration, declaration.prev_sibling())
        };
        let is_private = item.kind() == "struct_item" && !is_public(first);
        fields.push(Field { name, type_text: text(source, declared_type), is_private, declared_type });
    }
    Some(Variant { path, fields, has_names })
}

/// A function at the top of its file, or in an `impl` there, whose arguments can be built.
pub(super) struct Function {
    pub(super) callable: Callable,
    /// An expression for the function, and the types of its parameters. They mean the same outside its `impl`.
    pub(super) path: String,
    pub(super) types: Vec<String>,
}

impl Function {
    pub(super) fn of(source: &Source, node: &Node, types: &OwnTypes<'_>) -> Option<Self> {
        let function = definition(source, node).filter(|function| is_as_written(source, *function))?;
        let block = function.parent().filter(|parent| parent.kind() != "source_file").map(|body| body.parent());
        let is_at_top = |block: &Part<'_>| block.parent().is_some_and(|parent| parent.kind() == "source_file");
        let is_usable = |block: &Part<'_>| {
            block.kind() == "impl_item"
                && is_at_top(block)
                && is_as_written(source, *block)
                && is_concrete(source, *block)
        };
        let block = match block {
            Some(block) => Some(block.filter(is_usable)?),
            None => None,
        };
        let of_block = |field: &str| block.and_then(|block| block.child_by_field_name(field));
        let owner_type = of_block("type").map_or(String::new(), |of| text(source, of));
        let trait_name = of_block("trait").map(|name| text(source, name));
        let result_type = function.child_by_field_name("return_type").map_or(String::new(), |of| text(source, of));
        let is_special = |part: &Part<'_>| part.kind() == "function_modifiers" && text(source, *part) != "const";
        let has_odd_block = [Some(&owner_type), trait_name.as_ref()].into_iter().flatten().any(|name| {
            name.ends_with("Drop") || ["dyn ", "for<", "self::", "super::"].iter().any(|word| name.contains(word))
        });
        let name = node.name();
        if members(function).iter().any(is_special) || has_odd_block || result_type == "!" || name == "main" {
            return None;
        }
        // `fmt` itself needs a formatter, so it is called as a user would call it.
        let is_display = name == "fmt" && trait_name.as_ref().is_some_and(|name| name.ends_with("Display"));
        let has_plain_owner = of_block("type").is_some_and(|of| types.is_plain(of, &[], 0));
        let stand_ins = stand_ins(source, function)?;
        let known =
            &Vec::from_iter(stand_ins.iter().map(|(name, _)| name.as_str()).chain(has_plain_owner.then_some("Self")));
        let list = function.child_by_field_name("parameters")?;
        if list.named_children(&mut list.walk()).any(|part| part.kind() == "attribute_item") {
            return None;
        }
        let declarations = members(list).into_iter().take(if is_display { 1 } else { usize::MAX });
        let parameters: Vec<_> = declarations.map(|it| parameter(source, it, types, known)).collect::<Option<_>>()?;
        let has_receiver = parameters.first().is_some_and(|first| first.kind == ParameterKind::Receiver);
        let path = match &trait_name {
            _ if is_display => "super::ToString::to_string".into(),
            Some(trait_name) => format!("<Self as {trait_name}>::{name}"),
            None if block.is_some() => format!("<Self>::{name}"),
            None => format!("super::super::super::{name}"),
        };
        // A trait that is written with a path is not in scope, so a call has to name it.
        let name = match trait_name.filter(|name| name.contains("::")) {
            _ if is_display => "to_string".into(),
            Some(trait_name) => format!("{}::{name}", outside_impl(&trait_name, &owner_type)),
            None => name.into(),
        };
        let arguments = Vec::from_iter(stand_ins.iter().map(|(_, stand_in)| *stand_in)).join(", ");
        let name = if arguments.is_empty() { name } else { format!("{name}::<{arguments}>") };
        let callable = Callable {
            name,
            owner: owner_type.split('<').next().unwrap_or_default().into(),
            style: if has_receiver { CallStyle::Method } else { CallStyle::Function },
            result_type: if is_display { "String".into() } else { result_type },
            parameters,
        };
        let callable = callable.with_types(&stand_ins);
        let types = callable.parameters.iter().map(|it| outside_impl(&it.type_text, &owner_type)).collect();
        Some(Self { callable, path: outside_impl(&path, &owner_type), types })
    }
}

fn parameter(source: &Source, declaration: Part<'_>, types: &OwnTypes<'_>, known: &[&str]) -> Option<Parameter> {
    if declaration.kind() == "self_parameter" {
        let written = text(source, declaration);
        let type_text =
            if written.starts_with('&') { format!("{}Self", written.strip_suffix("self")?) } else { "Self".into() };
        let receiver = Parameter { type_text, ..Parameter::new(source, "self", ParameterKind::Receiver, None) };
        return known.contains(&"Self").then_some(receiver);
    }
    let name = text(source, declaration.child_by_field_name("pattern")?);
    let declared_type = declaration.child_by_field_name("type").filter(|of| types.is_plain(*of, known, 0))?;
    (name != "self").then(|| Parameter::new(source, &name, ParameterKind::Positional, Some(declared_type.byte_range())))
}

/// A type or a path with `Self` spelled out, and with its lifetimes left for the compiler to infer.
fn outside_impl(code: &str, owner_type: &str) -> String {
    static SELF: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bSelf\b").expect("a valid pattern"));
    static LIFETIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"'\w+").expect("a valid pattern"));
    LIFETIME.replace_all(&SELF.replace_all(code, NoExpand(owner_type)), "'_").into_owned()
}
