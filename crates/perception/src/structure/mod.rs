//! The architecture of a state: its files, their imports, and their complexity and duplication. Test files can be the
//! target of an import, but are not read.

mod edges;
mod replay;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_events::RepoPath;
use switchback_languages::{FileMeasures, Function};
use switchback_state::State;

pub use self::edges::{Edge, ImportKind, ImportTarget};
pub use self::replay::replay;
use crate::catalog::ReadFor;
use crate::graph::{Graph, GraphLayer};
use crate::resolve::Resolver;

/// Computes and caches the structure of the states of one base. Files are read only when they are needed.
#[derive(Default)]
pub struct StructureCache {
    base: OnceLock<Arc<GraphLayer>>,
    recent: Mutex<VecDeque<Arc<Structure>>>,
}

/// The import graph and the metrics of one state. Files are identified by number.
pub struct Structure {
    graph: Graph,
    imports: OnceLock<Vec<edges::FileImports>>,
    tangles: OnceLock<ImportCycles>,
    /// How often each passage occurs.
    copies: OnceLock<FxHashMap<u64, u32>>,
}

/// The cycles of imports.
struct ImportCycles {
    /// For each file, the file that represents its module: itself, or the first file of its package.
    units: Vec<u32>,
    /// For each module in a cycle, the number of its strongly connected component.
    groups: FxHashMap<u32, usize>,
}

/// The metrics of a whole state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// Source lines, without tests.
    pub lines: usize,
    pub functions: usize,
    /// The share of complexity × √source lines that lies in functions of complexity over 10.
    pub erosion: f64,
    /// The sum of complexity × √source lines over the functions of complexity over 10.
    pub eroded_mass: f64,
    /// The share of the source lines that are duplicated, counting both the copy and the original.
    pub cloned: f64,
    pub cloned_lines: usize,
}

impl Measured {
    /// The highest complexity at which a function does not count as eroded.
    pub const ERODED: u32 = 10;
}

impl StructureCache {
    /// Returns the structure of `state`. `is_unread` selects the files to skip, and must be the same in every call.
    pub fn of(&self, state: &State, is_unread: &(dyn Fn(&RepoPath) -> bool + Sync)) -> Arc<Structure> {
        let read_for = ReadFor::Structure(is_unread);
        let base = self.base.get_or_init(|| Arc::new(GraphLayer::of(state.base(), read_for, &Cancel::default())));
        let known = self.recent.lock().iter().find(|known| known.graph.state.id() == state.id()).cloned();
        let structure = known.unwrap_or_else(|| Arc::new(Structure::new(Graph::new(base.clone(), state, read_for))));
        let mut recent = self.recent.lock();
        recent.retain(|other| !Arc::ptr_eq(other, &structure));
        recent.truncate(5);
        recent.push_front(structure.clone());
        structure
    }
}

impl Structure {
    fn new(graph: Graph) -> Self {
        Self { graph, imports: OnceLock::new(), tangles: OnceLock::new(), copies: OnceLock::new() }
    }

    pub fn files(&self) -> impl Iterator<Item = u32> {
        self.graph.files().map(|(number, _)| number)
    }

    pub fn file(&self, path: &RepoPath) -> Option<u32> {
        self.graph.number(path)
    }

    pub fn path(&self, file: u32) -> &RepoPath {
        &self.graph.file(file).path
    }

    pub fn measures(&self, file: u32) -> &FileMeasures {
        &self.graph.file(file).reading.measures
    }

