use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde_json::Value;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_text as text;

use crate::language::Modules;
use crate::{ClassScope, Import, ImportStyle, Importer, Module, ModuleResolver, ReadFile, SourceTree};

pub(super) const MODULES: Modules = Modules {
    is_layout_file,
    resolver: |paths, read| Box::new(NodePackages::of(paths, read)),
    package_of: |_, _| None,
    declaring_files: |_| Vec::new(),
    folder_files: &["index"],
    standard_prefix: "node:",
    import_style: ImportStyle::File,
    class_scope: ClassScope::None,
    names_in_full: false,
    has_default_export: true,
    has_methods_anywhere: false,
    names_file_after_type: false,
};

const EXTENSIONS: &[&str] = &["ts", "tsx", "js", "jsx", "mjs", "cjs", "mts", "cts", "d.ts"];
/// The maximum number of tsconfig files that are followed through `extends` and `references`.
const MOST_SETTINGS_FILES: usize = 8;
/// The parser of JSON with comments recurses, so a file with more brackets than this is not read.
const MOST_BRACKETS: usize = 500;

fn is_layout_file(path: &RepoPath) -> bool {
    let name = path.file_name();
    name == "package.json" || name.ends_with(".json") && (path.contains("tsconfig") || name.starts_with("jsconfig"))
}

#[derive(Default)]
struct NodePackages {
    /// The aliases that apply everywhere, such as the names of workspace packages.
    everywhere: Vec<Alias>,
    /// The aliases that apply below one folder, by folder: `paths`, `baseUrl` and `imports`.
    below: FxHashMap<RepoPathBuf, Vec<Alias>>,
    /// Each package folder's `main` file, which an import of the folder resolves to.
    mains: FxHashMap<RepoPathBuf, RepoPathBuf>,
}

/// A pattern with at most one `*`, and the path that it stands for.
struct Alias {
    pattern: String,
    path: RepoPathBuf,
}

impl Alias {
    /// Returns an alias for each path in `targets`, which are relative to `folder`.
    fn each(pattern: &str, folder: &RepoPath, targets: &Value) -> Vec<Self> {
        strings(targets).into_iter().map(|path| Self { pattern: pattern.into(), path: folder.join(path) }).collect()
    }

    fn expand(&self, module: &str) -> Option<RepoPathBuf> {
        let wildcard = match self.pattern.split_once('*') {
            Some((start, end)) => module.strip_prefix(start)?.strip_suffix(end)?,
            None => (self.pattern == module).then_some("")?,
        };
        Some(self.path.replace('*', wildcard).into())
    }
}

impl NodePackages {
    fn of(layout_files: &BTreeSet<&RepoPath>, read: ReadFile<'_>) -> Self {
        let mut packages = Self::default();
        for path in layout_files {
            match path.file_name() {
                "package.json" => packages.add_package(path.folder(), &text::decode(&read(path).unwrap_or_default())),
                "tsconfig.json" | "jsconfig.json" => packages.add_compiler_paths(path, read),
                _ => {}
            }
        }
        packages
    }

    fn add_package(&mut self, folder: &RepoPath, manifest: &str) {
        let package: Value = serde_json::from_str(manifest).unwrap_or_default();
        let entries = |key: &str| package[key].as_object().into_iter().flatten();
        let imports = entries("imports").flat_map(|(pattern, targets)| Alias::each(pattern, folder, targets));
        self.below.entry(folder.into()).or_default().extend(imports);
        if let Some(main) = package["main"].as_str() {
            self.mains.insert(folder.into(), folder.join(main));
        }
        let Some(name) = package["name"].as_str() else { return };
        for (key, targets) in entries("exports") {
            let pattern = format!("{name}{}", key.strip_prefix('.').unwrap_or_default());
            self.everywhere.extend(Alias::each(&pattern, folder, targets));
        }
        for key in ["source", "exports", "module", "main", "types"] {
            if package[key].is_string() {
                self.everywhere.extend(Alias::each(name, folder, &package[key]));
            }
        }
        for (rest, path) in [("", "src"), ("", ""), ("/*", "src/*"), ("/*", "*")] {
            self.everywhere.push(Alias { pattern: format!("{name}{rest}"), path: folder.join(path) });
        }
    }

