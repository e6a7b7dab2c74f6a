//! Probes Java. The runtime is one more class at the end of each probed file, and it copies values by reflection.

mod spelling;

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::language::{Probing, quoted};
use crate::{
    CallStyle, Callable, DriverHost, Insertion, Installation, Node, Parameter, ParameterKind, Part, Source, Step,
    StepKind, Target,
};

pub(super) const PROBING: Probing = Probing {
    hit: |source, _, site| format!("{}.hit({site})", runtime_class(source)),
    before,
    around_condition,
    skipping: "{ if (false) { $a } }",
    wrong_returns,
    callable,
    record_call,
    install,
    start_driver: Some(start_driver),
    register_types: None,
    guessing: None,
    spell_call: spelling::call,
    spell_value: spelling::value,
    pinning_tests: spelling::pinning_tests,
};

/// The class that every probed file needs.
const RECORDER: &str = include_str!("runtime/Recorder.java");
/// Files with further members of that class, for a file whose functions are called.
const MEMBERS: [&str; 3] =
    [include_str!("runtime/Encoder.java"), include_str!("runtime/Decoder.java"), include_str!("runtime/Driver.java")];

fn runtime_class(source: &Source) -> String {
    format!("Switchback_{}", source.path.stem().replace(|letter: char| !letter.is_alphanumeric(), "_"))
}

/// The file's package with a dot after it, or nothing.
fn package_prefix(source: &Source) -> String {
    let root = source.root();
    let declaration = root.named_children(&mut root.walk()).find(|part| part.kind() == "package_declaration");
    let name =
        declaration.and_then(|it| it.named_children(&mut it.walk()).find(|it| it.kind().ends_with("identifier")));
    name.map_or(String::new(), |name| format!("{}.", source.slice(name.byte_range())))
}

fn before(source: &Source, step: &Step, code: &str) -> Option<[String; 2]> {
    if step.part_kind == ";" {
        return None;
    } else if step.kind == StepKind::Statement {
        return Some([format!("{code}; "), String::new()]);
    }
    let part = source.root().descendant_for_byte_range(step.range.start, step.range.end)?;
    let is_value = part.kind() == "expression_statement" && is_in_switch_with_value(part);
    Some([format!("{{ {code}; {}", if is_value { "yield " } else { "" }), " }".into()])
}

/// Whether a statement follows `case … ->` in a switch whose value is used.
fn is_in_switch_with_value(statement: Part<'_>) -> bool {
    let rule = statement.parent().filter(|parent| parent.kind() == "switch_rule");
    let Some(switch) = rule.and_then(|rule| rule.parent()?.parent()) else { return false };
    switch.parent().is_some_and(|user| match user.kind() {
        "expression_statement" => is_in_switch_with_value(user),
        "block" | "constructor_body" | "switch_block_statement_group" | "labeled_statement" | "if_statement" => false,
        "for_statement" | "enhanced_for_statement" | "while_statement" | "do_statement" => {
            user.child_by_field_name("body") != Some(switch)
        }
        _ => true,
    })
}

fn around_condition(condition: &str) -> Option<[&'static str; 2]> {
    // The variable of a pattern is in scope only where the compiler can see that the pattern has matched.
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)instanceof\s+[\w.$]+(\s*<.*>|\[\])*(\s+\w|\s*\()").expect("a valid pattern"));
    // A condition that names no variable may have to stay a constant expression, as in a `case` label.
    let mut words = condition.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let varies = words.any(|word| word.starts_with(char::is_lowercase) && word != "true" && word != "false");
    // With `true` and `false`, the compiler still knows which variables the condition has assigned on each branch.
    (varies && !PATTERN.is_match(condition)).then_some(["((", ") && ($yes || true) || $no && false)"])
}

fn definition<'a>(source: &'a Source, node: &Node) -> Option<Part<'a>> {
    source
        .parts(node)
        .find(|part| part.kind() == "method_declaration" || part.kind().ends_with("constructor_declaration"))
}

fn result_type(source: &Source, function: Part<'_>) -> String {
    function.child_by_field_name("type").map_or(String::new(), |of| source.slice(of.byte_range()).into_owned())
}

