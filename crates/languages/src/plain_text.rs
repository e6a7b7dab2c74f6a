//! Any text that has no grammar: settings, templates, schemas. Its nodes are regions of lines.

use std::sync::OnceLock;

use crate::language::{Checking, Constructs, Exports, Interface, Manifests, Modules, Syntax, Testing};
use crate::{
    ClassScope, Dialect, Idioms, Import, ImportStyle, Importer, Instrumentation, Language, Messages, Module,
    ModuleResolver, Scaffold,
};

/// A placeholder dialect. Its grammar only ever parses empty input, to get an empty tree.
pub(crate) static DIALECT: Dialect = Dialect::new("text", &[], || (crate::LANGUAGES[0].dialects[0].grammar)());

pub(crate) static LANGUAGE: Language = Language {
    name: "text",
    title: "text",
    dialects: &[],
    syntax: Syntax {
        item: |_, _| None,
        name_context: |_, _, _| None,
        imports: |_, _| Vec::new(),
        roles: "",
        functions: &[],
        branches: &[],
        import_kinds: &[],
        string_kinds: &[],
        bindings: &[],
        binding_lists: &[],
        members: &[],
        receivers: &[],
        type_wrappers: &[],
        binds_in_sequence: false,
        has_optional_semicolons: false,
        cr_ends_line: false,
        is_directive: |_| false,
        block_heading: |_| None,
        headings: &[],
        method_name: |_| None,
        preamble_prefixes: &[],
        comment: "#",
        indented: "",
        class_opening: None,
        free_functions: true,
        gap: 0,
        unloadable_source: "\0",
    },
    tagged: |_| &[],
    constructs: Constructs { shows: |_, _| false, drops_error: |_, _, _| false, suppression: |_| None },
    checking: Checking { relation: |_| None, error_families: &[], is_stock_assertion: |_| false, tools: |_| &[] },
    testing: Testing {
        files: &[],
        is_test_module: |_, _| false,
        is_declared_elsewhere: |_| false,
        hook_files: &[],
        start_up_files: &[],
        file_risk: |_| None,
        has_marks: false,
        is_case: |_| false,
        function_name: |name| name,
        redefinition_wins: false,
        inner_definition_wins: false,
        skip_at: |_, _| None,
        hook: |_, _| None,
        build_constraint: |_| None,
        expected_output: |_, _| None,
        examples: |_| Vec::new(),
        new_file: |test| test.among_tests(test.name),
    },
    modules: Modules {
        is_layout_file: |_| false,
        resolver: |_, _| Box::new(NoModules),
        package_of: |_, _| None,
        declaring_files: |_| Vec::new(),
        folder_files: &[],
        standard_prefix: "",
        import_style: ImportStyle::File,
        class_scope: ClassScope::None,
        names_in_full: false,
        has_default_export: false,
        has_methods_anywhere: false,
        names_file_after_type: false,
    },
    interface: Interface {
        is_public: |_, _| false,
        exports: |_| Exports::Unknown,
        is_open: |_, _| true,
        may_be_missing: |_, _| true,
        signatures: |_, _| None,
        arguments: |_, _| None,
        is_predeclared: |_| false,
        knows_all_predeclared: false,
        is_standard_module: |_| false,
        plain_bases: &[],
        is_universal_member: |_| false,
    },
    manifests: Manifests {
        names: &[],
        lock_files: &[],
        dependencies: |_, _| Vec::new(),
        tool_files: &[],
        generated_files: &[],
    },
    instrumentation: Instrumentation {
        prelude: ["", ""],
        record: "",
        ran: "",
        tests: None,
        switch: |_, _| None,
        footprints: |_, _, _| Vec::new(),
    },
    probing: crate::language::Probing::NONE,
    idioms: Idioms {
        operators: &[],
        twins: &[],
        not: "",
        and: "",
        or: "",
        absent: &[],
        defaults: &[],
        wrappers: &[],
        combiners: &[],
        extremes: ["", ""],
        guard: "",
        returning: "",
        statements: &[],
        imports: &[],
        imports_from: |_, _| Vec::new(),
    },
    messages: Messages {
        unknown_name: &[],
        unknown_module: &[],
        panic: &[],
        assertions_panic: false,
        traces_start_outside: false,
        frame_path: |_, _| None,
    },
    formatters: &[],
    server: None,
    scaffold: Scaffold { named_by: &[], files: Ok(&[]), command: "", files_under_test: |_| None },
    names_sources_in_binaries: false,
    tag_table: OnceLock::new(),
};

struct NoModules;

impl ModuleResolver for NoModules {
    fn resolve(&self, _from: Importer<'_>, _import: &Import) -> Option<Module> {
        None
    }

    fn is_of_project(&self, _from: Importer<'_>, _module: &str) -> bool {
        false
    }
}