    /// Why a source file is not measured, if it is not.
    pub fn why_unmeasured(&self, path: &RepoPath) -> Option<&'static str> {
        let is_generated = self.file(path).is_some_and(|number| self.graph.file(number).reading.is_generated);
        if is_generated { Some("generated") } else { self.graph.why_left_out(path) }
    }

    /// Why some or all of a source file's imports are not known, if they are not.
    pub fn why_unread(&self, path: &RepoPath) -> Option<&'static str> {
        let is_broken = self.file(path).is_some_and(|file| self.graph.facts(file).is_broken);
        if is_broken { Some("not valid to the parser in places") } else { self.graph.why_left_out(path) }
    }

    pub fn edges(&self, file: u32) -> &[Edge] {
        &self.imports(file).edges
    }

    /// The line and name of each of a file's project imports that does not resolve to a file that was read.
    pub fn unresolved(&self, file: u32) -> &[(u32, String)] {
        &self.imports(file).unresolved
    }

    fn imports(&self, file: u32) -> &edges::FileImports {
        let all = self.imports.get_or_init(|| {
            let graph = &self.graph;
            let packages = edges::packages(&self.graph);
            let of = |resolver: &mut _, file| {
                if graph.is_current(file) {
                    edges::of(graph, resolver, &packages, file)
                } else {
                    edges::FileImports::default()
                }
            };
            (0..graph.file_bound()).into_par_iter().with_min_len(64).map_init(|| Resolver::new(graph), of).collect()
        });
        &all[file as usize]
    }

    /// The file that stands for a file's module. In some languages a module is a whole package.
    pub fn unit(&self, file: u32) -> u32 {
        self.tangles().units[file as usize]
    }

    /// Returns a number that is shared by all the modules in import cycles with the file's module. `None` if that
    /// module is in no cycle.
    pub fn cycle_group(&self, file: u32) -> Option<usize> {
        self.tangles().groups.get(&self.unit(file)).copied()
    }

    /// How many modules are in cycles.
    pub fn modules_in_cycles(&self) -> usize {
        self.tangles().groups.len()
    }

    /// The imports of a file that can close a cycle, each with the file that it leads to.
    pub fn loads(&self, file: u32) -> impl Iterator<Item = (&Edge, u32)> {
        self.edges(file)
            .iter()
            .filter(|edge| edge.kind == ImportKind::Plain)
            .filter_map(|edge| Some((edge, edge.file()?)))
    }

    fn tangles(&self) -> &ImportCycles {
        self.tangles.get_or_init(|| {
            let packages = edges::packages(&self.graph);
            let first = |file| packages.get(&*self.graph.file(file).package).and_then(|files| files.first().copied());
            let units: Vec<_> = (0..self.graph.file_bound()).map(|file| first(file).unwrap_or(file)).collect();
            let pairs = self.files().flat_map(|from| self.loads(from).map(move |(_, to)| (from, to)));
            let pairs = pairs.map(|(from, to)| (units[from as usize], units[to as usize]));
            let groups = petgraph::algo::kosaraju_scc(&petgraph::Graph::<(), ()>::from_edges(pairs));
            let groups = groups.iter().enumerate().filter(|(_, members)| members.len() > 1);
            let groups =
                groups.flat_map(|(group, members)| members.iter().map(move |member| (member.index() as u32, group)));
            ImportCycles { groups: groups.collect(), units }
        })
    }

    /// For each source line of a file, whether it is in a passage that also occurs elsewhere.
    pub fn cloned(&self, file: u32) -> Vec<bool> {
        let copies = self.copies.get_or_init(|| {
            let mut copies = FxHashMap::default();
            copies.reserve(self.files().map(|path| self.measures(path).passages.len()).sum());
            let passages = self.files().flat_map(|path| &self.measures(path).passages);
            for passage in passages {
                *copies.entry(passage.shape).or_default() += 1;
            }
            copies
        });
        let measures = self.measures(file);
        let mut rows = vec![false; self.measures(file).rows.len()];
        for passage in measures.passages.iter().filter(|passage| copies[&passage.shape] > 1) {
            rows[passage.rows.start as usize..passage.rows.end as usize].fill(true);
        }
        rows
    }

    /// Returns the path and line of a duplicate of one of the function's passages.
    pub fn find_duplicate(&self, file: u32, function: &Function) -> Option<(&RepoPath, u32)> {
        let is_inside = |start: u32| function.rows.contains(&start);
        let mut own = FxHashMap::default();
        for passage in self.measures(file).passages.iter().filter(|passage| is_inside(passage.rows.start)) {
            own.entry(passage.shape).or_insert(passage.rows.start);
        }
        self.files().find_map(|other| {
            let measures = self.measures(other);
            let is_duplicate = |shape, start| own.get(&shape).is_some_and(|first| other != file || *first != start);
            let duplicate = measures.passages.iter().find(|passage| is_duplicate(passage.shape, passage.rows.start))?;
            Some((self.path(other), measures.rows[duplicate.rows.start as usize]))
        })
    }

    pub fn measured(&self) -> Measured {
        let mut all = Measured::default();
        let mut mass = 0.0;
        for file in self.files() {
            let measures = self.measures(file);
            all.lines += measures.rows.len();
            all.functions += measures.functions.len();
            all.cloned_lines += self.cloned(file).iter().filter(|is_cloned| **is_cloned).count();
            for function in &measures.functions {
                let own = f64::from(function.complexity) * (function.rows.len() as f64).sqrt();
                mass += own;
                all.eroded_mass += if function.complexity > Measured::ERODED { own } else { 0.0 };
            }
        }
        let cloned = all.cloned_lines as f64 / all.lines.max(1) as f64;
        Measured { erosion: all.eroded_mass / f64::max(mass, 1.0), cloned, ..all }
    }
}
