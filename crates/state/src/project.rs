use std::path::{Path, PathBuf};

use switchback_error::Reason;
use switchback_events::{RepoPath, RepoPathBuf};

use crate::error::Result;
use crate::git::Git;
use crate::{GitUse, StateError};

/// Where the user's code is. All paths are absolute, with symbolic links resolved.
#[derive(Debug, Clone)]
pub struct Project {
    /// The root of the git work tree, or the project's folder outside git. Paths in states and patches are relative to
    /// it.
    pub root: PathBuf,
    /// The nearest folder with a project file, at or above the current directory.
    pub dir: PathBuf,
    /// The user's current directory.
    pub cwd: PathBuf,
    /// The folder that git shares between work trees. `None` outside git.
    pub git_dir: Option<PathBuf>,
}

impl Project {
    /// The project whose own folder is `dir`.
    pub fn at(dir: &Path) -> Result<Self> {
        Self::locate(dir, &|_| None)
    }

    /// Finds the project that contains `start`. `choose` gets the candidate folders (`start` and its ancestors, nearest
    /// first) and returns the index of the project's folder.
    pub fn locate(start: &Path, choose: &dyn Fn(&[&Path]) -> Option<usize>) -> Result<Self> {
        let unusable =
            |cause: &dyn std::fmt::Display| StateError::NoFolder { path: start.into(), source: Reason::new(cause) };
        let cwd = start.canonicalize().map_err(|cause| unusable(&cause))?;
        if !cwd.is_dir() {
            return Err(unusable(&"it is a file"));
        }
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let is_project = |dir: &Path| dir.parent().is_some() && Some(dir) != home.as_deref();
        // A repository of dotfiles in the home folder is not the repository of every project below it.
        let repository = repository(&cwd).filter(|(top, _)| *top == cwd || is_project(top));
        let within = |dir: &&Path| repository.as_ref().map_or(is_project(dir), |(top, _)| dir.starts_with(top));
        let folders: Vec<_> = cwd.ancestors().take_while(within).collect();
        let dir = choose(&folders).map_or(cwd.clone(), |index| folders[index].to_owned());
        Ok(match repository {
            Some((root, git_dir)) => Self { root, dir, cwd, git_dir: Some(git_dir) },
            None => Self { root: dir.clone(), dir, cwd, git_dir: None },
        })
    }

    /// Fails unless the project is in a repository that git can open.
    pub fn need_git(&self, needed_for: GitUse) -> Result<()> {
        if self.git_dir.is_some() {
            return Ok(());
        }
        let root = self.root.clone();
        Err(match top(&self.cwd).and_then(|_| Git::at(&self.cwd).line(&["rev-parse", "--git-dir"]).err()) {
            Some(refusal) => StateError::RepositoryRefused { root, needed_for, source: refusal.into_reason() },
            None => StateError::NotARepository { root, needed_for },
        })
    }

    /// Returns the user's name from git's configuration, or else from the system.
    pub fn user(&self) -> String {
        let setting = |key| Some(Git::at(&self.cwd).line(&["config", key]).ok()?.to_string_lossy().into_owned());
        let known = [setting("user.name"), setting("user.email").map(|email| format!("<{email}>"))];
        let known = Some(Vec::from_iter(known.into_iter().flatten()).join(" ")).filter(|name| !name.is_empty());
        let named = known.or_else(|| std::env::var("USER").or(std::env::var("LOGNAME")).ok());
        named.unwrap_or_else(|| format!("user {}", rustix::process::getuid().as_raw()))
    }

    /// Makes `path` relative to the root. `None` if it is outside the root or is not valid UTF-8.
    pub fn relative(&self, path: &Path) -> Option<RepoPathBuf> {
        RepoPath::from_std(path.strip_prefix(&self.root).ok()?).map(RepoPath::to_owned)
    }
}

fn top(cwd: &Path) -> Option<&Path> {
    cwd.ancestors().find(|dir| dir.join(".git").exists())
}

/// The top of the work tree and the common git folder. A folder that its repository ignores is not part of it.
fn repository(cwd: &Path) -> Option<(PathBuf, PathBuf)> {
    let top = top(cwd)?;
    let git = Git::at(cwd);
    let common = cwd.join(git.line(&["rev-parse", "--git-common-dir"]).ok()?).canonicalize().ok()?;
    let ignored = top != cwd && git.run(["check-ignore", "--quiet", "."]).is_ok();
    (!ignored).then(|| (top.to_owned(), common))
}
