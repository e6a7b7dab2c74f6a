//! Probes Rust. The runtime is a module at the end of each probed file. Rust has no reflection, so the code that calls
//! the file's functions and copies its types is generated from their declarations.

mod declarations;
mod generated;
mod generics;
mod spelling;

use switchback_events::Digest;

use self::declarations::{Function, OwnTypes, attribute_name, attributes};
use crate::language::Probing;
use crate::{Installation, Node, Part, Source, Step, StepKind, Target};

pub(super) const PROBING: Probing = Probing {
    hit: |source, offset, site| format!("{}::hit({site})", path_to_runtime(source, offset)),
    before,
    around_condition,
    // The statement stays, so that what it uses is still used.
    skipping: "if false { $a }",
    wrong_returns,
    callable: |source, node| Some(Function::of(source, node, &OwnTypes::of(source))?.callable),
    record_call,
    install,
    start_driver: None,
    register_types: None,
    guessing: None,
    spell_call: spelling::call,
    spell_value: spelling::value,
    pinning_tests: spelling::pinning_tests,
};

/// The lints that the runtime could set off. `warnings` does not cover one that the project denies by name, and to
/// allow a whole group is an error if the project forbids one of its members.
const ALLOWED: &str = "#[allow(warnings, dead_code, deprecated, elided_lifetimes_in_paths, \
    explicit_outlives_requirements, non_snake_case, single_use_lifetimes, trivial_casts, unreachable_code, \
    unreachable_patterns, unused_extern_crates, unused_imports, unused_lifetimes, unused_macros, unused_mut, \
    unused_parens, unused_qualifications, unused_results, unused_variables)]";

/// The name differs from file to file, since `include!` can put several in one module.
fn runtime_module(source: &Source) -> String {
    let digits: String = Digest::of([source.path.as_str()]).to_string().chars().take(6).collect();
    format!("_sb_{digits}")
}

fn path_to_runtime(source: &Source, offset: usize) -> String {
    let above = std::iter::successors(source.root().descendant_for_byte_range(offset, offset + 1), Part::parent);
    "super::".repeat(above.filter(|part| part.kind() == "mod_item").count()) + &runtime_module(source)
}

/// Whether a file can take a module at its end. One that is a single expression, for `include!`, cannot.
fn can_hold_runtime(source: &Source) -> bool {
    let root = source.root();
    root.named_children(&mut root.walk())
        .any(|part| part.kind().ends_with("_item") && !part.kind().contains("attribute"))
}

fn before(source: &Source, step: &Step, code: &str) -> Option<[String; 2]> {
    if !can_hold_runtime(source) {
        return None;
    } else if step.kind == StepKind::Lone {
        return Some([format!("{{ {code}; "), " }".into()]);
    }
    let innermost = source.root().descendant_for_byte_range(step.range.start, step.range.end);
    let mut above = std::iter::successors(innermost, Part::parent);
    let statement = above.find(|part| part.parent().is_some_and(|parent| parent.kind() == "block"))?;
    let attributes = attributes(source, statement);
    if attributes.is_empty() {
        return Some([format!("{code}; "), String::new()]);
    }
    // The statement's attributes now stand before the probe, so it gets them again.
    let suits_any_statement =
        |attribute: &String| matches!(attribute_name(attribute), "cfg" | "allow" | "rustfmt::skip");
    attributes
        .iter()
        .all(suits_any_statement)
        .then(|| [format!("{{ {code}; }} {} ", attributes.join(" ")), String::new()])
}

fn around_condition(condition: &str) -> Option<[&'static str; 2]> {
    let binds = condition.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == "let");
    // In a tuple, the condition may hold a struct literal, and no lint calls the parentheses needless.
    (!binds).then_some(["match (", ",) { (true,) => { $yes; true } (false,) => { $no; false } }"])
}

fn wrong_returns(source: &Source, node: &Node) -> Vec<String> {
    let result =
        declarations::definition(source, node).and_then(|function| function.child_by_field_name("return_type"));
    let result_type = result.map_or("()".into(), |part| source.slice(part.byte_range()));
    let name = result_type.split('<').next().unwrap_or_default().rsplit("::").next().unwrap_or_default();
    let values: &[&str] = match name {
        "()" => &[""],
        "bool" => &[" false", " true"],
        "f32" | "f64" => &[" 0.0", " 97.0"],
        "String" => &[" String::new()", " \"?\".into()"],
        "Option" => &[" None", " Some(Default::default())"],
        "Result" => &[" Ok(Default::default())"],
        _ if declarations::INTEGERS.contains(&name) => &[" 0", " 97"],
        _ => &[" Default::default()"],
    };
    // A project may deny code that the compiler can see is never reached.
    values.iter().map(|value| format!("if true {{ return{value} }}")).collect()
}

fn record_call(source: &Source, target: &Target<'_>) -> Option<String> {
    // Past the first statement, an argument may have been moved.
    let function = declarations::definition(source, target.node)?;
    let body = function.child_by_field_name("body")?;
    let is_own = |step: &Step| body.named_children(&mut body.walk()).any(|part| part.start_byte() == step.range.start);
    before(source, &source.steps(body.byte_range()).into_iter().find(is_own)?, "")?;
    let is_name =
        |name: &str| name != "_" && name.chars().all(|letter| letter.is_alphanumeric() || "_#".contains(letter));
    let parameters = &target.callable.parameters;
    let is_generic = !generics::stand_ins(source, function)?.is_empty();
    if is_generic || !parameters.iter().all(|parameter| is_name(&parameter.name)) {
        return None;
    }
    let runtime = runtime_module(source);
    let writes: String = parameters.iter().map(|it| format!("{runtime}::shown(&{}).write(_sb); ", it.name)).collect();
    Some(format!("{runtime}::record({}, &|_sb| {{ {writes}}})", target.number))
}

fn install(source: &Source, targets: &[Target<'_>]) -> Installation {
    if !can_hold_runtime(source) {
        return Installation::default();
    }
    let mut code = include_str!("runtime/recorder.rs").to_owned();
    if !targets.is_empty() {
        let types = OwnTypes::of(source);
        code += include_str!("runtime/show.rs");
        code += &format!("mod shows {{ use super::super::*; {} }}\n", generated::shows(&types));
        // A library is also compiled for its other tests, which need no driver.
        code += "#[cfg(test)] mod driver { use super::*; extern crate std; use self::std::prelude::v1::*;\n";
        code += include_str!("runtime/build.rs");
        code += include_str!("runtime/driver.rs");
        code +=
            &format!("mod calls {{ use super::super::super::*; {} }} }}", generated::calls(source, targets, &types));
    }
    let module = format!("\n{ALLOWED}\nmod {} {{\n{code}\n}}\n", runtime_module(source));
    Installation { insertions: vec![(source.bytes.len(), module)], files: Vec::new() }
}
