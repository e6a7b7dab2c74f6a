//! Any text that has no grammar: settings, templates, schemas. Its nodes are regions of lines.

use std::sync::OnceLock;

use crate::{Idioms, Language};

pub(crate) static TEXT: Language = Language {
    name: "text",
    family: "text",
    extensions: &[],
    // It only ever parses nothing, for a tree with no parts.
    grammar: || tree_sitter_python::LANGUAGE.into(),
    item: |_, _| None,
    spot: |_, _, _| None,
    imports: |_, _| Vec::new(),
    headings: &[],
    leads: &[],
    comment: "#",
    indented: "",
    members: None,
    free_functions: true,
    gap: 0,
    examples: |_| Vec::new(),
    marks_tests: false,
    poison: "\0",
    roles: "",
    functions: &[],
    branches: &[],
    classes: OnceLock::new(),
    query: OnceLock::new(),
    idioms: Idioms { operators: &[], twins: &[], imports: &[], ..super::python::IDIOMS },
};
