use crate::language::Modules;
use crate::{ClassScope, Facts, Import, ImportStyle, Importer, Module, ModuleResolver};

pub(super) const MODULES: Modules = Modules {
    is_layout_file: |_| false,
    resolver: |_, _| Box::new(DeclaredPackages),
    package_of: |_, facts| Some(package_named(declared_package(facts))),
    declaring_files: |_| Vec::new(),
    folder_files: &[],
    standard_prefix: "",
    import_style: ImportStyle::Type,
    class_scope: ClassScope::Methods,
    names_in_full: true,
    has_default_export: false,
    has_methods_anywhere: false,
    names_file_after_type: true,
};

fn package_named(name: &str) -> String {
    format!("java:{name}")
}

fn declared_package(facts: &Facts) -> &str {
    facts.imports.iter().find(|import| import.alias == Import::PACKAGE).map_or("", |import| &import.module)
}

/// Resolves Java imports. Each file declares its package, so folders and build files do not matter.
struct DeclaredPackages;

impl ModuleResolver for DeclaredPackages {
    fn resolve(&self, _from: Importer<'_>, import: &Import) -> Option<Module> {
        Some(Module::Package(package_named(&import.module)))
    }

    /// Assumes that the packages of one project share a prefix, as `com.acme.web` and `com.acme.core` do.
    fn is_of_project(&self, from: Importer<'_>, module: &str) -> bool {
        declared_package(from.facts).rsplit_once('.').is_some_and(|(parent, _)| {
            parent.contains('.') && module.strip_prefix(parent).is_some_and(|rest| rest.starts_with('.'))
        })
    }
}
