//! Gathers documentation about a piece of code: from the project itself, and from the external sources that it
//! configures.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use switchback_cancel::Cancel;
use switchback_error::{Problem, Reason};
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_rpc_client::Framing;
use switchback_sandbox::Sandbox;
use switchback_state::State;
use switchback_text as text;

use crate::context::Excerpt;
use crate::error::Result;
use crate::graph::dotted;
use crate::modules::read;
use crate::servers::peer::ServerProcess;
use crate::{CodeIndex, FoundNode, ServerError};

/// The names of guide files, matched in any letter case. The guides nearest to the code are shown first.
const GUIDES: &[&str] =
    &["agents.md", "claude.md", "conventions.md", ".cursorrules", ".github/copilot-instructions.md"];
const DECISIONS: &[&str] = &["adr", "adrs", "decisions", "decision-records", "rfcs"];
const LONGEST: usize = 1500;

/// A source of context outside the repository.
pub enum DocsSource {
    Repository { name: String, state: State, index: Box<CodeIndex> },
    Mcp { command: Vec<String>, tool: String, argument: String, sandbox: Arc<Sandbox>, peer: McpConnection },
}

#[derive(Default)]
pub struct McpConnection(Mutex<Option<Result<ServerProcess>>>);

/// Returns excerpts of the guides that apply to a node's folder, and of the decision records and contributor notes that
/// mention the node.
pub(crate) fn writings(state: &State, target: &FoundNode) -> Vec<Excerpt> {
    let path = &target.source.path;
    let mut pieces = Vec::new();
    let module = dotted(path).rsplit('.').next().unwrap_or_default().to_owned();
    let mut names: Vec<_> = target.node().symbol.split('.').filter(|part| part.len() > 3).map(str::to_owned).collect();
    names.extend([path.file_name().to_owned(), format!("`{module}`")]);
    let speaks = |text: &str| names.iter().any(|name| text.contains(name));
    let texts = state
        .files()
        .filter(|path| [".md", ".rst", ".txt", "rules"].iter().any(|end| path.to_lowercase().ends_with(end)));
    for file in texts {
        let lower = RepoPathBuf::from(file.to_lowercase());
        let nearness = path
            .folders()
            .position(|folder| GUIDES.iter().any(|guide| lower == RepoPath::new(&folder.to_lowercase()).join(guide)));
        let is_record = lower.split('/').any(|part| {
            DECISIONS.contains(&part) || part.starts_with("contributing.") || part.starts_with("architecture.")
        });
        let Some(text) = (nearness.is_some() || is_record).then(|| read(state, file)).flatten() else { continue };
        if nearness.is_some() || speaks(&text) {
            pieces.push((
                nearness.unwrap_or(usize::MAX),
                Excerpt::new(format!("the project says, in {file}"), excerpt(&text, &speaks, is_record)),
            ));
        }
    }
    pieces.sort_by_key(|(nearness, _)| *nearness);
    pieces.into_iter().take(5).map(|(_, excerpt)| excerpt).collect()
}

/// Returns the documentation that is relevant to a spec, as two texts: one from the project's own docs, and one from
/// its external sources. Each excerpt has a header line that says where it is from.
pub fn grounding(index: &CodeIndex, state: &State, spec: &str) -> [String; 2] {
    let quoted =
        spec.split('`').skip(1).step_by(2).map(|quoted| quoted.split('(').next().unwrap_or_default().trim().to_owned());
    let names = Vec::from_iter(BTreeSet::from_iter(
        quoted.filter(|name| (3..60).contains(&name.len()) && !name.contains(char::is_whitespace)),
    ));
    let speaks = |text: &str| names.iter().any(|name| text.contains(name));
    let project = &state.base().project;
    let top = project.relative(&project.dir).unwrap_or_default().to_lowercase();
    let papers =
        state.files().filter(|path| [".md", ".rst", "rules"].iter().any(|end| path.to_lowercase().ends_with(end)));
    let mut papers: Vec<_> = papers
        .filter_map(|file| {
            let lower = RepoPathBuf::from(file.to_lowercase());
            let text = read(state, file).filter(|content| content.trim() != spec.trim())?;
            let general = GUIDES.iter().chain(&["architecture.md", "readme.md", "readme.rst", "contributing.md"]);
            let rank = general.into_iter().position(|name| lower == **name || lower == RepoPath::new(&top).join(name));
            let piece = Excerpt::new(file.to_string(), excerpt(&text, &speaks, rank.is_none()));
            (rank.is_some() || speaks(&text)).then_some((rank.unwrap_or(usize::MAX), piece.0))
        })
        .collect();
    papers.sort_by_key(|(rank, _)| *rank);
    let topic = text::cut(spec.trim_start_matches(['#', ' ']).lines().next().unwrap_or_default(), 200);
    let sources = index.libraries.iter().flat_map(|library| library.consult(state, &topic, &names, &index.cancel));
    [papers.into_iter().take(5).map(|(_, text)| text).collect(), sources.map(|excerpt| excerpt.0).collect()]
}

