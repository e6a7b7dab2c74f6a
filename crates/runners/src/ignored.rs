//! The files of the work tree that git ignores. Views show them, since tests may need them, but a fresh checkout has
//! none, and some were built from sources that have changed since.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::Language;
use switchback_sandbox::{Command, View};
use switchback_state::{Base, State, made_by_tool};
use switchback_text as text;

use crate::error::Result;

/// The maximum number of files to list below the ignored paths.
const MOST_FILES: usize = 50_000;

/// Returns the outermost ignored files and folders, except for installed dependencies.
pub(crate) fn roots(base: &Base) -> Vec<PathBuf> {
    let listed: HashSet<_> =
        base.entries.iter().filter(|entry| entry.listed).map(|entry| entry.path.as_path()).collect();
    let is_outermost = |path: &Path| path.parent().is_none_or(|parent| parent == "" || listed.contains(parent));
    let outermost = base.entries.iter().filter(|entry| !entry.listed && is_outermost(&entry.path));
    let paths = outermost.map(|entry| entry.path.clone());
    paths.filter(|path| !is_installed(&base.project.root.join(path)) && has_files(base, path)).collect()
}

fn is_installed(path: &Path) -> bool {
    let is_dependency = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        [".git", "node_modules", ".yarn"].contains(&&*name)
            || name.starts_with(".pnp.")
            || [".egg-info", ".dist-info", ".lock", "-lock.json"].iter().any(|end| name.ends_with(end))
    };
    // Tools such as tox keep their environments one folder down.
    let mut folders =
        path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).chain([path.to_owned()]);
    is_dependency(path) || folders.any(|folder| made_by_tool(&folder))
}

fn has_files(base: &Base, root: &Path) -> bool {
    walk(base, root).next().is_some()
}

fn walk(base: &Base, root: &Path) -> impl Iterator<Item = PathBuf> {
    let top = base.project.root.clone();
    let mut walk = ignore::WalkBuilder::new(top.join(root));
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != "__pycache__");
    let is_cache = root.ends_with("__pycache__");
    let files =
        walk.build().flatten().filter(move |entry| !is_cache && entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.filter_map(move |entry| Some(entry.path().strip_prefix(&top).ok()?.to_owned()))
}

/// The files at or below `roots`.
pub(crate) fn files(base: &Base, roots: &[PathBuf]) -> Vec<RepoPathBuf> {
    let all = roots.iter().flat_map(|root| walk(base, root)).take(MOST_FILES);
    all.map(|path| RepoPathBuf::from_std_lossy(&path)).collect()
}

/// Removes `paths` from a view.
pub(crate) fn remove(view: &mut View<'_>, paths: &[PathBuf], cancel: &Cancel) -> Result<()> {
    // A mounted folder cannot be removed, so it is left empty.
    run_on_each(view, &["rm", "-rf", "--"], paths, cancel)
}

/// Removes the cached bytecode of Python `modules` from a view, whether it is beside them or under a prefix.
pub(crate) fn remove_bytecode(view: &mut View<'_>, modules: &[PathBuf], cancel: &Cancel) -> Result<()> {
    const SCRIPT: &str = r#"
        root=$(pwd -P)
        for module; do
            module=$root/${module%.py}
            for file in "${module%/*}/__pycache__/${module##*/}".*.pyc \
                "$PYTHONPYCACHEPREFIX$module".*.pyc "$PYTHONPYCACHEPREFIX$0${module#"$root"}".*.pyc; do
                [ ! -e "$file" ] || rm -f "$file"
            done
        done"#;
    // Python files bytecode under the path by which it found the module, which may lead through a symbolic link.
    let root = view.root().to_string_lossy().into_owned();
    run_on_each(view, &["sh", "-c", SCRIPT, &root], modules, cancel)
}

fn run_on_each(view: &mut View<'_>, program: &[&str], paths: &[PathBuf], cancel: &Cancel) -> Result<()> {
    for some in paths.chunks(500) {
        let mut command = Command::new(program, view.root());
        command.argv.extend(some.iter().map(Into::into));
        view.run(&command, Duration::from_secs(600), cancel)?;
    }
    Ok(())
}

