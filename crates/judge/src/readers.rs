//! Finds the files that read a constant which the change redefines in another file.

use switchback_events::RepoPath;
use switchback_languages::{Language, Node, NodeKind};
use switchback_text as text;

use crate::change::{ChangedFile, CodeChange};
use crate::entries::{redefinitions, sources};

const MOST_SEARCHED: usize = 5000;
const MOST_READERS: usize = 4;

/// Whether a definition is a constant whose value may decide what code does. A project's own version number changes with
/// every release, and names such as `__all__` are for the interpreter.
pub(crate) fn is_setting(node: &Node) -> bool {
    let name = node.name();
    node.kind == NodeKind::Value && !name.eq_ignore_ascii_case("version") && !name.ends_with("__")
}

/// Whether the text of the file at `reader` can refer to the file at `owner`: it is in the same package, or names it.
pub(crate) fn may_import(reader: &RepoPath, text: &str, owner: &RepoPath) -> bool {
    let folder = |path: &RepoPath| path.as_str().rsplit('/').nth(1).map(str::to_owned);
    let names_it = text.contains(owner.stem()) || folder(owner).is_some_and(|name| text.contains(&name));
    Language::of(reader) == Language::of(owner) && (folder(reader) == folder(owner) || names_it)
}

/// The first few unchanged source files that name a changed constant.
pub(crate) fn readers<'a>(change: &'a CodeChange<'_>) -> &'a [ChangedFile] {
    change.readers.get_or_init(|| {
        let constants: Vec<_> = sources(change).flat_map(|(file, _)| redefinitions(file)).collect();
        let constants: Vec<_> = constants.into_iter().filter(|constant| is_setting(constant.new)).collect();
        let layout = change.test_layout;
        let is_source = |path: &&RepoPath| {
            let is_other = change.file(path).is_none() && Language::of(path).is_some();
            is_other && !layout.is_for_tests(path) && !layout.is_configuration(path)
        };
        let reads_one = |path: &&RepoPath| {
            let text = change.after.read(path).map(|bytes| text::decode(&bytes)).unwrap_or_default();
            constants
                .iter()
                .any(|constant| text.contains(constant.new.name()) && may_import(path, &text, &constant.file.path))
        };
        let searched =
            change.after.files().filter(is_source).take(if constants.is_empty() { 0 } else { MOST_SEARCHED });
        searched
            .filter(reads_one)
            .take(MOST_READERS)
            .map(|path| ChangedFile::unchanged(change.after, path, layout))
            .collect()
    })
}