/// Shortens `text` to whole paragraphs: first those that mention the code, and then, unless `only_those`, the opening
/// ones.
fn excerpt(text: &str, speaks: &dyn Fn(&str) -> bool, only_those: bool) -> String {
    let paragraphs: Vec<_> =
        text.split("\n\n").map(|part| part.trim_matches('\n')).filter(|paragraph| !paragraph.is_empty()).collect();
    let mut order: Vec<_> = (0..paragraphs.len())
        .filter(|index| !only_those || text.len() < LONGEST || *index == 0 || speaks(paragraphs[*index]))
        .collect();
    order.sort_by_key(|index| !speaks(paragraphs[*index]));
    let mut length = 0;
    let fits = |at: &usize| {
        length += paragraphs[*at].len().min(LONGEST);
        length <= LONGEST
    };
    let kept: BTreeSet<_> = order.into_iter().take_while(fits).collect();
    let shown = (0..paragraphs.len())
        .map(|at| if kept.contains(&at) { text::cut(paragraphs[at], LONGEST) } else { "[… cut …]".into() });
    let mut shown: Vec<_> = shown.collect();
    shown.dedup();
    shown.join("\n\n")
}

pub(crate) fn commits(state: &State, target: &FoundNode) -> Option<Excerpt> {
    let source = &target.source;
    let lines = &target.node().lines;
    let log = state.base().last_changes(&source.path, &source.bytes, *lines.start(), *lines.end())?;
    Some(Excerpt::new("the commits that last changed it, from git".into(), log))
}

impl DocsSource {
    /// Asks this source about `topic`, and about the `unknown` names, which the project does not define.
    pub(crate) fn consult(&self, base: &State, topic: &str, unknown: &[String], cancel: &Cancel) -> Vec<Excerpt> {
        match self {
            Self::Repository { name, state, index } => {
                let graph = index.graph(state);
                let meant = |dotted: &String| {
                    let tails = [0].into_iter().chain(dotted.match_indices('.').map(|(dot, _)| dot + 1));
                    tails.map(|at| graph.look_up(&dotted[at..])).find(|ids| (1..=2).contains(&ids.len()))
                };
                let ids: BTreeSet<_> = unknown.iter().filter_map(meant).flatten().collect();
                let found = ids.into_iter().take(8).filter_map(|id| index.found(&graph, id));
                found
                    .filter_map(|definition| {
                        Excerpt::of(&definition, &format!("it uses, from the repository {name}"), 25)
                    })
                    .collect()
            }
            Self::Mcp { command, tool, argument, sandbox, peer } => {
                let deadline = cancel.after(Duration::from_secs(30));
                let ask = |peer: &mut ServerProcess, method: &str, params| {
                    let response = peer.client.request(method, &params, &deadline, &mut |_| Some(json!({})))?;
                    response.map_err(|error| ServerError::Refused(Reason::new(&error["message"])))
                };
                let mut peer = peer.0.lock();
                let peer = peer.get_or_insert_with(|| {
                    let mut peer =
                        ServerProcess::start(sandbox, &State::of(base.base().clone()), command, &[], Framing::Lines)?;
                    let client = json!({ "name": "switchback", "version": env!("CARGO_PKG_VERSION") });
                    ask(
                        &mut peer,
                        "initialize",
                        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
                    )?;
                    peer.client.notify("notifications/initialized", json!({}));
                    Ok(peer)
                });
                let words = [topic].into_iter().chain(unknown.iter().take(8).map(String::as_str));
                let query = words.collect::<Vec<_>>().join(" ");
                let call = json!({ "name": tool, "arguments": { argument: query } });
                let result =
                    peer.as_mut().map_err(|error| error.clone()).and_then(|client| ask(client, "tools/call", call));
                let said = result.inspect_err(|error| *peer = Err(error.clone())).map(|result| {
                    let texts =
                        result["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
                    let text = text::cut(&texts.collect::<Vec<_>>().join("\n"), LONGEST);
                    if result["isError"] == true { format!("[unavailable: {text}]") } else { text }
                });
                let said = said.unwrap_or_else(|error| format!("[unavailable: {}]", Problem::of(&error)));
                vec![Excerpt::new(format!("the tool `{tool}` of the MCP server `{}` says", command.join(" ")), said)]
            }
        }
    }
}
