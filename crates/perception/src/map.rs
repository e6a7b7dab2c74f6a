//! Builds a map of the repository: the signatures of the most important definitions, within a budget.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{NodeKind, UseKind};

use crate::graph::{Graph, GraphNode};
use crate::resolve::Resolver;

/// PageRank's damping factor: the chance that a walk over the graph continues instead of jumping back to the focus.
const DAMPING: f32 = 0.75;
const ROUNDS: usize = 16;
/// A low estimate, so that a map never has more tokens than it reports. Code has 3 to 5 bytes per token.
const BYTES_PER_TOKEN: usize = 3;
const CUT: &str = " …";

#[derive(Default)]
pub struct Focus {
    pub files: Vec<RepoPathBuf>,
    pub nodes: Vec<GraphNode>,
    /// Nodes that a text points to, each with a score up to 1.
    pub hints: Vec<(GraphNode, f64)>,
}

pub struct RepositoryMap {
    pub text: String,
    pub tokens: usize,
    pub shown: usize,
    pub definitions: usize,
}

fn tokens(text: &str) -> usize {
    text.len().div_ceil(BYTES_PER_TOKEN)
}

/// Builds the map. The nodes in focus and what they use directly come first, then the rest by personalised PageRank.
/// Tests are left out unless they are in focus.
pub fn map(
    graph: &Graph,
    focus: &Focus,
    budget: usize,
    is_test_file: &(dyn Fn(&RepoPath) -> bool + Sync),
) -> RepositoryMap {
    let in_files = focus.files.iter().filter_map(|path| graph.number(path)).flat_map(|file| graph.nodes(file));
    let members = focus.nodes.iter().flat_map(|&id| {
        graph.nodes(id.file).filter(move |node| *node == id || graph.node(id).contains(graph.node(*node)))
    });
    let chosen: BTreeSet<_> = in_files.chain(members).collect();
    let in_focus: BTreeSet<_> = chosen.iter().map(|id| id.file).collect();
    let files: Vec<_> = graph
        .files()
        .filter(|(number, file)| in_focus.contains(number) || !is_test_file(&file.path))
        .map(|(number, _)| number)
        .collect();
    let is_code = |id: &GraphNode| {
        !graph.node(*id).test || !graph.file(id.file).language.testing.has_marks || chosen.contains(id)
    };
    let nodes: Vec<_> = files.iter().flat_map(|file| graph.nodes(*file)).filter(is_code).collect();

    let mut jumps: Vec<_> = chosen.iter().map(|id| (*id, 1.0 / chosen.len() as f64)).collect();
    jumps.extend(focus.hints.iter().map(|(id, score)| (*id, score.powi(3))));
    let ranks = page_rank(graph, &nodes, &jumps);
    let mut resolver = Resolver::new(graph);
    let direct = chosen.iter().flat_map(|id| resolver.links(*id)).filter(|link| link.namesakes == 0);
    let direct: BTreeSet<_> = direct.map(|link| link.to).filter(|id| !chosen.contains(id)).collect();
    let tier = |id: &GraphNode| match graph.node(*id).symbol.contains('.') {
        _ if focus.nodes.contains(id) => 0,
        false if direct.contains(id) => 1,
        false if chosen.contains(id) => 2,
        true if chosen.contains(id) || direct.contains(id) => 3,
        _ => 4,
    };
    let is_shown = |id: &GraphNode| {
        graph.node(*id).defines() && (graph.node(*id).nth == 0 || graph.node(*id).kind == NodeKind::Function)
    };
    let mut order: Vec<_> =
        nodes.iter().zip(ranks).filter(|&(id, _)| is_shown(id)).map(|(id, rank)| (tier(id), rank, *id)).collect();
    order.par_sort_unstable_by(|(a_tier, a_rank, a), (b_tier, b_rank, b)| {
        a_tier.cmp(b_tier).then(b_rank.total_cmp(a_rank)).then(a.cmp(b))
    });
    // Show at least one definition of a file in focus, however much it imports.
    if let Some(first) = order.iter().position(|(tier, _, _)| *tier == 2) {
        order[..=first].rotate_right(1);
    }
    render(graph, &order.iter().map(|(_, _, id)| *id).collect::<Vec<_>>(), budget)
}

