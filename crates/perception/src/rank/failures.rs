//! The signals that come from running the tests: what they ran, read and loaded, and where they failed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use switchback_events::{FailureKind, RepoPath, RepoPathBuf};
use switchback_languages::{ImportStyle, Language, NodeKind};
use switchback_state::State;

use super::{FailingTest, Ranking, Signal, spectrum};
use crate::graph::{Graph, GraphNode, dotted};
use crate::modules::ModuleLayout;
use crate::resolve::Resolver;
use crate::words::word_terms;
use crate::{CodeIndex, FoundNode};

/// The maximum number of red tests whose traces and call graphs are followed. Further tests only add coverage.
const MOST_FOLLOWED: usize = 20;

impl Ranking<'_> {
    /// Adds the signals from the red tests. Returns whether every red test has coverage.
    pub(super) fn follow_failures(&mut self) -> bool {
        let evidence = self.evidence;
        let graph = self.index.graph(self.state);
        if evidence.red.is_empty() {
            return false;
        }
        self.coverage();
        let is_measured = !self.nodes.is_empty() && evidence.red.iter().all(|test| !test.covered.is_empty());
        let mut resolver = Resolver::new(&graph);
        self.constants(&graph, &mut resolver);
        for test in evidence.red.iter().take(MOST_FOLLOWED) {
            self.trace(test);
            self.reach(&graph, &mut resolver, test);
        }
        self.opened(&graph, &mut resolver);
        self.neighbours(&graph, &mut resolver);
        is_measured
    }

    fn coverage(&mut self) {
        for (path, lines) in spectrum::scores(self.evidence) {
            for (line, score) in lines {
                let found = self.index.at(self.state, path, line);
                if let Some(entry) =
                    found.and_then(|found| self.raise_signal(path, found.node(), Signal::Coverage, score))
                {
                    entry.lines.insert(line, score);
                }
            }
        }
        let top = self.nodes.values().map(|entry| entry.signals[&Signal::Coverage]).fold(f64::MIN_POSITIVE, f64::max);
        for entry in self.nodes.values_mut() {
            // Of two nodes with an equally suspect line, the one with more to go wrong comes first.
            let size = 1.0 - 0.3 / (entry.lines.len() as f64).sqrt();
            for score in entry.signals.values_mut() {
                *score *= size / top;
            }
            for score in entry.lines.values_mut() {
                *score /= top;
            }
        }
    }

    /// Passes suspicion from the covered lines to the constants that they read. Constants are evaluated while the tests
    /// load, so they have no coverage of their own.
    fn constants(&mut self, graph: &Graph, resolver: &mut Resolver<'_>) {
        let run = self.nodes.values().filter_map(|value| Some((graph.find(&value.node)?, value.lines.clone(), 0.0)));
        let mut readers: Vec<_> = run.collect();
        let mut followed = HashSet::new();
        while let Some((reader, lines, inherited)) = readers.pop() {
            for link in resolver.links(reader).into_iter().filter(|link| link.to != reader) {
                let score = lines.get(&(link.line as usize)).copied().unwrap_or(inherited);
                let path = graph.path(link.to);
                let node = graph.node(link.to);
                match node.kind {
                    NodeKind::Value
                        if self.raise_signal(path, node, Signal::Constant, score * 0.8).is_some()
                            && followed.insert((link.to, (score * 5.0) as u8)) =>
                    {
                        readers.push((link.to, BTreeMap::new(), score * 0.95));
                    }
                    // A function that computes a constant.
                    NodeKind::Function if inherited > 0.0 => {
                        _ = self.raise_signal(path, node, Signal::Constant, score * 0.4)
                    }
                    _ => {}
                }
            }
        }
    }

    fn trace(&mut self, test: &FailingTest<'_>) {
        // Weight compiler errors higher: each location is equally wrong, and nothing else is known about code that does
        // not load.
        let unloadable = test.failure.kind == FailureKind::Unloadable;
        let (mut score, decay) = if unloadable { (3.0, 0.7) } else { (1.0, 0.6) };
        for frame in &test.failure.frames {
            // If the line is between nodes, a syntax error belongs to the code before it, and a doc test to the code
            // after it.
            let near = |distance: usize| {
                if unloadable { frame.line.checked_sub(distance) } else { frame.line.checked_add(distance) }
            };
            let mut found = (0..60).filter_map(near).filter_map(|line| self.index.at(self.state, &frame.path, line));
            let found = found
                .find(|candidate| unloadable || !matches!(candidate.node().kind, NodeKind::Type | NodeKind::Module));
            if let Some(helper) = found.as_ref().filter(|found| is_assertion_helper(found)) {
                self.assertions.insert(helper.id());
            } else if let Some(entry) =
                found.and_then(|found| self.raise_signal(&frame.path, found.node(), Signal::Failure, score))
            {
                entry.lines.entry(frame.line).and_modify(|line| *line += 0.3).or_insert(1.0);
                score *= decay;
            }
        }
    }

    fn reach(&mut self, graph: &Graph, resolver: &mut Resolver<'_>, test: &FailingTest<'_>) {
        let own = definition_of(self.index, self.state, test).and_then(|definition| graph.find(&definition.id()));
        let mut level: Vec<_> =
            test.failure.frames.iter().filter_map(|frame| graph.at(&frame.path, frame.line)).chain(own).collect();
        let mut seen = HashSet::new();
        for depth in 0..4 {
            level.retain(|id| seen.insert(*id));
            let used = level.iter().take(40).flat_map(|user| resolver.links(*user)).filter(|link| link.to != link.from);
            level = used.flat_map(|link| with_constructors(graph, link.to)).collect();
            for id in &level {
                self.raise_signal(graph.path(*id), graph.node(*id), Signal::Reached, 0.6f64.powi(depth));
            }
        }
    }

    /// Scores the data files that red tests opened, and the modules that they loaded without an import. The more there
    /// are, the lower each one scores.
    fn opened(&mut self, graph: &Graph, resolver: &mut Resolver<'_>) {
        let opened = self.evidence.opened.iter().filter_map(|path| graph.number(path));
        let imported: HashSet<_> = opened.flat_map(|file| resolver.imported_files(file)).collect();
        let is_hidden = |path: &&RepoPathBuf| match graph.number(path) {
            Some(file) => {
                let is_loaded = graph.file(file).language.modules.import_style == ImportStyle::File;
                // No coverage shows whether a component's markup is at fault.
                let has_markup = switchback_languages::Dialect::is_component_file(path);
                has_markup || is_loaded && !imported.contains(&file) && !ModuleLayout::reads(path)
            }
            None => Language::of(path).is_none(),
        };
        let sources = self
            .evidence
            .opened
            .iter()
            .filter(is_hidden)
            .take(200)
            .filter_map(|path| self.index.source(self.state, path));
        let sources: Vec<_> = sources
            .filter(|source| source.nodes.iter().any(|node| (self.evidence.editable)(&source.path, node)))
            .collect();
        let said: HashSet<_> = word_terms(&described(self.evidence.text, &self.evidence.red)).into_iter().collect();
        let share = 2.0 / sources.len().max(2) as f64;
        for source in &sources {
            let shared = |node| {
                word_terms(source.text(node).unwrap_or_default())
                    .into_iter()
                    .filter(|literal| said.contains(literal))
                    .collect::<HashSet<_>>()
                    .len()
            };
            for node in
                source.nodes.iter().take(200).filter(|node| matches!(node.kind, NodeKind::Region | NodeKind::Value))
            {
                let value = 1.0 - 0.6 / (1.0 + shared(node) as f64);
                self.raise_signal(
                    &source.path,
                    node,
                    Signal::Opened,
                    value * share / (source.nodes.len() as f64).sqrt(),
                );
            }
        }
    }

    /// Gives a small score to every node of the files that are already suspect or that a red test imports. If that
    /// finds nothing, it falls back to the whole project.
    fn neighbours(&mut self, graph: &Graph, resolver: &mut Resolver<'_>) {
        let mut paths: BTreeSet<RepoPathBuf> = self.nodes.keys().map(|id| id.path.clone()).collect();
        for test in self.evidence.red.iter().take(MOST_FOLLOWED) {
            paths.extend(test.failure.frames.iter().map(|frame| frame.path.clone()));
            let files =
                test.place.into_iter().chain(&test.failure.frames).filter_map(|frame| graph.number(&frame.path));
            paths.extend(
                files.flat_map(|file| resolver.imported_files(file)).take(20).map(|file| graph.file(file).path.clone()),
            );
            // A missing name cannot be resolved, but the error message names the module that should have it.
            let is_named = |path: &&RepoPath| {
                dotted(path)
                    .rsplit('.')
                    .next()
                    .is_some_and(|module| test.failure.headline().contains(&format!("'{module}'")))
            };
            paths.extend(
                graph.files().map(|(_, file)| file.path.as_path()).filter(is_named).take(20).map(RepoPath::to_owned),
            );
        }
        let project = &self.state.base().project;
        let is_own =
            |path: &&RepoPath| Language::of(path).is_some() && project.root.join(path).starts_with(&project.dir);
        let rest = self.state.files().filter(is_own).take(300).map(RepoPath::to_owned).collect();
        for paths in [paths.into_iter().take(60).collect::<Vec<_>>(), rest] {
            for source in paths.iter().filter_map(|path| self.index.source(self.state, path)) {
                for node in &source.nodes {
                    self.raise_signal(&source.path, node, Signal::Near, 1.0);
                }
            }
            if !self.nodes.is_empty() {
                break;
            }
        }
    }
}

