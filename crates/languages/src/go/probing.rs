//! Probes Go. The runtime is two files that are added to the package, and it copies values by reflection.

mod spelling;

use std::sync::LazyLock;

use regex::Regex;

use crate::language::{Probing, quoted};
use crate::{CallStyle, Callable, Installation, Node, Parameter, ParameterKind, Part, Source, Step, StepKind, Target};

pub(super) const PROBING: Probing = Probing {
    hit: |_, _, site| format!("sbHit({site})"),
    before,
    // The conversion is for a condition of a named type.
    around_condition: |_| Some(["(bool(", ") && $yes || !$no)"]),
    skipping: "if false { $a }",
    wrong_returns,
    callable,
    record_call,
    install,
    start_driver: None,
    register_types: None,
    guessing: None,
    spell_call: spelling::call,
    spell_value: spelling::value,
    pinning_tests: spelling::pinning_tests,
};

fn before(source: &Source, step: &Step, code: &str) -> Option<[String; 2]> {
    match step.kind {
        _ if step.part_kind == "empty_statement" || probed_package(source).is_none() => None,
        StepKind::Lone => Some([format!("{{ {code}; "), " }".into()]),
        _ => Some([format!("{code}; "), String::new()]),
    }
}

/// The name of the file's package. `None` if the file is only built on request, as a generator is: it may then be of
/// another package than the files beside it, and a runtime in that package would break theirs.
fn probed_package(source: &Source) -> Option<String> {
    const USUALLY_MET: &[&str] = &["!", "linux", "unix", "darwin", "amd64", "arm64", "cgo", "go1."];
    let root = source.root();
    let clause = root.named_children(&mut root.walk()).find(|part| part.kind() == "package_clause")?;
    let heading = source.slice(source.line_start(1)..clause.start_byte());
    let mut constraints =
        heading.lines().filter(|line| line.starts_with("//go:build") || line.starts_with("// +build"));
    let is_built =
        constraints.all(|line| USUALLY_MET.iter().any(|tag| line.contains(tag)) && !line.contains(" ignore"));
    let is_hidden = source.path.file_name().starts_with(['_', '.']) || source.path.ends_with("_test.go");
    let name = clause.named_child(0).filter(|_| is_built && !is_hidden)?;
    Some(source.slice(name.byte_range()).into_owned())
}

fn definition<'a>(source: &'a Source, node: &Node) -> Option<Part<'a>> {
    source.parts(node).find(|part| matches!(part.kind(), "function_declaration" | "method_declaration"))
}

/// One parameter for each name in a list of parameters or results. One without a name is called `_`.
fn parameters_in(source: &Source, list: Part<'_>, kind: ParameterKind) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    for declaration in list.named_children(&mut list.walk()).filter(|part| !part.is_extra()) {
        let kind = if declaration.kind() == "variadic_parameter_declaration" { ParameterKind::Rest } else { kind };
        let declared_type = declaration.child_by_field_name("type").map(|part| part.byte_range());
        let mut cursor = declaration.walk();
        let names = declaration.children_by_field_name("name", &mut cursor).filter(Part::is_named);
        let mut names: Vec<_> = names.map(|name| source.slice(name.byte_range())).collect();
        if names.is_empty() {
            names.push("_".into());
        }
        parameters.extend(names.iter().map(|name| Parameter::new(source, name, kind, declared_type.clone())));
    }
    parameters
}

fn result_types(source: &Source, function: Part<'_>) -> Vec<String> {
    match function.child_by_field_name("result") {
        Some(list) if list.kind() == "parameter_list" => {
            parameters_in(source, list, ParameterKind::Positional).into_iter().map(|result| result.type_text).collect()
        }
        result => result.iter().map(|only| source.slice(only.byte_range()).into_owned()).collect(),
    }
}

fn wrong_returns(source: &Source, node: &Node) -> Vec<String> {
    let types = definition(source, node).map_or(Vec::new(), |function| result_types(source, function));
    let values = |name: &str| match name {
        "bool" => ["false", "true"].map(String::from),
        "string" => ["\"\"", "\"?\""].map(String::from),
        "byte" | "rune" | "float32" | "float64" => ["0", "97"].map(String::from),
        _ if name.trim_start_matches('u').trim_end_matches(char::is_numeric) == "int" => ["0", "97"].map(String::from),
        _ if name == "error" || name.starts_with(['*']) || name.starts_with("[]") => ["nil", "nil"].map(String::from),
        _ => [format!("*new({name})"), format!("*new({name})")],
    };
    let statement = |choice: usize| {
        let results: Vec<_> = types.iter().map(|name| values(name)[choice].clone()).collect();
        format!("return {}", results.join(", ")).trim_end().to_owned()
    };
    let mut statements = vec![statement(0), statement(1)];
    statements.dedup();
    statements
}