fn wrong_returns(source: &Source, node: &Node) -> Vec<String> {
    let result_type = definition(source, node).map_or(String::new(), |function| result_type(source, function));
    let values: &[&str] = match result_type.as_str() {
        "" | "void" => &[""],
        "boolean" | "Boolean" => &[" false", " true"],
        "byte" | "short" | "char" | "int" | "long" | "float" | "double" | "Integer" => &[" 0", " 97"],
        "String" => &[" \"?\"", " null"],
        _ => &[" null"],
    };
    // The compiler refuses a statement that it can see is never reached.
    values.iter().map(|value| format!("if (true) return{value}")).collect()
}

fn has_modifier(declaration: Part<'_>, word: &str) -> bool {
    let modifiers = declaration.child(0).filter(|first| first.kind() == "modifiers");
    modifiers.is_some_and(|list| list.children(&mut list.walk()).any(|modifier| modifier.kind() == word))
}

/// The declarations of the types around a function, innermost first. `None` if one has no name to find it by.
fn owners(function: Part<'_>) -> Option<Vec<Part<'_>>> {
    let mut owners = Vec::new();
    for part in std::iter::successors(function.parent(), Part::parent) {
        match part.kind() {
            "class_declaration" | "interface_declaration" | "enum_declaration" | "record_declaration" => {
                owners.push(part)
            }
            "class_body" | "interface_body" | "enum_body" | "enum_body_declarations" | "program" => {}
            _ => return None,
        }
    }
    Some(owners)
}

fn parameter(source: &Source, declaration: Part<'_>) -> Option<Parameter> {
    let children: Vec<_> = declaration.named_children(&mut declaration.walk()).collect();
    let is_rest = declaration.kind() == "spread_parameter";
    let declarator = if is_rest { *children.last()? } else { declaration };
    let name = source.slice(declarator.child_by_field_name("name")?.byte_range());
    let declared_type = children.iter().find(|child| child.kind() != "modifiers" && !child.is_extra())?;
    let kind = if is_rest { ParameterKind::Rest } else { ParameterKind::Positional };
    let mut parameter = Parameter::new(source, &name, kind, Some(declared_type.byte_range()));
    if let Some(dimensions) = declarator.child_by_field_name("dimensions") {
        parameter.type_text += &source.slice(dimensions.byte_range());
    } else if is_rest {
        parameter.type_text += "[]";
    }
    Some(parameter)
}

/// The name of a type without its package, its outer classes, its annotations and its type arguments.
fn simple_name(type_text: &str) -> String {
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)<.*>|@[\w.]+(\([^)]*\))?|\s").expect("a valid pattern"));
    NOISE.replace_all(type_text, "").rsplit('.').next().unwrap_or_default().into()
}

fn callable(source: &Source, node: &Node) -> Option<Callable> {
    static NOT_COPIED: LazyLock<Regex> = LazyLock::new(|| {
        let functions = "(Bi|Int|Long|Double)?(Function|Consumer|Supplier|Predicate)|Runnable|Callable|Comparator";
        let streams = "(Print|Input|Output)?Stream|Reader|(Print)?Writer|Iterator|File|Path";
        Regex::new(&format!("^({functions}|{streams})$")).expect("a valid pattern")
    });
    let function = definition(source, node).filter(|function| !function.has_error())?;
    function.child_by_field_name("body")?;
    let owners = owners(function)?;
    let class = *owners.first()?;
    let name_of = |owner: &Part<'_>| Some(source.slice(owner.child_by_field_name("name")?.byte_range()));
    let owner = owners.iter().rev().map(name_of).collect::<Option<Vec<_>>>()?.join(".");
    // A record's compact constructor takes the record's own parameters.
    let list = function.child_by_field_name("parameters").or(class.child_by_field_name("parameters"))?;
    let mut cursor = list.walk();
    let declarations =
        list.named_children(&mut cursor).filter(|it| !it.is_extra() && it.kind() != "receiver_parameter");
    let mut parameters: Vec<_> =
        declarations.map(|declaration| parameter(source, declaration)).collect::<Option<_>>()?;
    if parameters.iter().any(|parameter| NOT_COPIED.is_match(&simple_name(&parameter.type_text))) {
        return None;
    }
    let style = match function.kind() {
        "method_declaration" if has_modifier(function, "static") => CallStyle::Function,
        "method_declaration" => CallStyle::Method,
        _ if can_be_constructed(class, owners.len() > 1) => CallStyle::Constructor,
        _ => return None,
    };
    if style == CallStyle::Method {
        parameters.insert(0, Parameter::new(source, "this", ParameterKind::Receiver, None));
    }
    Some(Callable { name: node.name().into(), owner, style, parameters, result_type: result_type(source, function) })
}

