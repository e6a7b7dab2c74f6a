//! The signals that come from a text: its words, names, paths, frames and quoted messages.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use switchback_languages::{NodeKind, UseKind};

use super::clues::Clues;
use super::failures::with_constructors;
use super::{Ranking, Signal, history};
use crate::graph::{Graph, GraphNode, dotted};
use crate::resolve::Resolver;
use crate::words::{Term, phrases, terms, word_terms};

/// How many nodes become suspects through one text signal. `WHOLE_FILES` is the same limit for files, all of whose
/// definitions become suspects.
const BY_WORDS: usize = 400;
const WHOLE_FILES: usize = 12;

type Scores<K> = FxHashMap<K, f64>;

struct TextRanker<'a> {
    graph: &'a Graph,
    clues: Clues,
    /// For each file, whether it has anything that a fix may change.
    is_code: Vec<bool>,
    rarity: Scores<Term>,
    nodes: Vec<(Signal, Scores<GraphNode>)>,
    files: Vec<(Signal, Scores<u32>)>,
}

impl Ranking<'_> {
    pub(super) fn read(&mut self, text: &str, trust: f64) {
        let graph = &self.index.graph(self.state);
        let mut is_code = vec![false; graph.file_bound() as usize];
        for (number, file) in graph.files() {
            let first = file.reading.facts.nodes.iter().find(|node| !node.test);
            is_code[number as usize] = first.is_some_and(|first| (self.evidence.editable)(&file.path, first));
        }

        let mut reader = TextRanker {
            graph,
            clues: Clues::of(text),
            is_code,
            rarity: Default::default(),
            nodes: Default::default(),
            files: Default::default(),
        };
        let tests = reader.words();
        reader.names();
        reader.places();
        reader.follow(&tests);

        let mut ids: FxHashSet<GraphNode> = self.nodes.keys().filter_map(|key| graph.find(key)).collect();
        ids.extend(reader.nodes.iter().flat_map(|(_, scores)| best(scores, BY_WORDS)).map(|(id, _)| id));
        let whole = reader.files.iter().flat_map(|(_, scores)| best(scores, WHOLE_FILES));
        ids.extend(whole.flat_map(|(file, _)| graph.nodes(file).take(1000)).filter(|id| graph.node(*id).defines()));
        let commits = history::scores(graph, &reader.rarity, &reader.clues.title);
        reader.files.push((Signal::History, commits));
        for id in ids {
            let own = reader.nodes.iter().filter_map(|(signal, scores)| Some((*signal, *scores.get(&id)?)));
            let shared = reader.files.iter().filter_map(|(signal, scores)| Some((*signal, *scores.get(&id.file)?)));
            let title = (Signal::Title, reader.share_in_title(&graph.node(id).symbol));
            for (signal, value) in own.chain(shared).chain([title]) {
                self.raise_signal(graph.path(id), graph.node(id), signal, value * trust);
            }
        }
    }
}

/// One BM25 document: its length, and a `(term index, count)` pair for each query term that it contains.
type TermCounts = (u32, Vec<(u32, u32)>);

