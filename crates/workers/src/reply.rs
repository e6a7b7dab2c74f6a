//! Reads what a command or a model wrote.

use serde::Deserialize;
use switchback_events::secrets::unmask;
use switchback_events::{Edit, Error, text};
use switchback_syntax::{Kind, Source};

use crate::{Proposal, Reply, Request};

/// A reply that is a JSON object.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Structured {
    #[serde(default)]
    edits: Vec<Change>,
    inspect: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    path: Option<String>,
    symbol: Option<String>,
    after: Option<String>,
    old: Option<String>,
    source: String,
}

/// `text` is the node's new source, a JSON object, or nothing.
pub(crate) fn interpret(request: &Request<'_>, worker: &str, text: &str) -> Reply {
    let text = text.trim_start_matches('\u{feff}');
    // A region of a JSON file starts like the protocol's object.
    let is_data = || request.node.kind == Kind::Region && !text.contains("\"edits\"") && !text.contains("\"inspect\"");
    let edits = match text.trim_start().chars().next() {
        None => Ok(Vec::new()),
        Some('{') if !is_data() => match serde_json::from_str::<Structured>(text) {
            Ok(Structured { inspect: Some(symbol), .. }) => return Reply::Ask(symbol),
            Ok(Structured { edits, .. }) => edits
                .iter()
                .map(|change| edits_for(request, change))
                .collect::<Result<Vec<_>, _>>()
                .map(|it| it.concat()),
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
            Error::new(format!("the reply of {worker} could not be used"))
                .cause(format!("{why}: {:?}", text::cut(text.trim(), 200)))
                .hint("a worker must print the node's new source and nothing else"),
        ),
    }
}

fn edits_for(request: &Request<'_>, change: &Change) -> Result<Vec<Edit>, String> {
    let path = change.path.as_deref().unwrap_or(&request.source.path);
    let (content, source) = (request.files.read(path), request.files.source(path));
    let (shown, file) = (request.code(), String::from_utf8_lossy(content.as_deref().unwrap_or_default()));
    let restored = |text: &str| unmask(&unmask(text, &shown), &file);
    let (new, old) = (restored(&change.source), change.old.as_deref().map(restored));
    let find = |source: &'_ Source, symbol: &str| {
        let asked_about = path == request.source.path && symbol == request.node.symbol;
        let found = asked_about.then_some(request.node).or(source.nodes.iter().find(|node| node.symbol == symbol));
        found.cloned().ok_or(format!("{path} has no symbol `{symbol}`"))
    };
    let edit = |range, text: String| Edit { path: path.to_owned(), range, text: text.into() };
    let edits = match (&change.symbol, &change.after, &old, &content, &source) {
        (Some(symbol), None, None, _, Some(source)) => {
            source.rewrite(&find(source, symbol)?, &new).map_err(|it| it.to_string())?
        }
        (None, Some(symbol), None, _, Some(source)) => {
            source.insert_after(&find(source, symbol)?, &new).map_err(|it| it.to_string())?
        }
        (None, None, Some(old), Some(content), _) => {
            let crlf = content.windows(2).any(|pair| pair == b"\r\n");
            let styled =
                |text: &str| if crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.to_owned() };
            let old = styled(old);
            let places: Vec<_> =
                (0..content.len()).filter(|at| content[*at..].starts_with(old.as_bytes())).take(2).collect();
            let [at] = places[..] else { return Err(format!("`old` must occur exactly once in {path}")) };
            vec![edit(at..at + old.len(), styled(&new))]
        }
        (None, None, None, _, _) if change.path.is_none() => {
            request.source.rewrite(request.node, &new).map_err(|it| it.to_string())?
        }
        (None, None, None, None, _) => vec![edit(0..0, new)],
        (.., None, _) => return Err(format!("{path} is not a file of the project")),
        _ => {
            return Err(format!(
                "an edit of {path} needs exactly one of `symbol`, `after` and `old`, and the first two need a grammar"
            ));
        }
    };
    Ok(edits)
}

/// The code in a model's reply: without its reasoning, and from the fenced block that defines `name`, if any does.
pub(crate) fn code_in(reply: &str, name: &str) -> String {
    let answer = reply.rsplit("</think>").next().unwrap_or(reply);
    let mut blocks: Vec<String> = Vec::new();
    let mut fence: Option<usize> = None;
    for line in answer.lines() {
        let depth = line.len() - line.trim_start().len();
        // A fence that is indented further belongs to a docstring.
        let is_fence = line.trim_start().starts_with("```") && fence.is_none_or(|open| depth <= open);
        match (is_fence, blocks.last_mut()) {
            (true, _) if fence.take().is_none() => (fence, ()) = (Some(depth), blocks.push(String::new())),
            (false, Some(block)) if fence.is_some() => *block += &format!("{line}\n"),
            _ => {}
        }
    }
    let defines = |block: &&String| {
        let heads = |line: &str| line.contains(&format!("{name}(")) && line.trim_end().ends_with('{');
        let words = ["def", "fn", "func", "function", "const", "class", "struct", "enum"];
        words.iter().any(|word| block.contains(&format!("{word} {name}"))) || block.lines().any(heads)
    };
    // A model that shows the old code first gives its answer last.
    blocks.iter().rfind(defines).or(blocks.first()).map_or(answer, String::as_str).to_owned()
}

#[cfg(test)]
mod tests {
    use super::code_in;

    #[test]
    fn code_is_found_among_prose_reasoning_and_other_blocks() {
        let code = "def f():\n    return 2\n";
        for reply in [
            code.to_owned(),
            format!("Here you go:\n```python\n{code}```\nUse it so:\n```\nf()\n```"),
            format!("<think>```\ndef f(): no\n```</think>```py\n{code}```"),
            format!("Before:\n```\ndef f():\n    return 1\n```\nAfter:\n```\n{code}"),
        ] {
            assert_eq!(code_in(&reply, "f"), code, "{reply}");
        }
    }
}
