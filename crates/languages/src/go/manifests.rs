use switchback_events::RepoPath;

use crate::Dependency;
use crate::language::Manifests;

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["go.mod"],
    lock_files: &["go.sum"],
    dependencies,
    tool_files: &[],
    generated_files: &[".pb.go"],
};

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    if path.file_name() == "go.mod" { text.lines().filter_map(requirement).collect() } else { Vec::new() }
}

/// Parses a `require` or `replace` line, alone or in a block.
fn requirement(line: &str) -> Option<Dependency> {
    let words = line.split_whitespace().take_while(|word| !word.starts_with("//"));
    let words: Vec<_> = words.skip_while(|word| ["require", "replace"].contains(word)).collect();
    let (module, version) = words.split_first()?;
    let has_version = version.first().is_some_and(|word| word.starts_with('v') || *word == "=>");
    let is_directive = ["module", "retract", "toolchain"].contains(module);
    (has_version && !is_directive).then(|| Dependency::new(*module, version.join(" ")))
}
