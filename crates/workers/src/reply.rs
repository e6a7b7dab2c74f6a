//! Reads what a command or a model wrote.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use switchback_error::Problem;
use switchback_events::{Edit, RepoPath};
use switchback_languages::{Language, NodeKind};
use switchback_secrets::{mask, unmask};
use switchback_text as text;

use crate::{Change, Hypothesis, Proposal, Reply, Request};

/// A reply that is a JSON object.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Structured {
    #[serde(default)]
    edits: Vec<Change>,
}

/// Turns a worker's output into a reply. `text` is the node's new source, a JSON object, or empty.
pub(crate) fn interpret(request: &Request<'_>, worker: &str, text: &str) -> Reply {
    let text = text.trim_start_matches('\u{feff}');
    if request.diagnose {
        return Reply::Hypotheses(hypotheses(request, text));
    }
    // A region of a JSON file also starts with `{`, and must not be mistaken for the protocol's object.
    let is_data = || request.node.kind == NodeKind::Region && !text.contains("\"edits\"");
    let edits = match text.trim_start().chars().next() {
        None => Ok(Vec::new()),
        Some('{') if !is_data() => match serde_json::from_str::<Structured>(text) {
            Ok(Structured { edits }) => edits
                .iter()
                .map(|change| edits_for(request, change))
                .collect::<Result<Vec<_>, _>>()
                .map(|edits| edits.concat()),
            Err(error) => Err(format!("it is not the JSON object that the protocol describes ({error})")),
        },
        Some(_) => {
            request.source.rewrite(request.node, &unmask(text, &request.code())).map_err(|refusal| refusal.to_string())
        }
    };
    match edits {
        Ok(edits) if edits.is_empty() => Reply::Proposals(Vec::new()),
        Ok(edits) => Reply::Proposals(vec![Proposal { edits, label: format!("rewritten by {worker}"), size: 0.0 }]),
        Err(why) => Reply::Fault(
            Problem::new(format!("the reply of {worker} could not be used"))
                .cause(format!("{why}: {:?}", text::cut(&mask(text.trim()), 200)))
                .hint("a worker must print the node's new source and nothing else"),
        ),
    }
}

fn edits_for(request: &Request<'_>, change: &Change) -> Result<Vec<Edit>, String> {
    let path = change.path.as_deref().map_or(request.source.path.as_path(), RepoPath::new);
    let content = request.files.read(path);
    let source = request.files.source(path);
    let shown = request.code();
    let file = String::from_utf8_lossy(content.as_deref().unwrap_or_default());
    let restored = |text: &str| unmask(&unmask(text, &shown), &file);
    let change =
        Change { source: restored(&change.source), old: change.old.as_deref().map(restored), ..change.clone() };
    match (&change.symbol, &change.after, &change.old, &source) {
        (None, None, None, _) if change.path.is_none() => {
            request.source.rewrite(request.node, &change.source).map_err(|refusal| refusal.to_string())
        }
        (None, None, None, Some(source)) if request.is_building => {
            source.merge_reply(&change.source).map_err(|refusal| refusal.to_string())
        }
        _ => change.edits(
            path,
            content.as_deref(),
            source.as_deref(),
            (path == request.source.path).then_some(request.node),
        ),
    }
}

/// Parses hypotheses from the JSON object that the protocol describes, or else takes one from each paragraph or list
/// item.
fn hypotheses(request: &Request<'_>, text: &str) -> Vec<Hypothesis> {
    static ITEM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(?:\d+[.)]|[-*]) +|\n\s*\n").expect("a valid pattern"));
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Written {
        Many { hypotheses: Vec<Written> },
        List(Vec<Written>),
        Words(String),
        One(Hypothesis),
    }
    let object = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    let json = [Some(text), object].into_iter().flatten().find_map(|json| serde_json::from_str(json).ok());
    let mut written = match json {
        Some(Written::Many { hypotheses } | Written::List(hypotheses)) => hypotheses,
        Some(Written::One(hypothesis)) if !hypothesis.cause.is_empty() => vec![Written::One(hypothesis)],
        // A worker that treats every task as a rewrite has sent code. That is an attempt, so it must not reach a
        // prompt.
        _ if text.trim_start().starts_with('{') || defines(text, request.node.name()) => Vec::new(),
        _ => ITEM
            .split(text)
            .filter(|part| !part.trim_end().ends_with(':'))
            .map(|part| Written::Words(part.into()))
            .collect(),
    };
    written.truncate(8);
    let short = |text: &str| text::cut(&text.split_whitespace().collect::<Vec<_>>().join(" "), 500);
    let plain = written.into_iter().filter_map(|entry| match entry {
        Written::Words(cause) => Some(Hypothesis { cause: short(&cause), ..Hypothesis::default() }),
        Written::One(hypothesis) => {
            let symbols = hypothesis.symbols.iter().take(5).map(|symbol| short(symbol)).collect();
            Some(Hypothesis { cause: short(&hypothesis.cause), change: short(&hypothesis.change), symbols })
        }
        _ => None,
    });
    plain.filter(|hypothesis| !hypothesis.cause.is_empty()).collect()
}

/// Whether `code` seems to contain a definition of `name`.
pub(crate) fn defines(code: &str, name: &str) -> bool {
    if !code.contains(name) {
        return false;
    }
    let name = regex::escape(name);
    let keyword = Language::any_pattern(|language| language.syntax.headings);
    let heading = format!(
        r"(?m)^[ \t\w()]*\b{keyword} +{name} *([(<:={{\[]|extends|$)|\b{name}\(.*\{{\s*$|^\s*{name} *(:.*)?=[^=]"
    );
    Regex::new(&heading).is_ok_and(|pattern| pattern.is_match(code))
}
