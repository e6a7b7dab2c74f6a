use switchback_events::RepoPath;

use crate::checks::{check_measures, check_rewrite, dependencies, have_same_shape};

#[test]
fn branches_and_source_lines_are_counted() {
    check_measures(
        RepoPath::new("a.go"),
        "package a\nfunc (t T) F() {\n\tfor {\n\t\tswitch { case a && b: }\n\t}\n}\n",
        "T.F 4 3",
    );
}

#[test]
fn only_a_comment_that_the_compiler_reads_is_part_of_a_shape() {
    let code = "package a\nfunc f() int { a := 1; return a }";
    assert!(have_same_shape(RepoPath::new("a.go"), code, "package a\n\nfunc f() int { b := (1); return b } // So."));
    assert!(!have_same_shape(RepoPath::new("a.go"), code, &format!("//go:build linux\n{code}")));
}

#[test]
fn a_method_is_rewritten() {
    let file = "package a\n\nfunc (s *S[T]) F() int {\n\treturn 1\n}\n";
    check_rewrite(RepoPath::new("a.go"), file, "S.F", "func (s *S[T]) F() int {\n    return 2\n}");
}

#[test]
fn a_manifest_gives_what_it_requires_and_replaces() {
    let manifest = "module h.io/x\ngo 1.22\nrequire h.io/a v1.0.0\nrequire (\n\th.io/b v2.0.0 // indirect\n)\nreplace h.io/c => ../c";
    assert_eq!(dependencies(RepoPath::new("go.mod"), manifest), "h.io/a v1.0.0, h.io/b v2.0.0, h.io/c => ../c");
}
