use switchback_events::RepoPath;

use crate::checks::{check_measures, check_rewrite, dependencies, have_same_shape};

#[test]
fn branches_and_source_lines_are_counted() {
    let code = "class A {\n  A() {}\n  int f() {\n    while (a) {}\n    return a ? 1 : 2;\n  }\n}";
    check_measures(RepoPath::new("A.java"), code, "A.A 1 1, A.f 3 3");
}

#[test]
fn comments_and_local_names_are_no_part_of_a_shape() {
    let other = "class A { int f() { /* So. */ int b = 1; return b; } }";
    assert!(have_same_shape(RepoPath::new("A.java"), "class A { int f() { int a = 1; return a; } }", other));
}

#[test]
fn a_method_of_an_inner_class_is_rewritten() {
    let file = "class A {\n    class B {\n        int f() {\n            return 1;\n        }\n    }\n}\n";
    check_rewrite(RepoPath::new("A.java"), file, "A.B.f", "int f() {\n    return 2;\n}");
}

#[test]
fn each_manifest_gives_its_dependencies_and_nothing_else() {
    let pom = "<project xmlns='urn:pom'><properties><v>2</v></properties>\
        <!-- <dependency><artifactId>old</artifactId></dependency> -->\
        <dependency ><groupId>g</groupId><artifactId>a</artifactId><version>${v}</version></dependency></project>";
    assert_eq!(dependencies(RepoPath::new("pom.xml"), pom), "g:a 2");
    assert_eq!(
        dependencies(RepoPath::new("build.gradle.kts"), "version = \"1\"\ndependencies { implementation(\"g:a:1\") }"),
        "g:a :1"
    );
}

#[test]
fn a_pom_that_cannot_be_read_is_not_taken_to_be_empty() {
    for pom in ["<project>&nbsp;</project>".to_owned(), "<a>".repeat(100_000)] {
        assert!(dependencies(RepoPath::new("pom.xml"), &pom).contains("does not parse"));
    }
}
