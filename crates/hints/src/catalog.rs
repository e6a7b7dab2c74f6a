//! The hint for each error of the libraries.

use switchback_architecture::UnmatchedPatterns;
use switchback_cancel::Cancelled;
use switchback_error::{Problem, SystemError};
use switchback_judge::JudgeError;
use switchback_perception::{RenameError, RenameRefusal, ServerError};
use switchback_runners::RunnerError;
use switchback_sandbox::{ALLOW_NAMESPACES, SandboxError};
use switchback_state::{GitUse, StateError};
use switchback_store::StoreError;
use switchback_text as text;
use switchback_workers::WorkerError;

use crate::Error;

const DEEPEN: &str = "run `git fetch --unshallow`, or check out with `fetch-depth: 0`";

fn plain(error: &dyn std::error::Error) -> Error {
    Problem::of(error).into()
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        let otherwise = |needed_for: &GitUse| match needed_for {
            GitUse::ComparingWithBase => "give the change as a file, with --patch; `check --all` needs no base",
            GitUse::ListingCommits => "name a run of `build` in place of the range",
            GitUse::Bisecting => "use `switchback fix`, which needs no commits",
        };
        let hint = match &error {
            StateError::NoFolder { .. } => "run switchback in your project, or name its folder with -C",
            StateError::TooManyFiles { .. } => {
                "run switchback in the project's own folder, or add the bulky folders to .gitignore"
            }
            StateError::CannotCopy { .. } => {
                "free some disk space, or set SWITCHBACK_HOME to a folder that you can write"
            }
            StateError::NotARepository { needed_for, .. } => &format!("run `git init`, or {}", otherwise(needed_for)),
            StateError::RepositoryRefused { needed_for, .. } => {
                &format!("make `git status` work there, or {}", otherwise(needed_for))
            }
            StateError::MissingObject(_) => "run `git fetch`",
            StateError::NoCommit => "commit the base first, or use --patch",
            StateError::NoRevision(_) => "check the name; in CI, fetch that branch first",
            StateError::NoMergeBase { shallow: Some(_), .. } => DEEPEN,
            StateError::NoMergeBase { shallow: None, .. } => "name the commit that the work started from, with --base",
            StateError::ShallowClone => &format!("{DEEPEN}; then name the base with --base"),
            StateError::BadRange { .. } => "name a revision, or a range such as v1.0..HEAD",
            StateError::EmptyRange(_) => "write a range as OLD..NEW",
            StateError::EmptyPatch => "check the command that wrote it",
            StateError::Utf16Patch => "have git write the file itself, with `git diff --output=FILE`",
            StateError::PatchDoesNotApply { has_colour_codes: true, .. } => {
                "some of its lines have colour codes; make it with `git diff --no-color`"
            }
            StateError::PatchDoesNotApply { has_colour_codes: false, .. } => {
                "make it against the work tree as it stands, with paths from the top of the repository"
            }
            StateError::OpaquePatch(_) => "take that file out of the patch",
            // What to do about these depends on the command, which adds its own hint.
            StateError::Cancelled
            | StateError::Git { .. }
            | StateError::Conflict(_)
            | StateError::NothingToCommit
            | StateError::InNestedRepository(_)
            | StateError::NotCommitted(_)
            | StateError::OverlapsUncommitted(_)
            | StateError::System(_) => return plain(&error),
        };
        plain(&error).hint(hint)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let hint = match &error {
            StoreError::Unusable { .. } => {
                "if the disk is full, free some space; if the file is damaged, move it away; \
                 or set SWITCHBACK_HOME to another folder"
            }
            StoreError::NewerFormat { .. } => "upgrade switchback, or set SWITCHBACK_HOME to another folder",
            StoreError::StillRunning(_) => "wait for it to end",
            StoreError::BrokenChain { run, .. } => {
                &format!("`switchback audit {run}` gives what still holds; other runs are not affected")
            }
        };
        plain(&error).hint(hint)
    }
}

impl From<SandboxError> for Error {
    fn from(error: SandboxError) -> Self {
        let hint = match &error {
            SandboxError::OverlayRefused(_) => &format!("use `--backend portable`, or {ALLOW_NAMESPACES}"),
            SandboxError::CannotHideFiles => ALLOW_NAMESPACES,
            SandboxError::CannotConfineAgents => {
                "that takes user namespaces, Linux 6.2 with Landlock on, or macOS; use --model or --worker-cmd here"
            }
            SandboxError::CannotCopyState(_) => "if the disk is full, `switchback gc` frees some space",
            SandboxError::HelperDied(_) => "if the machine ran out of memory, lower --jobs",
            SandboxError::State(error) => return error.clone().into(),
            SandboxError::System(_) => return plain(&error),
        };
        plain(&error).hint(hint)
    }
}

