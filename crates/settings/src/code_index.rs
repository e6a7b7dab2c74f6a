//! Builds the code index from the `[servers]` and `[[context.source]]` settings.

use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_hints::Result;
use switchback_perception::{CodeIndex, DocsSource, LanguageServers};
use switchback_sandbox::Sandbox;
use switchback_state::State;
use switchback_workspace::OpenProject;

use crate::Config;
use crate::config::ContextSource;

impl Config {
    /// Creates an index that may start the project's language servers and consult its external context sources.
    pub fn code_index(
        &self,
        state: &State,
        sandbox: &Arc<Sandbox>,
        servers: bool,
        cancel: &Cancel,
    ) -> Result<CodeIndex> {
        let mut index = CodeIndex::new(cancel);
        index.servers = servers.then(|| LanguageServers::new(sandbox.clone(), state, &self.servers(), cancel));
        for source in &self.context.source {
            index.libraries.push(match source.clone() {
                ContextSource::Mcp { command, tool, argument } => {
                    DocsSource::Mcp { command, tool, argument, sandbox: sandbox.clone(), peer: Default::default() }
                }
                ContextSource::Repository(name) => {
                    let other = OpenProject::open(&state.base().project.dir.join(&name));
                    let other = other.map_err(|error| {
                        error.hint("correct `repository` under `[[context.source]]` in switchback.toml")
                    })?;
                    DocsSource::Repository {
                        name,
                        state: State::of(other.pin(cancel)?),
                        index: Box::new(CodeIndex::new(cancel)),
                    }
                }
            });
        }
        Ok(index)
    }
}
