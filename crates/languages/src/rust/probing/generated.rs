//! Generates the part of the runtime that depends on the probed file. It goes in modules that import all of the file's
//! names, so it reaches the runtime's own, and even `Option`, only through `super`.

use super::declarations::{Field, Function, OwnType, OwnTypes, Variant, is_only_displayed};
use crate::{CallStyle, Source, Target};

/// An `impl Show` for each of the file's types.
pub(super) fn shows(types: &OwnTypes<'_>) -> String {
    let implementation = |own: &OwnType<'_>| {
        let OwnType { name, generics, variants, .. } = own;
        let arms: String = variants.iter().map(show_arm).collect();
        format!(
            "impl{generics} super::Show for {name}{generics} {{ \
             fn show(&self, sb_out: &mut super::Tokens) {{ match *self {{ {arms} }} }} }}\n"
        )
    };
    types.all.iter().map(implementation).collect()
}

fn show_arm(variant: &Variant<'_>) -> String {
    let bind = |(index, field): (usize, &Field<'_>)| format!("{}: ref sb_{index}, ", field.name);
    let bindings: String = variant.fields.iter().enumerate().map(bind).collect();
    let tokens = write_variant(variant, |index, _| format!("super::shown(sb_{index}).write(sb_out);"));
    format!("{} {{ {bindings} }} => {tokens},", variant.path)
}

/// Whether a variant is written as an object with named fields, rather than as a call.
fn is_object(variant: &Variant<'_>) -> bool {
    variant.has_names || variant.fields.iter().any(|field| field.is_private)
}

fn key(field: &Field<'_>) -> String {
    format!("{}{}", if field.is_private { "-" } else { "" }, field.name)
}

/// An expression that writes a variant's tokens, given the statement that writes each field's.
fn write_variant(variant: &Variant<'_>, write_field: impl Fn(usize, &Field<'_>) -> String) -> String {
    let path = &variant.path;
    if variant.fields.is_empty() && !variant.has_names {
        return format!("sb_out.atom({path:?}, {path:?})");
    }
    let mut writes = String::new();
    for (index, field) in variant.fields.iter().enumerate() {
        if is_object(variant) {
            writes += &format!("sb_out.string({:?}); ", key(field));
        }
        writes += &write_field(index, field);
    }
    format!("sb_out.group({:?}, {path:?}, &|sb_out| {{ {writes} }})", if is_object(variant) { "object" } else { "new" })
}