impl From<RunnerError> for Error {
    fn from(error: RunnerError) -> Self {
        let hint = match &error {
            RunnerError::NoCommand { .. } => {
                "name the command after `--`, as in `switchback fix -- python -m pytest`, \
                 or set `[test] command` in switchback.toml"
            }
            RunnerError::NoProgram { .. } => {
                "install it, or create or activate the project's environment, or name another command after `--`"
            }
            RunnerError::NoToolchain { toolchain, program, .. } => {
                &format!("install {toolchain}, or put {program} on the PATH")
            }
            RunnerError::ToolFailed { .. } => "mend that, then try again",
            RunnerError::NoPythonEnvironment { command } => &format!("run `{command}` first"),
            RunnerError::PackagesReinstalled => "run the command again",
            RunnerError::Service(problem) => return problem.clone().into(),
            RunnerError::Sandbox(error) => return error.clone().into(),
            RunnerError::State(error) => return error.clone().into(),
            RunnerError::System(error) => return plain(error),
        };
        plain(&error).hint(hint)
    }
}

impl From<JudgeError> for Error {
    fn from(error: JudgeError) -> Self {
        let hint = match &error {
            JudgeError::NoTests { .. } => {
                "switchback needs a test to go by: write one, or name the command that runs yours after `--`"
            }
            JudgeError::UnknownTest { red, all, .. } if red.is_empty() => {
                &format!("the tests are {}", text::list_truncated(all))
            }
            JudgeError::UnknownTest { red, .. } => &format!("the red tests are {}", text::list_truncated(red)),
            JudgeError::GatePanicked(_) => "please report this, with the patch",
            JudgeError::Cancelled => "run it again",
            JudgeError::NoReport(problem) | JudgeError::NoReview(problem) => return problem.clone().into(),
            JudgeError::Runner(error) => return error.clone().into(),
            JudgeError::Sandbox(error) => return error.clone().into(),
            JudgeError::State(error) => return error.clone().into(),
            JudgeError::System(error) => return plain(error),
        };
        plain(&error).hint(hint)
    }
}

impl From<WorkerError> for Error {
    fn from(error: WorkerError) -> Self {
        let hint = match &error {
            WorkerError::UnknownProvider(_) => {
                "the providers are openai, openai-responses, anthropic, gemini, openrouter, azure and ollama; \
                 any OpenAI-compatible server is `--model openai/NAME --base-url URL`"
            }
            WorkerError::BadAddress(_) => "write it as in `--base-url http://127.0.0.1:8080/v1`",
            WorkerError::NoAddress { variable, .. } => &format!("set {variable}, or add --base-url"),
            WorkerError::UnknownEffort(_) => "the levels are none, minimal, low, medium, high, xhigh and max",
            WorkerError::NoKey { variable, .. } => &format!("set {variable}, or name a local server with --base-url"),
            WorkerError::WrongEmbeddings { .. } => "name a model that gives embeddings",
            WorkerError::NoAnswer(problem) => return problem.clone().into(),
            WorkerError::Sandbox(error) => return error.clone().into(),
            WorkerError::NoAgentSandbox | WorkerError::System(_) => return plain(&error),
        };
        plain(&error).hint(hint)
    }
}

impl From<RenameError> for Error {
    fn from(error: RenameError) -> Self {
        plain(&error).hint(match error.source {
            RenameRefusal::NotADefinition => "name a function, a type or a constant",
            RenameRefusal::NotAnIdentifier(_) => "give the new name alone, without its class",
            RenameRefusal::NameTaken(_) => "pick another name",
            RenameRefusal::WouldNotParse(_) => "pick a name that is no keyword",
            RenameRefusal::UnsureOfUses(_) | RenameRefusal::UnsureOfNamesake(_) => {
                "install this language's server and the project's dependencies, for their types"
            }
            RenameRefusal::FileWouldMove | RenameRefusal::UsedInMarkup(_) | RenameRefusal::ByServer { .. } => {
                "rename it in your editor"
            }
        })
    }
}

impl From<UnmatchedPatterns> for Error {
    fn from(error: UnmatchedPatterns) -> Self {
        plain(&error).hint(
            "write paths from that file's folder, with `/`, such as \"src/app/web/**\"; \
             `switchback check --propose` suggests some",
        )
    }
}

impl From<Cancelled> for Error {
    fn from(error: Cancelled) -> Self {
        plain(&error).hint("run it again")
    }
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        plain(&error)
    }
}

impl From<SystemError> for Error {
    fn from(error: SystemError) -> Self {
        plain(&error)
    }
}