/// Returns the PageRank of each of `nodes`, following links from a use to its definition. `nodes` must be sorted.
fn page_rank(graph: &Graph, nodes: &[GraphNode], focus: &[(GraphNode, f64)]) -> Vec<f32> {
    let place = |id: GraphNode| nodes.binary_search(&id).ok().map(|index| index as u32);
    let edges_of = |resolver: &mut Resolver<'_>, from: GraphNode| {
        let mut weights: FxHashMap<u32, f32> = FxHashMap::default();
        for link in resolver.links(from).iter().filter(|link| link.to != from && link.how != UseKind::Import) {
            // A use from another file counts for more than a use within the same file.
            let weight = link.weight() as f32 * if link.to.file == from.file { 0.3 } else { 1.0 };
            if let Some(to) = place(link.to) {
                weights.entry(to).and_modify(|heaviest| *heaviest = heaviest.max(weight)).or_insert(weight);
            }
        }
        // Never scale weights up, so that a single guessed link does not get all of a node's rank.
        let total = weights.values().sum::<f32>().max(1.0);
        weights.into_iter().map(|(to, weight)| (to, weight / total)).collect::<Vec<_>>()
    };
    let edges: Vec<Vec<(u32, u32, f32)>> = (nodes.par_chunks(2000).enumerate())
        .map(|(chunk, ids)| {
            let mut resolver = Resolver::new(graph);
            let mut edges = Vec::new();
            for (from, id) in (chunk as u32 * 2000..).zip(ids) {
                edges.extend(edges_of(&mut resolver, *id).into_iter().map(|(to, share)| (from, to, share)));
            }
            edges
        })
        .collect();
    let total: f64 = focus.iter().map(|(_, weight)| weight).sum();
    let mut jumps = vec![if total > 0.0 { 0.01 } else { 1.0 } / nodes.len() as f32; nodes.len()];
    for (at, weight) in focus.iter().filter_map(|(id, weight)| Some((place(*id)?, weight))) {
        jumps[at as usize] += (weight / total) as f32;
    }
    let mut ranks = jumps.clone();
    for _ in 0..ROUNDS {
        let mut next = jumps.clone();
        for &(from, to, share) in edges.iter().flatten() {
            next[to as usize] += DAMPING * share * ranks[from as usize];
            // Callers of the focus are part of its neighbourhood too.
            next[from as usize] += if total > 0.0 { 0.02 * share * jumps[to as usize] } else { 0.0 };
        }
        ranks = next;
    }
    ranks
}

fn render(graph: &Graph, order: &[GraphNode], budget: usize) -> RepositoryMap {
    let ending = |left: usize| format!("[… {left} more definitions cut …]\n");
    let mut room = budget.saturating_mul(BYTES_PER_TOKEN).saturating_sub(ending(order.len()).len());
    let mut files = Vec::new();
    let mut lines = BTreeMap::new();
    let mut shown = 0;
    let mut misses = 0;
    for &id in order {
        let around = graph.facts(id.file).ancestors(id.node).map(|node| GraphNode { node, ..id });
        let mut chain: Vec<_> =
            [id].into_iter().chain(around).filter(|weighted| graph.node(*weighted).defines()).collect();
        chain.reverse();
        let missing = chain.into_iter().enumerate().filter(|(_, node)| !lines.contains_key(node));
        let new: Vec<_> = missing
            .map(|(depth, node)| (node, format!("{}{}\n", "  ".repeat(depth + 1), heading(graph, node))))
            .collect();
        let is_first = lines.range(GraphNode { node: 0, ..id }..=GraphNode { node: u32::MAX, ..id }).next().is_none();
        let cost =
            new.iter().map(|(_, line)| line.len()).sum::<usize>() + if is_first { graph.path(id).len() + 1 } else { 0 };
        if cost <= room {
            room -= cost;
            shown += 1;
            if is_first {
                files.push(id);
            }
            lines.extend(new);
        } else if misses == 20 {
            break;
        } else {
            misses += 1;
        }
    }
    let mut text = String::new();
    for id in files {
        text += &format!("{}\n", graph.path(id));
        text.extend(
            lines
                .range(GraphNode { node: 0, ..id }..=GraphNode { node: u32::MAX, ..id })
                .map(|(_, line)| line.as_str()),
        );
    }
    if shown < order.len() && tokens(&(text.clone() + &ending(order.len() - shown))) <= budget {
        text += &ending(order.len() - shown);
    }
    RepositoryMap { tokens: tokens(&text), text, shown, definitions: order.len() }
}

/// A definition on one line, without its decorators and its body.
pub(crate) fn heading(graph: &Graph, id: GraphNode) -> String {
    let node = graph.node(id);
    let bytes = graph.state.read(graph.path(id)).unwrap_or_default();
    let body = Some(graph.facts(id.file).bodies[id.node as usize] as usize)
        .filter(|row| *row > 0 && node.kind != NodeKind::Value);
    let end = body.unwrap_or(node.range.end).min(node.range.start + 4000);
    let text = String::from_utf8_lossy(bytes.get(node.range.start..end).unwrap_or_default());
    let is_lead = |line: &&str| line.starts_with(['@', '#', '/', '*']) && !line.contains(&format!(" {}(", node.name()));
    let lines = text
        .lines()
        .map(str::trim)
        .skip_while(|end| is_lead(end) || !end.contains(node.name()) && text.contains(node.name()));
    let lines: Vec<_> = lines.filter(|line| !line.starts_with('#') && !line.starts_with("//")).collect();
    let whole = lines[..if body.is_some() { lines.len() } else { lines.len().min(1) }]
        .join(" ")
        .replace("( ", "(")
        .replace(", )", ")");
    let longest = if node.kind == NodeKind::Value { 60 } else { 200 };
    let short: String = whole.trim_end().chars().take(longest).collect();
    let is_cut = body.is_some() || short.len() < whole.trim_end().len() || lines.len() > 1;
    switchback_secrets::mask(&format!("{short}{}", if is_cut { CUT } else { "" }))
}
