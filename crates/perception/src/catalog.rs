//! Summaries of the source files, cached between runs under the hash of each file's content.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::{Digest, RepoPath, RepoPathBuf};
use switchback_languages::{Facts, FileMeasures, LARGEST, Language, Source};
use switchback_state::Base;

use crate::words::NodeTerms;

/// The cache's version. Change it whenever the same file would get a different summary.
const LAYOUT: u32 = 6;
const VENDORED: &[&str] = &["vendor", "vendored", "_vendor", "third_party", "third-party", "site-packages"];
/// The number of files that the cache is split into, so that a change rewrites only one of them.
const SHARDS: u64 = 32;

/// Which information to extract from source files.
#[derive(Clone, Copy)]
pub(crate) enum ReadFor<'a> {
    /// Every use of a name, and every word.
    Names,
    /// Imports and metrics. Files for which the function returns true are not read.
    Structure(&'a (dyn Fn(&RepoPath) -> bool + Sync)),
}

impl ReadFor<'_> {
    fn passes_over(self, path: &RepoPath) -> bool {
        matches!(self, Self::Structure(is_unread) if is_unread(path))
    }
}

/// The information extracted from one source file. The parts that `ReadFor` did not ask for are empty.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileSummary {
    pub(crate) facts: Facts,
    pub(crate) bags: NodeTerms,
    pub(crate) measures: FileMeasures,
    /// Whether the file is generated. Its imports still count, but its size does not.
    pub(crate) is_generated: bool,
}

/// A file's summary, or the reason why it was skipped.
pub(crate) type SummaryResult = Result<Arc<FileSummary>, SkipReason>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum SkipReason {
    Vendored,
    Generated,
    Minified,
    Large,
    Tangled,
    Link,
    Unreadable,
}

impl SkipReason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Vendored => "vendored",
            Self::Generated => "generated",
            Self::Minified => "minified: its lines are very long",
            Self::Large => "too large: over 2 MiB",
            Self::Tangled => "nested too deeply, or too slow to parse",
            Self::Link => "a symbolic link",
            Self::Unreadable => "not readable",
        }
    }
}

/// Summarises every source file of the base. Returns each path, in order, with its summary or the reason why it was
/// skipped.
pub(crate) fn survey(base: &Base, read_for: ReadFor<'_>, cancel: &Cancel) -> Vec<(RepoPathBuf, SummaryResult)> {
    let mut shards = vec![Vec::new(); SHARDS as usize];
    let mut all: Vec<_> =
        base.unreadable.iter().map(|path| (RepoPathBuf::from_std_lossy(path), Err(SkipReason::Unreadable))).collect();
    for entry in base.entries.iter().filter(|entry| entry.listed && !entry.stat.is_dir()) {
        let Some(path) = RepoPath::from_std(&entry.path) else { continue };
        let extension = path.extension();
        match Language::of(path).map(|_| passed_over(path, entry.stat.size, read_for)) {
            None if entry.stat.is_symlink() && base.tree.join(path).is_file() => {}
            _ if entry.stat.is_symlink() => all.push((path.to_owned(), Err(SkipReason::Link))),
            Some(_) if read_for.passes_over(path) => all.push((path.to_owned(), unread())),
            Some(Some(why)) => all.push((path.to_owned(), Err(why))),
            Some(None) => {
                let key =
                    Digest::of([&entry.content.bytes(), extension.as_bytes(), &[has_generated_path(path).into()]]);
                shards[(key.number() % SHARDS) as usize].push((path, key));
            }
            None => {}
        }
    }
    let folder = base
        .cache_dir
        .join(format!("{}-{LAYOUT}", if matches!(read_for, ReadFor::Names) { "catalog" } else { "structure" }));
    all.par_extend(shards.par_iter().enumerate().with_max_len(1).filter(|(_, files)| !files.is_empty()).flat_map_iter(
        |(number, files)| {
            let place = folder.join(number.to_string());
            let mut known = load(&place).unwrap_or_default();
            let mut is_new = false;
            let mut outcomes = Vec::new();
            for (path, key) in files.iter().take_while(|_| !cancel.is_cancelled()) {
                let outcome = known.entry(*key).or_insert_with(|| {
                    is_new = true;
                    fs::read(base.tree.join(path))
                        .map_or(Err(SkipReason::Unreadable), |bytes| read(path, bytes.into(), read_for))
                });
                outcomes.push(((*path).to_owned(), outcome.clone()));
            }
            if is_new {
                // A cache that cannot be written only costs time.
                let _ = save(&place, &files.iter().filter_map(|(_, key)| known.get_key_value(key)).collect::<Vec<_>>());
            }
            outcomes
        },
    ));
    all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    all
}

