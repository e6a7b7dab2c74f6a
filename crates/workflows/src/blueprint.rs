//! Divides a project into parts, and proposes layers from the imports between them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_events::RepoPath;
use switchback_hints::{Error, Result};
use switchback_languages::{ImportStyle, Language};
use switchback_perception::{ImportKind, Structure, StructureCache};

use crate::Workspace;
use crate::code::PinnedCode;

/// If a folder directly holds more files than this, they form one part.
const MOST_LOOSE: usize = 30;

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Blueprint {
    /// The parts, ordered by layer, the highest first.
    pub parts: Vec<Part>,
    pub imports: Vec<Imports>,
    /// The proposed settings, as text for `switchback.toml`.
    pub settings: String,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Part {
    pub name: String,
    pub patterns: BTreeSet<String>,
    /// The part's layer. 0 is the highest.
    pub layer: usize,
}

/// The imports from one part to another. Parts are identified by index.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Imports {
    pub from: usize,
    pub to: usize,
    pub count: usize,
    /// Whether these imports go against the proposed layers.
    pub upward: bool,
}

/// Proposes parts and layers for the project. Parts that import each other are ordered so that the rarer direction
/// points upward.
pub fn blueprint(workspace: &Workspace, cancel: &Cancel) -> Result<Blueprint> {
    let PinnedCode { config, state, test_layout } = PinnedCode::pin(workspace, cancel)?;
    let all_rules = config.rules();
    let architecture_rules = all_rules.of_architecture(&test_layout);
    let structure = architecture_rules.structure(&StructureCache::default(), &state);
    let project = &workspace.paths;
    let mut parts = BTreeMap::new();
    let is_ours = |file: &u32| {
        project.root.join(structure.path(*file)).starts_with(&project.dir)
            && !architecture_rules.is_unread(structure.path(*file))
    };
    let files: Vec<_> =
        structure.files().filter(is_ours).map(|file| (architecture_rules.local(&structure, file), file)).collect();
    let total = files.iter().map(|(_, file)| structure.measures(*file).rows.len()).sum();
    divide(&structure, "", &files, total, &mut parts);
    let (names, (patterns, members)): (Vec<_>, (Vec<_>, Vec<_>)) = parts.into_iter().unzip();
    let part_of: BTreeMap<_, _> =
        members.iter().enumerate().flat_map(|(at, files)| files.iter().map(move |file| (*file, at))).collect();
    let mut counts = BTreeMap::new();
    for (&file, &from) in &part_of {
        let imported = structure
            .edges(file)
            .iter()
            .filter(|edge| edge.kind != ImportKind::ThroughReexport)
            .filter_map(|edge| edge.file());
        let others = BTreeSet::from_iter(imported)
            .into_iter()
            .filter_map(|part| part_of.get(&part))
            .filter(|part| **part != from);
        for &to in others {
            *counts.entry((from, to)).or_insert(0) += 1;
        }
    }
    if counts.is_empty() {
        return Err(Error::new("no part of this project imports another, so there are no layers to propose")
            .hint("run it in the project's top folder"));
    }
    let heights = heights(names.len(), &counts);
    let top = heights.iter().max().copied().unwrap_or(0);
    let mut order: Vec<_> =
        (0..names.len()).filter(|part| counts.keys().any(|(from, to)| from == part || to == part)).collect();
    order.sort_by_key(|part| top - heights[*part]);
    let part = |&at: &usize| Part { name: names[at].clone(), patterns: patterns[at].clone(), layer: top - heights[at] };
    let parts = Vec::from_iter(order.iter().map(part));
    let place = |at| order.iter().position(|part| *part == at).unwrap_or(0);
    let link =
        |((from, to), count)| Imports { from: place(from), to: place(to), count, upward: heights[from] < heights[to] };
    let layer = |parts: &[Part]| {
        let quoted: Vec<_> = parts
            .iter()
            .flat_map(|part| &part.patterns)
            .map(|pattern| serde_json::json!(pattern).to_string())
            .collect();
        if let [one] = &quoted[..] { format!("    {one},\n") } else { format!("    [{}],\n", quoted.join(", ")) }
    };
    let settings = format!(
        "[architecture]\nlayers = [\n{}]\n",
        String::from_iter(parts.chunk_by(|a, b| a.layer == b.layer).map(layer))
    );
    Ok(cancel.unless_cancelled(Blueprint { imports: counts.into_iter().map(link).collect(), parts, settings })?)
}

/// Divides `folder` into parts. Each entry is a part, except that a subfolder with more than half of the `total` source
/// lines is divided further.
fn divide(
    structure: &Structure,
    folder: &str,
    files: &[(&RepoPath, u32)],
    total: usize,
    parts: &mut BTreeMap<String, (BTreeSet<String>, Vec<u32>)>,
) {
    let mut entries = BTreeMap::<&str, Vec<_>>::new();
    for &(path, file) in files {
        entries
            .entry(path[folder.len()..].split_inclusive('/').next().unwrap_or_default())
            .or_default()
            .push((path, file));
    }
    let is_crowded = entries.keys().filter(|key| !key.ends_with('/')).count() > MOST_LOOSE;
    for (entry, files) in entries {
        let lines: usize = files.iter().map(|(_, file)| structure.measures(*file).rows.len()).sum();
        let path = format!("{folder}{entry}");
        let escaped = globset::escape(folder);
        // A Rust module can be a file and a folder with the same name, so both get the same part name.
        let (name, pattern) = match entry.rsplit_once('.').filter(|_| !entry.ends_with('/')) {
            None if lines * 2 > total => {
                divide(structure, &path, &files, total, parts);
                continue;
            }
            None => (path.trim_end_matches('/').to_owned(), format!("{}**", globset::escape(&path))),
            Some((_, end))
                if is_crowded
                    || Language::of(entry.as_ref()).is_some_and(|language| {
                        matches!(language.modules.import_style, ImportStyle::Package | ImportStyle::Type)
                    }) =>
            {
                (format!("{folder}*"), format!("{escaped}*.{end}"))
            }
            Some((stem, _)) => (format!("{folder}{stem}"), globset::escape(&path)),
        };
        let (patterns, members) = parts.entry(name).or_default();
        patterns.insert(pattern);
        members.extend(files.iter().map(|(_, file)| *file));
    }
}

/// Returns each part's height: the length of the longest chain of imports below it. Cycles are broken by dropping the
/// rarest imports.
fn heights(count: usize, counts: &BTreeMap<(usize, usize), usize>) -> Vec<usize> {
    let mut pairs: Vec<_> = counts.keys().copied().collect();
    pairs.sort_by_key(|&(from, to)| counts.get(&(to, from)).copied().unwrap_or(0) as i64 - counts[&(from, to)] as i64);
    let mut below = vec![BTreeSet::new(); count];
    for (from, to) in pairs {
        if !below[to].contains(&from) && !below[from].contains(&to) {
            let gained: Vec<_> = below[to].iter().copied().chain([to]).collect();
            for (_, lower) in below.iter_mut().enumerate().filter(|(at, lower)| *at == from || lower.contains(&from)) {
                lower.extend(&gained);
            }
        }
    }
    let mut order = Vec::from_iter(0..count);
    let mut heights = vec![0; count];
    order.sort_by_key(|part| below[*part].len());
    for at in order {
        heights[at] = below[at].iter().map(|lower| heights[*lower] + 1).max().unwrap_or(0);
    }
    heights
}
