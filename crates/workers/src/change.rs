//! One edit, in the JSON form that a worker or a client sends.

use serde::{Deserialize, Serialize};
use switchback_events::{Edit, RepoPath};
use switchback_languages::{Node, Source};

/// With none of `symbol`, `after` and `old`, the source is a whole file.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Change {
    /// The file to change, relative to the root of the repository.
    pub path: Option<String>,
    /// The definition to replace, such as `Parser.parse`, or, with an empty source, to delete.
    pub symbol: Option<String>,
    /// The definition after which the source goes.
    pub after: Option<String>,
    /// The text to replace, which must occur once.
    pub old: Option<String>,
    /// The new code, at any indentation. Imports may come first.
    pub source: String,
}

impl Change {
    /// Converts this change into edits of the file at `path`, whose `content` is `None` if it does not exist. If
    /// several nodes have the same symbol, `preferred` is chosen.
    #[doc(hidden)]
    pub fn edits(
        &self,
        path: &RepoPath,
        content: Option<&[u8]>,
        source: Option<&Source>,
        preferred: Option<&Node>,
    ) -> Result<Vec<Edit>, String> {
        let find = |source: &Source, symbol: &str| {
            let found = preferred.into_iter().chain(&source.nodes).find(|node| node.symbol == symbol);
            found.cloned().ok_or(format!("{path} has no symbol `{symbol}`"))
        };
        let edit = |range, text: String| vec![Edit { path: path.to_owned(), range, text: text.into() }];
        let new = &self.source;
        match (&self.symbol, &self.after, &self.old, content, source) {
            (None, None, None, None, _) => Ok(edit(0..0, new.clone())),
            (.., None, _) => Err(format!("{path} is not a file of the project")),
            (Some(symbol), None, None, _, Some(source)) => {
                source.rewrite(&find(source, symbol)?, new).map_err(|refusal| refusal.to_string())
            }
            (None, Some(symbol), None, _, Some(source)) => {
                source.insert_after(&find(source, symbol)?, new).map_err(|refusal| refusal.to_string())
            }
            (None, None, Some(old), Some(content), _) => {
                let crlf = content.windows(2).any(|pair| pair == b"\r\n");
                let styled =
                    |text: &str| if crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.to_owned() };
                let old = styled(old);
                let places: Vec<_> =
                    (0..content.len()).filter(|at| content[*at..].starts_with(old.as_bytes())).take(2).collect();
                let [at] = places[..] else { return Err(format!("`old` must occur exactly once in {path}")) };
                Ok(edit(at..at + old.len(), styled(new)))
            }
            _ => Err(format!(
                "an edit of {path} needs exactly one of `symbol`, `after` and `old`, and the first two need a grammar"
            )),
        }
    }
}