impl TextRanker<'_> {
    /// Scores nodes and files against the text with BM25. Returns the scores of the nodes in test files.
    fn words(&mut self) -> Scores<GraphNode> {
        let graph = self.graph;
        let mut title = Vec::new();
        let mut body = Vec::new();
        let mut weights = Scores::<Term>::default();
        terms(&self.clues.title, &mut title);
        terms(&self.clues.text, &mut body);
        for term in body.iter() {
            *weights.entry(*term).or_default() += 1.0;
        }
        for count in weights.values_mut() {
            *count = *count * 3.0 / (*count + 2.0);
        }
        for term in title.iter().collect::<FxHashSet<_>>() {
            *weights.entry(*term).or_default() += 2.0;
        }
        let mut prose = title;
        terms(&self.clues.prose, &mut prose);
        let prose: FxHashSet<_> = prose.into_iter().collect();
        for (_, weight) in weights.iter_mut().filter(|(term, _)| !prose.contains(*term)) {
            *weight *= 0.6;
        }
        // Add phrases with weight 0, so that they are counted but do not affect the word scores.
        for phrase in self.clues.text.lines().flat_map(phrases) {
            weights.entry(phrase).or_default();
        }
        let query: Vec<_> = weights.into_iter().collect();
        let numbers: FxHashMap<Term, u32> = query.iter().map(|(term, _)| *term).zip(0..).collect();

        let counts = |id: GraphNode| -> TermCounts {
            let bags = &graph.file(id.file).reading.bags;
            let found = bags.get(id.node as usize).filter_map(|(term, count)| Some((*numbers.get(&term)?, count)));
            (bags.lengths[id.node as usize], found.collect())
        };
        let whole = |file: u32| -> TermCounts {
            let mut length = 0;
            let mut sums = FxHashMap::<u32, u32>::default();
            for (own, found) in graph.nodes(file).map(counts) {
                length += own;
                for (term, count) in found {
                    *sums.entry(term).or_default() += count;
                }
            }
            for number in word_terms(&graph.file(file).path).iter().filter_map(|term| numbers.get(term)) {
                *sums.entry(*number).or_default() += 5;
            }
            (length, sums.into_iter().collect())
        };
        let (code, tests): (Vec<_>, Vec<_>) =
            graph.files().map(|(number, _)| number).partition(|number| self.is_code[*number as usize]);
        let nodes = |files: &[u32]| -> Vec<GraphNode> {
            files
                .iter()
                .flat_map(|file| graph.nodes(*file))
                .filter(|id| graph.node(*id).kind != NodeKind::Import)
                .collect()
        };
        let ids = nodes(&code);
        let tests = nodes(&tests);
        let by_node = Bm25::of(&ids, &counts, query.len());
        let words = |term: usize| query[term].1;
        self.rarity = query.iter().zip(&by_node.rarity).map(|(entry, rarity)| (entry.0, *rarity)).collect();
        self.nodes.push((Signal::Words, by_node.scores(&ids, &counts, &words)));
        self.files.push((Signal::FileWords, Bm25::of(&code, &whole, query.len()).scores(&code, &whole, &words)));

        // Three or more rare phrases in one node suggest that the text quotes it. A single one may be chance.
        let quoted = |id: &GraphNode| {
            let rare = counts(*id).1.into_iter().filter(|&(term, _)| words(term as usize) == 0.0);
            let sum: f64 = rare.map(|(term, _)| 1.0 / f64::from(by_node.holders[term as usize]).sqrt()).sum();
            (sum > 0.0).then(|| (*id, sum * sum / (sum * sum + 6.0)))
        };
        self.nodes.push((Signal::Message, ids.par_iter().filter_map(quoted).collect()));
        by_node.scores(&tests, &counts, &words)
    }

    /// Returns the share of the words in `name` that appear in the title, weighted by rarity.
    fn share_in_title(&self, name: &str) -> f64 {
        let own = word_terms(name);
        let title = word_terms(&self.clues.title);
        let rarity = |term: &Term| self.rarity.get(term).copied().unwrap_or(4.0);
        let shared = own
            .iter()
            .collect::<FxHashSet<_>>()
            .into_iter()
            .filter(|term| title.contains(term))
            .map(rarity)
            .sum::<f64>();
        shared / (own.iter().map(rarity).sum::<f64>() + 4.0)
    }

    fn names(&mut self) {
        let graph = self.graph;
        let mut named = Scores::default();
        let mut classes = Scores::default();
        let mut files = Scores::<u32>::default();
        for (name, weight) in &self.clues.names {
            let parts: Vec<_> = name.split('.').collect();
            for (at, part) in parts.iter().enumerate() {
                let mut found: Vec<_> =
                    graph.named(part, None).filter(|id| self.is_code[id.file as usize]).take(300).collect();
                // Narrow down the candidates by the class or module that the text puts the name in.
                let is_within = |id: &GraphNode, outer: &str| {
                    let place = format!("{}.{}", dotted(graph.path(*id)), graph.node(*id).symbol);
                    place.rsplit('.').skip(1).take(2).any(|owner| owner.eq_ignore_ascii_case(outer))
                };
                let is_beside = |id: &GraphNode| {
                    graph.node(*id).symbol.rsplit('.').nth(1).is_some_and(|owner| self.clues.names.contains_key(owner))
                };
                let is_qualified = |id: &GraphNode| at > 0 && is_within(id, parts[at - 1]);
                for narrower in [&is_qualified as &dyn Fn(&GraphNode) -> bool, &|other| {
                    is_beside(other) || !graph.node(*other).symbol.contains('.')
                }] {
                    if found.len() > 1 && found.iter().any(narrower) {
                        found.retain(narrower);
                    }
                }
                let value = weight / (found.len() as f64).powf(0.7) * if at + 1 == parts.len() { 1.0 } else { 0.7 };
                for id in found {
                    combine(&mut named, id, value);
                }
            }
        }
        for (&id, &value) in &named {
            combine(&mut files, id.file, value * 0.7);
            let members = graph.nodes(id.file).filter(|node| graph.node(id).contains(graph.node(*node)));
            for member in members.take_while(|_| graph.node(id).kind == NodeKind::Type) {
                combine(&mut classes, member, value);
            }
        }
        self.nodes.extend([(Signal::Name, named), (Signal::Class, classes)]);
        self.files.push((Signal::FileNames, files));
    }

    fn places(&mut self) {
        let graph = self.graph;
        let mut by_name: FxHashMap<&str, Vec<u32>> = FxHashMap::default();
        let mut files = Scores::default();
        let mut frames = Scores::default();
        let mut depth = 0;
        let said: FxHashMap<_, _> = self
            .clues
            .names
            .iter()
            .flat_map(|(name, weight)| {
                let parts: Vec<_> = name.split('.').collect();
                parts.windows(2).map(|two| (two.join("."), *weight)).collect::<Vec<_>>()
            })
            .collect();
        for (number, file) in graph.files().filter(|&(number, _)| self.is_code[number as usize]) {
            by_name.entry(file.path.file_name()).or_default().push(number);
            let module = dotted(&file.path);
            let end = module.rmatch_indices('.').nth(1).map_or(&*module, |(at, _)| &module[at + 1..]);
            let value = said
                .get(end)
                .copied()
                .unwrap_or(0.0)
                .max(self.share_in_title(end.rsplit('.').next().unwrap_or_default()));
            if value > 0.0 {
                files.insert(number, value);
            }
        }
        for place in &self.clues.places {
            let common = |file: &u32| {
                graph
                    .file(*file)
                    .path
                    .rsplit('/')
                    .zip(place.path.rsplit('/'))
                    .take_while(|(left, right)| left == right)
                    .count()
            };
            let mut found = by_name.get(place.path.file_name()).cloned().unwrap_or_default();
            let most = found.iter().map(common).max().unwrap_or(0);
            // A file of some other package may have the same name.
            found.retain(|other| {
                common(other) == most
                    && (most > 1 || !place.path.contains('/') || !graph.file(*other).path.contains('/'))
            });
            for &file in found.iter().take(20) {
                let on_line = place.line.and_then(|line| graph.at(&graph.file(file).path, line));
                let distance = |id: &GraphNode| graph.node(*id).lines.start().abs_diff(place.line.unwrap_or(0));
                let named = place.function.as_ref().map(|name| {
                    on_line
                        .filter(|id| graph.node(*id).name() == name)
                        .or_else(|| graph.named(name, Some(file)).min_by_key(distance))
                });
                let share = 1.0 / found.len() as f64;
                if let Some(id) = named.flatten().or(on_line).filter(|id| !frames.contains_key(id)) {
                    frames.insert(id, share * (0.25 + 0.75 * 0.7f64.powi(depth)));
                    depth += 1;
                }
                let value = share * if place.function.is_some() { 0.3 } else { 1.0 };
                files.entry(file).and_modify(|best_value| *best_value = best_value.max(value)).or_insert(value);
            }
        }
        self.nodes.push((Signal::Trace, frames));
        self.files.push((Signal::Path, files));
    }

    /// Spreads suspicion from users to what they use, starting at the nodes that the text points to and at the tests
    /// that resemble it.
    fn follow(&mut self, tests: &Scores<GraphNode>) {
        let graph = self.graph;
        let mut seeds = Scores::default();
        let pointed = self
            .nodes
            .iter()
            .filter(|(signal, _)| matches!(signal, Signal::Name | Signal::Trace | Signal::Words | Signal::Message));
        for (id, value) in pointed.flat_map(|(_, scores)| best(scores, 30)) {
            combine(&mut seeds, id, value.powi(2) * 0.7);
        }
        let tests = best(tests, 15).into_iter().map(|(id, value)| (id, value.powi(3))).collect();
        let mut resolver = Resolver::new(graph);
        for (signal, mut level) in [(Signal::Graph, seeds), (Signal::Tests, tests)] {
            let mut reached = Scores::default();
            for _ in 0..2 {
                let mut next = Scores::default();
                for (from, value) in best(&level, 40) {
                    let mut used = Scores::default();
                    for link in
                        resolver.links(from).iter().filter(|link| link.to != from && link.how != UseKind::Import)
                    {
                        let called = with_constructors(graph, link.to)
                            .filter(|target| *target == link.to || link.how == UseKind::Call);
                        for to in called {
                            used.insert(to, link.weight() * if to == link.to { 1.0 } else { 0.3 });
                        }
                    }
                    let spread = (used.values().sum::<f64>() + 2.0).sqrt();
                    for (to, weight) in used {
                        combine(&mut next, to, value * weight / spread);
                    }
                }
                for (id, value) in next.iter() {
                    combine(&mut reached, *id, *value);
                }
                level = next;
            }
            self.nodes.push((signal, reached));
        }
    }
}