/// Whether a file is documentation or repository metadata, which no build or test is likely to read.
pub fn is_prose(path: &RepoPath) -> bool {
    ["md", "rst", "adoc"].contains(&path.extension())
        || ["README", "LICENSE", "CHANGELOG", "CHANGES", "NOTICE", "AUTHORS"].contains(&path.stem())
        || path.starts_with(".github/")
        || path.ends_with(".gitignore")
}

pub fn is_javascript(path: &RepoPath) -> bool {
    Language::of(path).is_some_and(|language| language.name == "javascript")
}

/// Whether a file is a compiled program or library, by its name or its first bytes.
pub fn is_compiled(base: &Base, path: &RepoPath) -> bool {
    const ELF: [u8; 4] = *b"\x7fELF";
    const MACH_O: [u8; 4] = [0xcf, 0xfa, 0xed, 0xfe];
    let mut start = [0; 4];
    let file = std::fs::File::open(base.project.root.join(path));
    let is_read = file.and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start)).is_ok();
    is_read && [ELF, MACH_O].contains(&start) || ["a", "wasm", "jar", "class"].contains(&path.extension())
}

/// Guesses which source an ignored file was built from. When in doubt, it assumes that the file was built from the
/// source.
pub struct Origins<'a> {
    state: &'a State,
    /// The project's build files and scripts, each with its text.
    recipes: Vec<(&'a RepoPath, String)>,
    /// The folders that hold some file which is not ignored.
    source_folders: HashSet<&'a RepoPath>,
}

impl<'a> Origins<'a> {
    pub fn new(state: &'a State) -> Self {
        let is_recipe = |path: &&RepoPath| {
            ["Makefile", "justfile", "CMakeLists.txt", "package.json", "setup.py"].contains(&path.file_name())
                || ["sh", "mk"].contains(&path.extension())
        };
        let with_text = |path: &'a RepoPath| (path, text::decode(&state.read(path).unwrap_or_default()));
        let recipes = state.files().filter(is_recipe).map(with_text).collect();
        Self { state, recipes, source_folders: state.files().map(RepoPath::folder).collect() }
    }

    pub fn may_be_built_from(&self, product: &RepoPath, source: &RepoPath) -> bool {
        if is_prose(source) || product.file_name().starts_with('.') {
            return false;
        } else if is_compiled(self.state.base(), product) {
            return self.may_be_compiled_from(product, source);
        }
        let is_copy = product.file_name() == source.file_name();
        let is_translation = product.extension() != source.extension()
            && source.extension() != "py"
            && !source.stem().is_empty()
            && product.stem().starts_with(source.stem());
        let is_bundle = is_javascript(product)
            && is_javascript(source)
            && !self.source_folders.contains(product.folder())
            && self.package_of(product) == self.package_of(source);
        is_copy || is_translation || is_bundle || self.share_a_recipe(product, source)
    }

    fn may_be_compiled_from(&self, product: &RepoPath, source: &RepoPath) -> bool {
        // Binaries of this language embed the names of their source files. A downloaded tool will not contain this one.
        if Language::of(source).is_some_and(|language| language.names_sources_in_binaries) {
            let bytes = std::fs::read(self.state.base().project.root.join(product)).unwrap_or_default();
            return memchr::memmem::find(&bytes, source.file_name().as_bytes()).is_some();
        }
        match source.extension() {
            "py" => product.stem() == source.stem() || source.stem() == "setup",
            _ => !is_javascript(source) && !["json", "yml", "yaml", "txt"].contains(&source.extension()),
        }
    }

    /// The nearest folder above a file that has a `package.json`.
    fn package_of<'p>(&self, path: &'p RepoPath) -> Option<&'p RepoPath> {
        path.folders().find(|folder| self.state.has_file(folder.join("package.json")))
    }

    /// Whether some build file mentions the product or its folder, and either is the source or mentions the source too.
    fn share_a_recipe(&self, product: &RepoPath, source: &RepoPath) -> bool {
        self.recipes.iter().any(|(recipe, text)| {
            let names = |text: &str, path: &RepoPath| {
                text.contains(path.file_name()) || path.contains('/') && text.contains(&format!("{}/", path.folder()))
            };
            let is_in_own_folder = !self.source_folders.contains(product.folder());
            let names_product = text.contains(product.file_name()) || is_in_own_folder && names(text, product);
            // The product's own path does not mention the sources that lie beside it.
            names_product && (*recipe == source || names(&text.replace(product.as_str(), ""), source))
        })
    }
}
