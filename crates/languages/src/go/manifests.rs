use switchback_events::RepoPath;

use crate::Dependency;
use crate::language::Manifests;

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["go.mod"],
    lock_files: &["go.sum"],
    dependencies,
    tool_files: &[],
    generated_files: &[".pb.go", ".pb.gw.go"],
};

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    match path.file_name() {
        "go.mod" | "go.work" => text.lines().filter_map(requirement).collect(),
        "go.sum" => text.lines().filter_map(checksum).collect(),
        _ => Vec::new(),
    }
}

fn checksum(line: &str) -> Option<Dependency> {
    let mut words = line.split_whitespace();
    Some(Dependency::new(words.next()?, words.next()?).locked(words.next()?))
}

/// Parses a `require` or `replace` line, alone or in a block.
fn requirement(line: &str) -> Option<Dependency> {
    let words = line.split_whitespace().take_while(|word| !word.starts_with("//"));
    let words: Vec<_> = words.skip_while(|word| ["require", "replace"].contains(word)).collect();
    let (module, version) = words.split_first()?;
    let has_version = version.first().is_some_and(|word| word.starts_with('v') || *word == "=>");
    let is_directive = ["module", "retract", "toolchain"].contains(module);
    if !has_version || is_directive {
        return None;
    }
    let replacement = version.iter().skip_while(|word| **word != "=>").nth(1).filter(|other| *other != module);
    let dependency = Dependency::new(*module, version.join(" ")).coming_from(replacement.unwrap_or(&""));
    Some(if line.contains("// indirect") && replacement.is_none() { dependency.locked("") } else { dependency })
}