/// Adds `value` to a score in the way that independent probabilities combine, so that the result stays under 1.
fn combine<K: std::hash::Hash + Eq>(scores: &mut Scores<K>, key: K, value: f64) {
    scores.entry(key).and_modify(|total| *total += value - *total * value).or_insert(value);
}

fn best<K: Copy + Ord>(scores: &Scores<K>, count: usize) -> Vec<(K, f64)> {
    let mut all: Vec<_> = scores.iter().map(|(key, score)| (*key, *score)).collect();
    all.sort_unstable_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(a.cmp(b)));
    all.into_iter().take(count).collect()
}

struct Bm25 {
    /// For each query term, the number of documents that contain it. `rarity` is its inverse document frequency.
    holders: Vec<u32>,
    rarity: Vec<f64>,
    average: f64,
}

impl Bm25 {
    fn of<K: Copy + Sync>(keys: &[K], counts: &(dyn Fn(K) -> TermCounts + Sync), terms: usize) -> Self {
        let mut holders = vec![0; terms];
        let mut length = 0.0;
        let size = keys.len() as f64;
        for (own, found) in keys.iter().map(|key| counts(*key)) {
            length += f64::from(own);
            for counted in found.iter() {
                holders[counted.0 as usize] += 1;
            }
        }
        let rarity = holders.iter().map(|count| ((size + 1.0) / (f64::from(*count) + 0.5)).ln()).collect();
        Self { holders, rarity, average: (length / size).max(1.0) }
    }

    /// Scores each of `keys`, scaled so that the best has 1.
    fn scores<K: Copy + Ord + std::hash::Hash + Send + Sync>(
        &self,
        keys: &[K],
        counts: &(dyn Fn(K) -> TermCounts + Sync),
        weight: &(dyn Fn(usize) -> f64 + Sync),
    ) -> Scores<K> {
        let score = |key: &K| {
            let (length, found) = counts(*key);
            let half = 1.5 * (0.25 + 0.75 * f64::from(length) / self.average);
            let part = |&(term, count): &(u32, u32)| {
                weight(term as usize) * self.rarity[term as usize] * f64::from(count) / (f64::from(count) + half)
            };
            Some((*key, found.iter().map(part).sum::<f64>())).filter(|(_, score)| *score > 0.0)
        };
        let mut all: Vec<_> = keys.par_iter().filter_map(score).collect();
        all.par_sort_unstable_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(a.cmp(b)));
        all.iter().take(5000).map(|(key, score)| (*key, score / all[0].1)).collect()
    }
}
