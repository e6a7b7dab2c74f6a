//! What a worker needs to see besides the node.

use std::collections::{BTreeMap, BTreeSet};

use switchback_events::RepoPathBuf;
use switchback_languages::{Language, NodeKind};
use switchback_state::State;
use switchback_text as text;

use crate::rank::definition_of;
use crate::resolve::Resolver;
use crate::{CodeIndex, FailingTest, FoundNode, project_docs};

/// The maximum size in bytes of an excerpt that is not code.
const LONGEST_TEXT: usize = 1200;

const FEW: usize = 3;

pub struct ContextInputs<'a> {
    pub state: &'a State,
    pub node: &'a FoundNode,
    pub red: &'a [FailingTest<'a>],
    /// The files that red tests opened.
    pub opened: &'a BTreeSet<RepoPathBuf>,
    /// The environment variables that red tests read, and whether each is set.
    pub variables: &'a BTreeMap<String, bool>,
    /// The maximum size of the context, in bytes.
    pub budget: usize,
}

/// A piece of context, under a header line that says where it is from.
#[derive(PartialEq)]
pub(crate) struct Excerpt(pub(crate) String);

impl Excerpt {
    pub(crate) fn new(source: String, text: String) -> Self {
        Self(format!("--- {source}\n{}\n", text.replace("\r\n", "\n").trim_end()))
    }

    /// Quotes a node in full if it has at most `lines` lines, or else only its signatures, with a mark for the cut.
    pub(crate) fn of(found: &FoundNode, what: &str, lines: usize) -> Option<Self> {
        let source = &found.source;
        let node = found.node();
        let skeleton = || {
            let members = source.nodes.iter().filter(|member| node.contains(member) && member.defines()).take(15);
            let headings: Vec<_> =
                [node].into_iter().chain(members).filter_map(|member| source.signature(member)).collect();
            format!("{}\n[… body cut …]", headings.join("\n"))
        };
        let text =
            source.text(node).map(|code| if code.lines().count() <= lines { code.into() } else { skeleton() })?;
        Some(Self::new(format!("{what}: {} in {}:{}", node.symbol, source.path, node.lines.start()), text))
    }
}

/// The test code that `test` relies on: what it calls, the fixtures that it names, and the set-up of its class.
fn helpers_of(index: &CodeIndex, state: &State, test: &FoundNode) -> Vec<FoundNode> {
    let source = &test.source;
    let is_test_code = |found: &FoundNode| found.source.path == source.path || found.source.path.contains("test");
    let parameters = text::identifiers(source.signature(test.node()).unwrap_or_default().as_bytes());
    let graph = index.graph(state);
    let named = parameters.iter().flat_map(|name| graph.look_up(name)).filter_map(|id| index.found(&graph, id));
    let fixtures = named.filter(|found| source.path.is_in(found.source.path.folder()) && found.id() != test.id());
    let class = test.node().symbol.rsplit_once('.').map(|(class, _)| format!("{class}.setup").to_lowercase());
    let is_set_up = |found: &FoundNode| {
        class.as_ref().is_some_and(|start| {
            found.node().symbol.to_lowercase().replace('_', "").starts_with(&start.replace('_', ""))
        })
    };
    let fixtures =
        fixtures.filter(|found| found.source.path == source.path || found.source.path.file_name() == "conftest.py");
    let all = index.uses(state, test).into_iter().chain(fixtures).chain(FoundNode::all(source).filter(is_set_up));
    all.filter(|found| is_test_code(found) && found.node().kind != NodeKind::Import).take(8).collect()
}

