//! What can go wrong with a language server, a source of docs, or a rename.

use switchback_error::{Reason, SystemError};
use switchback_events::{NodeId, RepoPathBuf};
use switchback_rpc_client::RpcError;
use switchback_sandbox::SandboxError;
use switchback_state::StateError;
use switchback_text as text;

pub(crate) type Result<T, E = ServerError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ServerError {
    #[error("it refused to start")]
    RefusedToStart(#[source] Reason),
    #[error("it refused")]
    Refused(#[source] Reason),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Rpc(#[from] RpcError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    System(#[from] SystemError),
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot rename {node}")]
pub struct RenameError {
    pub node: NodeId,
    pub source: RenameRefusal,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum RenameRefusal {
    #[error("it is no definition in the symbol graph")]
    NotADefinition,
    #[error("`{0}` is not an identifier")]
    NotAnIdentifier(String),
    #[error("`{0}` is defined there already")]
    NameTaken(String),
    #[error("the graph cannot tell whether {} use it", text::list_truncated(.0))]
    UnsureOfUses(Vec<RepoPathBuf>),
    #[error("the graph cannot tell whether {0} has to follow")]
    UnsureOfNamesake(NodeId),
    #[error("its file would have to be renamed too")]
    FileWouldMove,
    #[error("the markup of {0} names it too")]
    UsedInMarkup(RepoPathBuf),
    #[error("{0} would not parse")]
    WouldNotParse(RepoPathBuf),
    #[error("{server} cannot rename it: {why}")]
    ByServer { server: String, why: Reason },
}
