//! Finds the code that still uses what a change has removed, or calls what it has given other parameters.
//!
//! A use counts only if it is certain to fail. Wherever a name could come from somewhere that the graph cannot see, it
//! is taken to be there.

mod absence;
mod calls;
mod losses;
mod uses;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{Declarations, Part, Source, TokenizedFile};
use switchback_state::State;

use self::absence::Access;
use self::losses::Losses;
use crate::CodeIndex;
use crate::graph::{Graph, GraphNode};
use crate::modules::NameTarget;
use crate::resolve::Resolver;

/// Both versions of a changed file. A side is `None` if it has no such file, or no grammar for it.
pub struct FileVersions<'a> {
    pub path: &'a RepoPath,
    pub before: Option<&'a TokenizedFile>,
    pub after: Option<&'a TokenizedFile>,
    pub is_for_tests: bool,
}

#[derive(Default)]
pub struct Breakage {
    pub uses: Vec<BrokenUse>,
    /// The public names that are gone, or that no longer take all the calls that they did, and have no broken use.
    pub withdrawn: Vec<WithdrawnName>,
}

pub struct BrokenUse {
    pub path: RepoPathBuf,
    pub line: usize,
    /// The text of that line.
    pub code: String,
    pub name: String,
    /// The file that had the name, or that has its new parameters.
    pub defined_in: RepoPathBuf,
    pub fault: Fault,
}

pub enum Fault {
    Removed,
    /// The call cannot fit, for this reason.
    Mismatch(String),
    /// The call does not fit, for this reason, but the language runs it anyway.
    ToleratedMismatch(String),
}

pub struct WithdrawnName {
    pub path: RepoPathBuf,
    pub line: usize,
    pub symbol: String,
}

/// What the change from `before` to `after` breaks. The repository is read only if the change has removed a name or
/// changed a signature.
pub fn breakage(index: &CodeIndex, before: &State, after: &State, files: &[FileVersions<'_>]) -> Breakage {
    let mut losses = Losses::of(before, after, files);
    if losses.is_empty() {
        return Breakage::default();
    }
    let before = index.graph(before);
    let graph = index.graph(after);
    losses.resolve_imports(&before);
    let mut search = UseSearch {
        before: &before,
        graph: &graph,
        resolver: Resolver::new(&graph),
        losses: &losses,
        parsed: FxHashMap::default(),
        removals: FxHashMap::default(),
        subtypes: None,
    };
    let uses = search.broken_uses();
    let withdrawn = search.withdrawn(&uses);
    Breakage { uses, withdrawn }
}

/// One search of the changed state for uses of the [`Losses`].
struct UseSearch<'g> {
    before: &'g Graph,
    graph: &'g Graph,
    resolver: Resolver<'g>,
    losses: &'g Losses,
    parsed: FxHashMap<u32, Option<Rc<ParsedFile>>>,
    /// The answers of `removed_from`, by its arguments.
    removals: FxHashMap<(Vec<NameTarget>, &'g str, Access), Option<&'g RepoPath>>,
    /// The direct subtypes of each type. They are worked out on first use.
    subtypes: Option<FxHashMap<GraphNode, Vec<GraphNode>>>,
}

struct ParsedFile {
    code: TokenizedFile,
    declarations: Declarations,
}

impl UseSearch<'_> {
    /// Parses a file of the changed state. `None` if it has syntax errors, since nothing about it is then certain.
    fn parse(&mut self, file: u32) -> Option<Rc<ParsedFile>> {
        let graph = self.graph;
        let parse = || {
            let path = &graph.file(file).path;
            let source = Source::parse(path, graph.state.read(path)?).filter(|source| source.errors().is_empty())?;
            let code = TokenizedFile::of(source);
            Some(Rc::new(ParsedFile { declarations: Declarations::of(&code, graph.facts(file)), code }))
        };
        self.parsed.entry(file).or_insert_with(parse).clone()
    }

    fn broken_use(&self, file: &ParsedFile, at: usize, name: &str, defined_in: &RepoPath, fault: Fault) -> BrokenUse {
        let source = &file.code.source;
        let line = source.line_of(at);
        let code = String::from_utf8_lossy(source.line(line)).trim().to_owned();
        BrokenUse { path: source.path.clone(), line, code, name: name.into(), defined_in: defined_in.into(), fault }
    }
}

impl ParsedFile {
    /// The part for the token at `index`, unless the code there can do without the name.
    fn needed_part(&self, index: usize) -> Option<Part<'_>> {
        let source = &self.code.source;
        let range = &self.code.tokens.get(index)?.range;
        let part = source.root().descendant_for_byte_range(range.start, range.end)?;
        (!(source.language.interface.may_be_missing)(source, part)).then_some(part)
    }
}