/// Assembles the context for a node, within the budget. The kinds of excerpt take turns, so that a long list of one
/// kind does not crowd out the rest.
pub fn context(index: &CodeIndex, subject: &ContextInputs<'_>) -> String {
    let ContextInputs { state, node: target, red, .. } = *subject;
    let file = &target.source;
    let graph = index.graph(state);
    let is_apart = |other: &&FoundNode| {
        !other.node().test
            && (other.source.path != file.path
                || !other.node().contains(target.node()) && !target.node().contains(other.node()))
    };
    let tests: Vec<_> = red.iter().filter_map(|test| definition_of(index, state, test)).collect();
    let helpers = tests.iter().flat_map(|test| helpers_of(index, state, test));
    // How many lines of another definition are shown before it is cut to its signature.
    let lines = (subject.budget / 625).clamp(12, 60);
    let values = red.iter().filter(|test| !test.values.is_empty());
    let imports = file.nodes.iter().filter(|node| node.kind == NodeKind::Import && *node != target.node());
    let imports = imports.filter_map(|import| file.text(import)).collect::<Vec<_>>().join("\n");
    let around = file.nodes.iter().filter(|node| node.contains(target.node())).filter_map(|node| file.signature(node));
    let used = index.uses(state, target);
    let used: Vec<_> = [target].into_iter().chain(used.iter().filter(is_apart)).collect();
    let types: Vec<_> = used
        .iter()
        .take(12)
        .filter(|found| found.node().defines())
        .filter_map(|found| index.signature(state, found))
        .collect();
    let callers = index.linked(state, target);
    let callers = callers.iter().filter(|site| !site.is_guess || callers.len() < 10).take(40).filter_map(|site| {
        let caller = index
            .around(state, site)
            .filter(|found| found.node().kind != NodeKind::Import && is_apart(&found) && found.id() != target.id())?;
        let source = &caller.source;
        let line = caller.source.line_of(site.range.start);
        let call = format!(
            "{}\n[… cut …]\n{}\n[… cut …]",
            source.signature(caller.node())?,
            text::cut(&String::from_utf8_lossy(source.line(line)), 300)
        );
        let excerpt =
            || Some(Excerpt::new(format!("it is used by: {} in {}:{line}", caller.node().symbol, source.path), call));
        if caller.node().lines.clone().count() <= 12 { Excerpt::of(&caller, "it is used by", 12) } else { excerpt() }
    });
    // Tools and libraries also read files and variables as the tests run. If there are more than a few,
    // only those that this code names are shown.
    let code = tests.iter().chain(used.iter().copied()).map(|found| &found.source).map(|source| &source.bytes[..]);
    let said = red.iter().flat_map(|test| [test.id.as_str(), &test.failure.message]).map(str::as_bytes);
    let names: BTreeSet<_> = code.chain(said).flat_map(text::identifiers).collect();
    let is_named = |name: &str| text::identifiers(name.as_bytes()).is_subset(&names);
    let data = subject.opened.iter().filter(|path| Language::of(path).is_none() && **path != file.path);
    let are_few = data.clone().count() <= FEW;
    let is_meant = |path: &&RepoPathBuf| {
        let folder = path.folder().file_name();
        is_named(path.file_name().split('.').find(|part| !part.is_empty()).unwrap_or_default())
            || !path.starts_with('.') && (are_few || !folder.is_empty() && is_named(folder))
    };
    let data = data.filter(is_meant).take(4).filter_map(|path| {
        Some(Excerpt::new(
            format!("the red tests read {path}"),
            text::cut(str::from_utf8(&state.read(path)?).ok()?, LONGEST_TEXT),
        ))
    });
    let variables: Vec<_> = subject
        .variables
        .iter()
        .filter(|(name, _)| subject.variables.len() <= FEW || is_named(name))
        .map(|(name, is_set)| format!("{name} is {}", if *is_set { "set" } else { "not set" }))
        .collect();
    let foreign = graph.find(&target.id()).map(|id| Resolver::new(&graph).foreign(id)).unwrap_or_default();
    let topic = format!("{} {}", target.node().symbol, file.path);
    let list = |source: String, text: String| {
        Vec::from_iter((!text.is_empty()).then(|| Excerpt::new(source, text::cut(&text, 2 * LONGEST_TEXT))))
    };

    let kinds: [Vec<Excerpt>; _] = [
        tests.iter().filter_map(|test| Excerpt::of(test, "failing test", 7 * lines)).collect(),
        values
            .map(|test| Excerpt::new(format!("values when {} failed", test.id), text::cut(test.values, LONGEST_TEXT)))
            .collect(),
        list(format!("imports of {}", file.path), imports),
        around
            .map(|heading| {
                Excerpt::new(format!("it is inside, in {}", file.path), format!("{heading}\n[… body cut …]"))
            })
            .collect(),
        used[1..].iter().filter_map(|found| Excerpt::of(found, "it uses", lines)).collect(),
        helpers.filter_map(|helper| Excerpt::of(&helper, "the test uses", 2 * lines)).collect(),
        list("types, from the language server".into(), types.join("\n")),
        callers.take(5).collect(),
        data.collect(),
        list("variables of the environment that the code reads".into(), variables.join("\n")),
        project_docs::writings(state, target),
        Vec::from_iter(project_docs::commits(state, target)),
        index.libraries.iter().flat_map(|library| library.consult(state, &topic, &foreign, &index.cancel)).collect(),
    ];
    let mut order: Vec<_> =
        kinds.iter().enumerate().flat_map(|(kind, all)| (0..all.len()).map(move |at| (kind, at))).collect();
    // The definitions that the node uses matter most, so they get four turns for each turn of another kind.
    order.sort_by_key(|&(kind, at)| (if kind == 4 { at / 4 } else { at }, kind));
    let mut kept = BTreeMap::new();
    let mut room = subject.budget.saturating_sub(32);
    let mut left_out = 0;
    for (kind, at) in order {
        let piece = &kinds[kind][at];
        if piece.0.len() > room {
            left_out += 1;
        } else if kept.values().all(|value| *value != piece) {
            room -= piece.0.len();
            kept.insert((kind, at), piece);
        }
    }
    let mark = (left_out > 0).then(|| format!("[… {left_out} more pieces cut …]\n"));
    kept.values().map(|excerpt| excerpt.0.clone()).chain(mark).collect()
}
