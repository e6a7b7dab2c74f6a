use switchback_events::RepoPath;

use crate::checks::{check_measures, check_rewrite, dependencies, have_same_shape};

#[test]
fn branches_and_source_lines_are_counted() {
    let code = "const f = (a) => a ? 1 : [].map(x => x || 2);\napp.get('/', () => {\n  try {} catch {}\n});\ntest('t', () => {});";
    check_measures(RepoPath::new("a.ts"), code, "f 3 1, <anonymous> 2 2");
}

#[test]
fn a_global_name_is_part_of_a_shape_and_a_local_one_is_not() {
    let other = "function f() {\n const c = \"x\"\n return c.b\n}";
    assert!(have_same_shape(RepoPath::new("a.js"), "function f() { const a = 'x'; return a.b; }", other));
    assert!(!have_same_shape(RepoPath::new("a.js"), "function f() { a = 1 }", "function f() { b = 1 }"));
}

#[test]
fn a_function_is_rewritten_in_each_dialect() {
    check_rewrite(
        RepoPath::new("a.js"),
        "export class A {\n  f() {\n    return 1;\n  }\n}\n",
        "A.f",
        "f() {\n  return 2;\n}",
    );
    check_rewrite(
        RepoPath::new("a.jsx"),
        "export const F = () => <b>{1}</b>;\n",
        "F",
        "export const F = () => <b>{2}</b>;",
    );
    check_rewrite(
        RepoPath::new("a.ts"),
        "class A<T> {\r\n\tf(): number {\r\n\t\treturn 1;\r\n\t}\r\n}",
        "A.f",
        "f(): number {\n  return 2;\n}",
    );
    check_rewrite(
        RepoPath::new("a.tsx"),
        "function F(p: P) {\n  return <b>{1}</b>;\n}\n",
        "F",
        "function F(p: P) {\n  return <b>{2}</b>;\n}",
    );
}

#[test]
fn a_manifest_gives_its_dependencies_and_nothing_else() {
    let manifest = r#"{"version": "1", "scripts": {"t": "x"}, "devDependencies": {"a": "^1", "b": "workspace:*"}}"#;
    assert_eq!(dependencies(RepoPath::new("package.json"), manifest), "a ^1");
}