/// Whether a function belongs to a test framework or its helpers, by the conventions that those follow: its name, or the
/// mark that hides it from traces.
fn is_assertion_helper(found: &FoundNode) -> bool {
    let code = found.source.text(found.node()).unwrap_or_default();
    let is_named = found.node().name().trim_start_matches('_').to_lowercase().starts_with("assert");
    found.node().kind == NodeKind::Function
        && (is_named || code.contains("__tracebackhide__") || code.contains(".Helper()"))
}

/// Returns `id` and, for a class, its constructor and operators, since using the class calls those.
pub(super) fn with_constructors(graph: &Graph, id: GraphNode) -> impl Iterator<Item = GraphNode> {
    let class = graph.node(id);
    let members = (id.node + 1..graph.facts(id.file).nodes.len() as u32).map(move |node| GraphNode { node, ..id });
    let is_special = move |name: &str| name.starts_with("__") || name == "constructor" || name == class.name();
    let members = members.take_while(move |member| class.contains(graph.node(*member)));
    [id].into_iter().chain(members.filter(move |member| is_special(graph.node(*member).name())))
}

/// Joins the user's text, the names of the red tests and their failure messages into one description. Its first line
/// counts as the title.
pub fn described(text: &str, red: &[FailingTest<'_>]) -> String {
    let red = || red.iter().take(MOST_FOLLOWED);
    let names: BTreeSet<_> = red().filter_map(|test| test.id.without_parameters().rsplit('/').next()).collect();
    let said: BTreeSet<_> = red().map(|test| test.failure.headline()).collect();
    let text = [text.into(), Vec::from_iter(names).join(" "), Vec::from_iter(said).join("\n")];
    text.join("\n").trim().to_owned()
}

/// Finds the node that defines a red test.
pub fn definition_of(index: &CodeIndex, state: &State, test: &FailingTest<'_>) -> Option<FoundNode> {
    let place = test.place?;
    let name = test.id.name();
    let at = index.at(state, &place.path, place.line).filter(|found| found.node().kind == NodeKind::Function);
    let bare = Language::of(&place.path).map_or(name, |language| (language.testing.function_name)(name));
    let named = || FoundNode::all(&index.source(state, &place.path)?).find(|found| found.node().name() == bare);
    at.clone().filter(|found| found.node().name() == name).or_else(named).or(at)
}