    /// Reads `paths` and `baseUrl` from a `tsconfig.json`, or from the files that it names.
    fn add_compiler_paths(&mut self, path: &RepoPath, read: ReadFile<'_>) {
        let load = |path: RepoPathBuf| {
            let text =
                Some(text::decode(&read(&path)?)).filter(|text| text.matches(['[', '{']).count() < MOST_BRACKETS)?;
            Some((json5::from_str::<Value>(&text).ok()?, path))
        };
        let mut chain = Vec::from_iter(load(path.into()));
        for index in 0..MOST_SETTINGS_FILES {
            let Some((settings, path)) = chain.get(index) else { break };
            let named = strings(&settings["extends"]).into_iter().chain(strings(&settings["references"]));
            let named: Vec<_> = named.map(|other| path.folder().join(other)).collect();
            chain.extend(
                named
                    .into_iter()
                    .filter_map(|other| load(other.without_suffix(".json").unwrap_or(&other).with_suffix(".json"))),
            );
        }
        let option = |key: &str| {
            let mut values = chain.iter().map(|(settings, path)| (&settings["compilerOptions"][key], path.folder()));
            values.find(|(value, _)| !value.is_null())
        };
        let base = option("baseUrl").and_then(|(url, folder)| Some(folder.join(url.as_str()?)));
        let aliases = self.below.entry(path.folder().into()).or_default();
        if let Some((Value::Object(paths), folder)) = option("paths") {
            for (pattern, targets) in paths.iter().rev() {
                aliases.extend(Alias::each(pattern, base.as_deref().unwrap_or(folder), targets));
            }
        }
        if let Some(base) = base {
            aliases.push(Alias { pattern: "*".into(), path: base.join("*") });
        }
    }

    /// Returns the aliases that apply to the file at `path`, nearest first.
    fn aliases<'a>(&'a self, path: &'a RepoPath) -> impl Iterator<Item = &'a Alias> {
        path.folders().filter_map(|folder| self.below.get(folder)).flatten().chain(&self.everywhere)
    }
}

impl ModuleResolver for NodePackages {
    fn resolve(&self, from: Importer<'_>, import: &Import) -> Option<Module> {
        let file = if import.module.starts_with('.') {
            let path = from.path.folder().join(&import.module);
            file_at(from.tree, &path).or_else(|| file_at(from.tree, self.mains.get(&path)?))
        } else {
            self.aliases(from.path).find_map(|alias| file_at(from.tree, &alias.expand(&import.module)?))
        };
        file.map(Module::File)
    }

    fn is_of_project(&self, from: Importer<'_>, module: &str) -> bool {
        // No package name starts with these prefixes. A bundler's settings define what they mean.
        module.starts_with(['~', '#', '$', '/'])
            || module.starts_with("@/")
            || module.split_once('/').is_some_and(|(first, _)| from.tree.has_folder(RepoPath::new(first)))
            || self.aliases(from.path).any(|alias| !alias.pattern.starts_with('*') && alias.expand(module).is_some())
    }
}

/// The strings in a value, at any depth.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(values) => values.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn file_at(tree: &dyn SourceTree, path: &RepoPath) -> Option<u32> {
    // TypeScript imports `a.ts` as `a.js`.
    let stem = path.rsplit_once('.').filter(|(_, extension)| EXTENSIONS.contains(extension));
    let stem = stem.map_or(path, |(stem, _)| RepoPath::new(stem));
    let with_extension = |stem: &RepoPath| {
        EXTENSIONS.iter().find_map(|extension| tree.number(RepoPath::new(&format!("{stem}.{extension}"))))
    };
    tree.number(path).or_else(|| with_extension(stem)).or_else(|| with_extension(&path.join("index")))
}