pub(crate) fn unread() -> SummaryResult {
    static NOTHING: LazyLock<Arc<FileSummary>> = LazyLock::new(Arc::default);
    Ok(NOTHING.clone())
}

fn has_generated_path(path: &RepoPath) -> bool {
    Language::of(path).is_some_and(|language| language.manifests.generated_files.iter().any(|end| path.ends_with(end)))
        || path.split('/').any(|part| matches!(part, "generated" | "__generated__"))
}

fn passed_over(path: &RepoPath, size: u64, read_for: ReadFor<'_>) -> Option<SkipReason> {
    let why = [
        (path.split('/').any(|part| VENDORED.contains(&part)), SkipReason::Vendored),
        (size > LARGEST as u64, SkipReason::Large),
        (path.ends_with(".min.js"), SkipReason::Minified),
        (matches!(read_for, ReadFor::Names) && has_generated_path(path), SkipReason::Generated),
    ];
    why.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

pub(crate) fn read(path: &RepoPath, bytes: Arc<[u8]>, read_for: ReadFor<'_>) -> SummaryResult {
    if read_for.passes_over(path) {
        return unread();
    }
    passed_over(path, bytes.len() as u64, read_for).map_or(Ok(()), Err)?;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(1000)]).to_lowercase();
    let says_so = |line: &str| {
        let marks = ["do not edit", "@generated", "auto-generated", "autogenerated by", "automatically generated"];
        line.trim_start_matches('\u{feff}').trim_start().starts_with(['#', '/', '*'])
            && marks.iter().any(|mark| line.contains(mark))
    };
    let is_generated = has_generated_path(path) || start.lines().take(5).any(says_so);
    if is_generated && matches!(read_for, ReadFor::Names) {
        return Err(SkipReason::Generated);
    }
    let is_minified = bytes.len() > 30_000 && bytes.len() > 500 * bytes.split(|byte| *byte == b'\n').count();
    let source =
        if is_minified { Err(SkipReason::Minified) } else { Source::parse(path, bytes).ok_or(SkipReason::Tangled) }?;
    Ok(Arc::new(match read_for {
        ReadFor::Names => FileSummary {
            facts: Facts::of(&source).ok_or(SkipReason::Tangled)?,
            bags: NodeTerms::of(&source),
            ..FileSummary::default()
        },
        ReadFor::Structure(_) => FileSummary {
            facts: Facts::of_dependencies(&source).ok_or(SkipReason::Tangled)?,
            measures: if is_generated { FileMeasures::default() } else { FileMeasures::of(&source) },
            is_generated,
            ..FileSummary::default()
        },
    }))
}

fn load(place: &Path) -> Option<FxHashMap<Digest, SummaryResult>> {
    let bytes = fs::read(place).ok()?;
    // Verify the checksum: numbers in the file are used as indices, so a damaged file must not load.
    let (content, _) = bytes.split_last_chunk().filter(|(content, sum)| Digest::of([content]).bytes() == **sum)?;
    Some(postcard::from_bytes::<Vec<_>>(content).ok()?.into_iter().collect())
}

fn save(place: &Path, outcomes: &[(&Digest, &SummaryResult)]) -> io::Result<()> {
    let mut bytes = postcard::to_stdvec(outcomes).map_err(io::Error::other)?;
    bytes.extend(Digest::of([&bytes]).bytes());
    place.parent().map(fs::create_dir_all).transpose()?;
    fs::write(place, bytes)
}