fn callable(source: &Source, node: &Node) -> Option<Callable> {
    static NOT_COPIED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(func|chan)\b|^\*?(testing|os|net|sql)\.").expect("a valid pattern"));
    let function = definition(source, node).filter(|function| !function.has_error())?;
    let list = |field: &str, kind| function.child_by_field_name(field).map(|list| parameters_in(source, list, kind));
    let receiver = list("receiver", ParameterKind::Receiver).unwrap_or_default();
    let owner = receiver.first().map_or("", |receiver| receiver.type_text.trim_start_matches('*')).to_owned();
    let parameters = [receiver, list("parameters", ParameterKind::Positional)?].concat();
    let is_special = node.name() == "_" || owner.is_empty() && matches!(node.name(), "init" | "main");
    if owner.contains('[') || is_special || parameters.iter().any(|parameter| NOT_COPIED.is_match(&parameter.type_text))
    {
        return None;
    }
    probed_package(source)?;
    let style = if owner.is_empty() { CallStyle::Function } else { CallStyle::Method };
    let result_type = result_types(source, function).join(RESULT_SEPARATOR);
    let generics = list("type_parameters", ParameterKind::Positional).unwrap_or_default();
    let stand_ins: Vec<_> =
        generics.iter().map(|generic| Some((generic.name.clone(), stand_in(generic)?))).collect::<Option<_>>()?;
    let mut name = node.name().to_owned();
    if !stand_ins.is_empty() {
        name += &format!("[{}]", Vec::from_iter(stand_ins.iter().map(|(_, stand_in)| *stand_in)).join(", "));
    }
    Some(Callable { name, owner, style, parameters, result_type }.with_types(&stand_ins))
}

/// A plain type that meets the constraint of a type parameter.
fn stand_in(generic: &Parameter) -> Option<&'static str> {
    const MET_BY_INT: &[&str] = &[
        "any",
        "comparable",
        "cmp.Ordered",
        "constraints.Integer",
        "constraints.Ordered",
        "constraints.Signed",
        "int",
    ];
    let mut terms = generic.type_text.split('|').map(|term| term.trim().trim_start_matches('~'));
    terms.find_map(|term| match term.strip_prefix("[]") {
        // As in `[S ~[]E, E any]`, where the item's type is another parameter.
        Some(item) => item.starts_with(char::is_uppercase).then_some("[]int").filter(|_| item.len() == 1),
        None => MET_BY_INT.contains(&term).then_some("int"),
    })
}

/// What stands between the types of several results. A comma could also be within one type.
const RESULT_SEPARATOR: &str = " , ";

fn record_call(_: &Source, target: &Target<'_>) -> Option<String> {
    let argument = |parameter: &Parameter| format!(", {}", if parameter.name == "_" { "nil" } else { &parameter.name });
    let arguments: String = target.callable.parameters.iter().map(argument).collect();
    Some(format!("if sbWants({0}) {{ sbRecord({0}{arguments}) }}", target.number))
}

fn install(source: &Source, targets: &[Target<'_>]) -> Installation {
    let Some(package) = probed_package(source) else { return Installation::default() };
    let folder = source.path.folder();
    let recorder = in_package(include_str!("runtime/recorder.go"), &package).replace("\"$folder\"", &quoted(folder));
    let mut installation = Installation::default();
    installation.files.push((folder.join("switchback_recorder.go"), recorder));
    if !targets.is_empty() {
        // Files are initialised in the order of their names, and the driver has to come last.
        let driver = in_package(include_str!("runtime/driver.go"), &package);
        installation.files.push((folder.join("zz_switchback_driver_test.go"), driver));
        installation.insertions.push((source.bytes.len(), registration(source, targets)));
    }
    installation
}

/// A file of the runtime, for `package`. Its imports get other names, since the package may declare `os` or `time`.
fn in_package(runtime: &str, package: &str) -> String {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m)^\t"(?:\w+/)?(\w+)"$"#).expect("a valid pattern"));
    let names: Vec<_> = IMPORT.captures_iter(runtime).map(|import| import[1].to_owned()).collect();
    let usage = Regex::new(&format!(r#"([^"\w])({})(\.[A-Z])"#, names.join("|"))).expect("a valid pattern");
    let renamed = usage.replace_all(runtime, "${1}sb_${2}${3}");
    IMPORT.replace_all(&renamed, "\tsb_${1}${0}").replacen("package probed", &format!("package {package}"), 1)
}

/// An `init` function that tells the runtime of the file's targets and types.
fn registration(source: &Source, targets: &[Target<'_>]) -> String {
    let function = |target: &Target<'_>| {
        let Callable { name, parameters, style, .. } = target.callable;
        match parameters.first().filter(|_| *style == CallStyle::Method) {
            Some(receiver) => format!("{}: ({}).{name}, ", target.number, receiver.type_text),
            None => format!("{}: {name}, ", target.number),
        }
    };
    let functions: String = targets.iter().map(function).collect();
    let types: String = concrete_types(source).iter().map(|name| format!(", (*{name})(nil)")).collect();
    format!("\nfunc init() {{ sbRegister({}, map[int]interface{{}}{{{functions}}}{types}) }}\n", quoted(&source.path))
}

/// The names of the file's types that have no type parameters and are no interfaces.
fn concrete_types(source: &Source) -> Vec<String> {
    let root = source.root();
    let mut names = Vec::new();
    for declaration in root.named_children(&mut root.walk()).filter(|part| part.kind() == "type_declaration") {
        for spec in declaration.named_children(&mut declaration.walk()) {
            let field = |name: &str| spec.child_by_field_name(name);
            // A type that only names another may be a constraint, to which nothing can point.
            let is_concrete = field("type").is_some_and(|of| {
                matches!(of.kind(), "struct_type" | "slice_type" | "map_type" | "array_type")
                    || matches!(&*source.slice(of.byte_range()), "string" | "int" | "int64" | "float64" | "bool")
            });
            let name = field("name").filter(|_| is_concrete && field("type_parameters").is_none());
            names.extend(name.map(|name| source.slice(name.byte_range()).into_owned()).filter(|name| name != "_"));
        }
    }
    names
}
