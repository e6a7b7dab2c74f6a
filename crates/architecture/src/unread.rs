//! Lists the files and imports that the architecture gates could not follow, so that they are not assumed to pass.

use switchback_events::RepoPath;
use switchback_languages::Language;

use crate::structure_diff::StructureDiff;

/// The extensions of prose, data, settings and pictures, which import no code.
const NOT_CODE: &str = "md rst txt adoc json jsonc jsonl json5 toml yaml yml ini cfg conf properties xml lock sum mod work \
csv tsv sql svg po pot snap golden diff patch log env example pem in typed";

/// One sentence for each kind of gap in the changed files or, without a change, in all files.
pub(crate) fn gaps(diff: &StructureDiff<'_>) -> Vec<String> {
    let paths: Vec<&RepoPath> = match &diff.change {
        Some(change) => change.files.iter().filter(|file| file.after.is_some()).map(|file| file.path).collect(),
        None => diff.state.files().collect(),
    };
    let paths = paths.into_iter().filter(|path| !diff.rules.is_unread(path));
    let (parsed, others): (Vec<_>, Vec<_>) = paths.partition(|path| Language::of(path).is_some());
    let unknown: Vec<_> = others.into_iter().filter(|path| may_be_code(diff, path)).collect();
    let mut gaps = Vec::new();
    if !unknown.is_empty() {
        gaps.push(format!("not read, since there is no parser for the type of file: {}", listed(&unknown)));
    }
    // If no import has changed, the rest of the repository need not be read.
    if diff.imports_changed() {
        let after = diff.after();
        let unread = |path: &&RepoPath| Some(format!("{path} ({})", after.why_unread(path)?));
        let unread: Vec<_> = parsed.iter().filter_map(unread).collect();
        if !unread.is_empty() {
            gaps.push(format!("not read in full: {}", listed(&unread)));
        }
        let mut imports = Vec::new();
        for (path, file) in parsed.iter().filter_map(|path| Some((path, after.file(path)?))) {
            imports.extend(after.unresolved(file).iter().map(|(line, name)| format!("`{name}` at {path}:{line}")));
        }
        imports.dedup();
        if !imports.is_empty() {
            gaps.push(format!("imports that are not resolved to a file that was read: {}", listed(&imports)));
        }
    }
    gaps
}

fn may_be_code(diff: &StructureDiff<'_>, path: &RepoPath) -> bool {
    let extension = std::path::Path::new(path).extension().map(|extension| extension.to_ascii_lowercase());
    extension.is_some_and(|extension| NOT_CODE.split(' ').all(|known| extension != known))
        && diff.state.read(path).is_some_and(|content| !content.contains(&0))
}

fn listed(items: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 20;
    let shown = items.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if items.len() > SHOWN { format!("{shown} and {} more", items.len() - SHOWN) } else { shown }
}
