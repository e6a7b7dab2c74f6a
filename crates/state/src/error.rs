//! What can go wrong with a work tree, a commit or a patch.

use std::path::PathBuf;

use switchback_error::{Reason, SystemError};
use switchback_text as text;

pub(crate) type Result<T, E = StateError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StateError {
    #[error("cannot open the folder {}", path.display())]
    NoFolder { path: PathBuf, source: Reason },
    #[error("{} holds more than {limit} files", root.display())]
    TooManyFiles { root: PathBuf, limit: usize },
    #[error("cannot copy the work tree into {}", into.display())]
    CannotCopy { into: PathBuf, source: Reason },
    #[error("stopped while reading the work tree")]
    Cancelled,

    #[error("{} is not a git repository", root.display())]
    NotARepository { root: PathBuf, needed_for: GitUse },
    #[error("git cannot open the repository of {}", root.display())]
    RepositoryRefused { root: PathBuf, needed_for: GitUse, source: Reason },
    #[error("git failed in {}", dir.display())]
    Git { dir: PathBuf, source: Reason },
    #[error("git does not have the file {0}")]
    MissingObject(String),
    #[error("the repository has no commit to compare with")]
    NoCommit,
    #[error("there is no revision `{0}`")]
    NoRevision(String),
    #[error("HEAD and `{name}` have no commit in common")]
    NoMergeBase {
        name: String,
        #[source]
        shallow: Option<Reason>,
    },
    #[error("nothing differs from the base, but the clone is shallow and may lack the real one")]
    ShallowClone,
    #[error("cannot list the commits of `{range}`")]
    BadRange { range: String, source: Reason },
    #[error("there is no commit in `{0}`")]
    EmptyRange(String),

    #[error("the patch is empty")]
    EmptyPatch,
    #[error("the patch is in UTF-16, which git cannot apply")]
    Utf16Patch,
    #[error("the patch does not apply")]
    PatchDoesNotApply { has_colour_codes: bool, source: Reason },
    /// The patch changes something that no state can hold.
    #[error("the patch cannot be used")]
    OpaquePatch(#[source] Reason),
    #[error("the patch conflicts with what has changed since the run began, so nothing was written")]
    Conflict(#[source] Reason),

    #[error("HEAD already is as the patch leaves it, so there is nothing to commit")]
    NothingToCommit,
    #[error("{0} belongs to a submodule or a nested repository")]
    InNestedRepository(String),
    #[error("the patch changes {0}, which is not committed")]
    NotCommitted(String),
    #[error("the patch overlaps uncommitted changes to {0}")]
    OverlapsUncommitted(String),
    #[error(transparent)]
    System(#[from] SystemError),
}

/// What a git repository is needed for.
#[derive(Debug, Clone, Copy)]
pub enum GitUse {
    ComparingWithBase,
    ListingCommits,
    Bisecting,
}

impl StateError {
    pub(crate) fn conflict(places: Vec<String>) -> Self {
        Self::Conflict(Reason::new(text::list_truncated(places)))
    }

    /// Returns git's own message if git failed, or else this error's message.
    pub(crate) fn into_reason(self) -> Reason {
        match self {
            Self::Git { source, .. } => source,
            other => Reason::new(switchback_error::Problem::of(&other)),
        }
    }
}
