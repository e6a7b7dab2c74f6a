//! An earlier commit, as a state of the pinned work tree.

use std::path::Path;
use std::sync::Arc;

use switchback_error::Reason;

use crate::checkout::{Checkout, TreeOrigin};
use crate::error::Result;
use crate::git::Git;
use crate::work_tree::WorkTree;
use crate::{Base, GitUse, State, StateError, UnrepresentableChange};

/// The states of a commit and of the work tree, each as a fresh checkout would look. Both also have the files that git
/// ignores.
pub struct Revision {
    pub commit: String,
    pub state: State,
    pub work: State,
    pub opaque: Vec<UnrepresentableChange>,
}

impl Revision {
    /// Reads the merge base of `HEAD` and `name`. By default `name` is the repository's main branch, or else `HEAD`.
    pub fn read(base: &Arc<Base>, name: Option<&str>) -> Result<Self> {
        base.project.need_git(GitUse::ComparingWithBase)?;
        let git = git(base);
        let revision = Self::checked_out(base, &merge_base(&git, name)?)?;
        let is_same = revision.state.differences(&revision.work).is_empty() && revision.opaque.is_empty();
        // A shallow clone may lack the real base. In CI, the empty diff would then pass every pull request.
        if name.is_none() && is_same && is_shallow(&git) {
            return Err(StateError::ShallowClone);
        }
        Ok(revision)
    }

    pub fn checked_out(base: &Arc<Base>, commit: &str) -> Result<Self> {
        let work_tree = WorkTree::read(base, Path::new(""))?;
        let old = Checkout::of(&work_tree, &work_tree.repository.tree_of(commit)?, TreeOrigin::Commit)?;
        let mut new = Checkout::of(&work_tree, &work_tree.tree, TreeOrigin::WorkTree)?;
        // A file that has left the index and is now ignored is still on disk, but no checkout would have it.
        for path in old.files.keys().filter(|path| base.mode(path).is_none()) {
            new.files.insert(path.clone(), None);
        }
        let (state, opaque) = old.finish(base);
        Ok(Self { commit: commit.to_owned(), state, work: new.finish(base).0, opaque })
    }
}

/// `HEAD` and the commits before it along first parents.
pub struct Ancestry {
    /// Hashes and subjects, the latest first.
    pub commits: Vec<(String, String)>,
    /// Whether the list ends early because the clone is shallow.
    pub is_cut: bool,
    /// The branch that is checked out.
    pub branch: Option<String>,
}

impl Ancestry {
    /// Lists the commits back to `oldest` if it is given, or else at most `most` commits.
    pub fn read(base: &Base, oldest: Option<&str>, most: usize) -> Result<Self> {
        let git = git(base);
        let log = |more: &[&str]| {
            let listed =
                git.run([&["log", "--first-parent", "--no-show-signature", "--format=%H %s"], more, &["--"]].concat())?;
            let commit = |line: &str| line.split_once(' ').map(|(hash, subject)| (hash.into(), subject.into()));
            Ok(Vec::from_iter(String::from_utf8_lossy(&listed).lines().filter_map(commit)))
        };
        let head = merge_base(&git, Some("HEAD"))?;
        let commits: Result<_> = match oldest.map(|name| merge_base(&git, Some(name))).transpose()? {
            Some(oldest) => {
                log(&[&format!("{oldest}..{head}")]).and_then(|newer| Ok([newer, log(&["-1", &oldest])?].concat()))
            }
            None => log(&[&format!("--max-count={most}"), &head]),
        };
        let branch =
            git.line(&["symbolic-ref", "--quiet", "--short", "HEAD"]).ok().and_then(|name| name.into_string().ok());
        commits.map(|commits| Self {
            is_cut: oldest.is_none() && commits.len() < most && is_shallow(&git),
            commits,
            branch,
        })
    }
}

fn git(base: &Base) -> Git {
    Git::at(&base.project.root).env("GIT_NO_REPLACE_OBJECTS", "1")
}

fn merge_base(git: &Git, name: Option<&str>) -> Result<String> {
    let text = |args: &[&str]| git.line(args).ok().map(|line| line.to_string_lossy().into_owned());
    let resolve =
        |name: &str| text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]);
    let head = resolve("HEAD").ok_or(StateError::NoCommit)?;
    let usual = ["origin/HEAD", "main", "master", "origin/main", "origin/master", "trunk"];
    let name = name.or(usual.into_iter().find(|name| resolve(name).is_some())).unwrap_or("HEAD");
    let other = resolve(name).ok_or_else(|| StateError::NoRevision(name.into()))?;
    text(&["merge-base", &head, &other]).ok_or_else(|| StateError::NoMergeBase {
        name: name.into(),
        shallow: is_shallow(git).then(|| Reason::new("the clone is shallow")),
    })
}

fn is_shallow(git: &Git) -> bool {
    git.line(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}