/// What the driver needs: the file's path, its functions by number, and an `impl Build` for its plain types.
pub(super) fn calls(source: &Source, targets: &[Target<'_>], types: &OwnTypes<'_>) -> String {
    let mut call_arms = String::new();
    let mut sample_arms = String::new();
    for target in targets {
        if let Some(function) = Function::of(source, target.node, types) {
            call_arms += &format!("{} => {{ {} }}\n", target.number, call(&function));
            sample_arms += &format!("{} => {{ {} }}\n", target.number, samples(&function.types));
        }
    }
    let plain_types = types.all.iter().filter(|own| types.can_build(own));
    let builds: String = plain_types.map(|own| build(own, constructor(source, own, types).as_ref())).collect();
    format!(
        "pub(super) const FILE: &str = {:?};\n\
         pub(super) fn call(sb_number: usize, sb_value: &super::Value, sb_outcome: &mut super::Outcome) \
         -> super::Option<()> {{ match sb_number {{ {call_arms} _ => {{}} }} super::Some(()) }}\n\
         pub(super) fn sample(sb_number: usize, sb_out: &mut super::Tokens) {{ \
         match sb_number {{ {sample_arms} _ => {{}} }} }}\n\
         {builds}",
        source.path.as_str()
    )
}

fn samples(types: &[String]) -> String {
    types.iter().map(|of| format!("super::of::<{of}>().sample(sb_out); ")).collect()
}

/// An expression that builds the value that `part`, a method of `sb_value`, finds.
fn built(of: &str, part: &str) -> String {
    format!("super::of::<{of}>().build(sb_value.{part}?)?")
}

/// Statements that call a function and report the outcome.
fn call(function: &Function) -> String {
    let mut code = String::new();
    let mut arguments = String::new();
    let mut afterwards = String::new();
    for (index, (of, parameter)) in function.types.iter().zip(&function.callable.parameters).enumerate() {
        code += &format!("let sb_{index} = {}; ", built(of, &format!("item({index})")));
        arguments += &format!("sb_{index}, ");
        // Only what is borrowed can be changed. With a named lifetime, the borrow may never end.
        afterwards += &match parameter.type_text.starts_with("&mut ") {
            true => format!("super::shown(&*sb_{index}).write(&mut sb_outcome.arguments); "),
            false => "sb_outcome.arguments.add(\"_\"); ".into(),
        };
    }
    let mut result = format!("{}({arguments})", function.path);
    if function.callable.result_type.starts_with("impl Iterator<") {
        result = format!("super::first_items({result})");
    } else if is_only_displayed(&function.callable.result_type) {
        result = format!("super::ToString::to_string(&{result})");
    }
    format!(
        "{code} sb_outcome.start(); {{ let sb_result = {result}; match super::returned(&sb_result).split() {{ \
         super::Ok((sb_value, sb_is_ok)) => \
         sb_outcome.result(sb_is_ok, &|sb_out| super::shown(sb_value).write(sb_out)), \
         super::Err(sb_error) => sb_outcome.error(&|sb_out| super::shown(sb_error).write(sb_out)), }}; }} {afterwards}"
    )
}

/// The type's `new`, if it can be called and does not take the type itself.
fn constructor(source: &Source, own: &OwnType<'_>, types: &OwnTypes<'_>) -> Option<Function> {
    let symbol = format!("{}.new", own.name);
    let function = Function::of(source, source.nodes.iter().find(|node| node.symbol == symbol)?, types)?;
    let makes_it = ["Self", &own.name].contains(&function.callable.result_type.as_str());
    let is_simple = own.generics.is_empty() && function.callable.style == CallStyle::Function;
    (makes_it && is_simple && !function.types.iter().any(|of| of.contains(&own.name))).then_some(function)
}

fn build(own: &OwnType<'_>, constructor: Option<&Function>) -> String {
    let OwnType { name, generics, variants, .. } = own;
    let mut ways: Vec<_> = variants.iter().map(build_variant).collect();
    if let Some(function) = constructor {
        let argument = |(index, of): (usize, &String)| built(of, &format!("item({index})"));
        let arguments: Vec<_> = function.types.iter().enumerate().map(argument).collect();
        ways.push(Way::call(
            format!("{name}::new"),
            format!("{}({})", function.path, arguments.join(", ")),
            &function.types,
        ));
    } else if own.derives_default {
        ways.push(Way::call(format!("{name}::default"), "super::Default::default()".into(), &[]));
    }
    let attempt = |way: &Way| format!("if sb_value.is({:?}) {{ return super::Some({}); }} ", way.label, way.build);
    let attempts: String = ways.iter().map(attempt).collect();
    let samples: Vec<_> = ways.iter().filter_map(|way| way.sample.as_ref()).collect();
    let arms: String =
        samples.iter().enumerate().map(|(index, code)| format!("super::Some({index}) => {code}, ")).collect();
    format!(
        "impl{generics} super::Build for {name}{generics} {{ \
         fn build(sb_value: &super::Value) -> super::Option<Self> {{ {attempts} super::None }} \
         fn sample(sb_out: &mut super::Tokens) {{ match sb_out.variant({}) {{ {arms} _ => sb_out.add(\"?\") }} }} }}\n",
        samples.len().max(1)
    )
}

/// One way to make a value of a type.
struct Way {
    label: String,
    /// An expression that builds the value.
    build: String,
    /// An expression that writes a sample. `None` if only the type's own code may choose what it holds.
    sample: Option<String>,
}

impl Way {
    fn call(label: String, build: String, types: &[String]) -> Self {
        let sample = format!("sb_out.group(\"new\", {label:?}, &|sb_out| {{ {} }})", samples(types));
        Self { label, build, sample: Some(sample) }
    }
}

fn build_variant(variant: &Variant<'_>) -> Way {
    let mut fields = String::new();
    for (index, field) in variant.fields.iter().enumerate() {
        let part = if is_object(variant) { format!("field({:?})", key(field)) } else { format!("item({index})") };
        fields += &format!("{}: {}, ", field.name, built(&field.type_text, &part));
    }
    let sample = write_variant(variant, |_, field| samples(std::slice::from_ref(&field.type_text)));
    let is_open = variant.fields.iter().all(|field| !field.is_private);
    Way {
        label: variant.path.clone(),
        build: format!("{} {{ {fields} }}", variant.path),
        sample: is_open.then_some(sample),
    }
}