/// Whether a constructor's declared arguments are enough to make an object. An inner class also needs an outer object.
fn can_be_constructed(class: Part<'_>, is_nested: bool) -> bool {
    let is_concrete = class.kind() == "class_declaration" && !has_modifier(class, "abstract");
    class.kind() == "record_declaration" || is_concrete && (!is_nested || has_modifier(class, "static"))
}

fn record_call(source: &Source, target: &Target<'_>) -> Option<String> {
    let arguments: String =
        target.callable.parameters.iter().map(|parameter| format!(", {}", parameter.name)).collect();
    Some(format!("if ({0}.wants({1})) {0}.record({1}{arguments})", runtime_class(source), target.number))
}

fn install(source: &Source, targets: &[Target<'_>]) -> Installation {
    // These files may declare no class.
    if source.path.stem().ends_with("-info") {
        return Installation::default();
    }
    let describe = |target: &Target<'_>| {
        let Callable { name, owner, style, parameters, .. } = target.callable;
        let declared = parameters.iter().filter(|parameter| parameter.kind != ParameterKind::Receiver);
        let types: Vec<_> = declared.map(|parameter| simple_name(&parameter.type_text)).collect();
        let name = if *style == CallStyle::Constructor { "new" } else { name };
        quoted(&format!("{} {} {name} {}", target.number, owner.replace('.', "$"), types.join(",")))
    };
    let class = runtime(if targets.is_empty() { &[] } else { &MEMBERS }, &runtime_class(source));
    let class = class.replace("\"$targets\"", &targets.iter().map(describe).collect::<Vec<_>>().join(", "));
    Installation { insertions: vec![(source.bytes.len(), format!("\n{class}"))], files: Vec::new() }
}

/// The runtime as one class without imports, which can therefore follow any other.
fn runtime(members: &[&'static str], class_name: &str) -> String {
    static WORD_OR_STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"//.*|"(?:\\.|[^"\\\n])*"|\.?\b[A-Z]\w+"#).expect("a valid pattern"));
    let lines = members.iter().chain([&RECORDER]).flat_map(|file| file.lines());
    let imports = lines.filter_map(|line| line.strip_prefix("import ")?.strip_suffix(';'));
    let mut full_names: HashMap<_, _> = imports.filter_map(|name| Some((name.rsplit_once('.')?.1, name))).collect();
    full_names.insert("Recorder", class_name);
    let body = |file: &&'static str| file.split_once("class Recorder {")?.1.trim_end().strip_suffix('}');
    let members: String = members.iter().filter_map(body).collect();
    let class = RECORDER[RECORDER.find("@SuppressWarnings").unwrap_or(0)..].replace("// $members", &members);
    let in_full = |found: &Captures<'_>| full_names.get(&found[0]).copied().unwrap_or(&found[0]).to_owned();
    WORD_OR_STRING.replace_all(&class, in_full).into_owned()
}

/// Starts the driver as the test's class is loaded, where no test's timeout applies. The runtime's class may be in
/// another package, so it is reached by reflection.
fn start_driver(host: &DriverHost<'_>) -> Option<Insertion> {
    let file = host.test_file;
    let root = file.root();
    let mut classes: Vec<_> =
        root.named_children(&mut root.walk()).filter(|it| it.kind() == "class_declaration").collect();
    let name_of = |class: &Part<'_>| class.child_by_field_name("name").map(|name| file.slice(name.byte_range()));
    classes.sort_by_key(|class| name_of(class).is_none_or(|name| name != file.path.stem()));
    let body = classes.first()?.child_by_field_name("body")?;
    let class = quoted(&(package_prefix(host.probed) + &runtime_class(host.probed)));
    let code = format!(
        " static {{ try {{ \
         java.lang.reflect.Method serve = java.lang.Class.forName({class}).getDeclaredMethod(\"serve\"); \
         serve.setAccessible(true); serve.invoke(null); }} \
         catch (java.lang.ReflectiveOperationException error) {{ throw new java.lang.Error(error); }} }}"
    );
    Some((body.start_byte() + 1, code))
}
