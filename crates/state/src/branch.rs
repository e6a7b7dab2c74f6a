//! Creates the branch that holds a run's result: the patch on top of `HEAD`, and nothing else.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use switchback_error::Context;
use switchback_events::{FileChange, RepoPathBuf};

use crate::error::Result;
use crate::git::Git;
use crate::repository::Repository;
use crate::tree::{self, GitEntryKind, GitTree};
use crate::{Base, FileContents, Project, State, StateError, merge};

/// The email address in switchback's commits.
pub const COMMITTER: &str = "switchback@localhost";

/// The repository's `HEAD` when it was pinned, so that a fix can later be committed on top of exactly that commit.
pub struct Head {
    /// The commit's hash. `None` if the repository has no commit yet.
    commit: Option<String>,
}

/// One commit to make. Only the difference between its two sets of files goes into it.
#[derive(Clone)]
pub struct NewCommit {
    before: FileContents,
    after: FileContents,
    message: String,
    /// The commit to take submodule versions from, for submodules in which files change.
    submodules_from: Option<String>,
}

impl NewCommit {
    pub fn between(before: &State, after: &State, message: String) -> Self {
        let paths = before.differences(after);
        let files = |state: &State| paths.iter().map(|path| ((*path).to_owned(), state.file(path))).collect();
        Self { before: files(before), after: files(after), message, submodules_from: None }
    }

    /// Makes the commit move each submodule in which files change to its version in `commit`. Used for reverts.
    pub fn with_submodules_of(self, commit: &str) -> Self {
        Self { submodules_from: Some(commit.to_owned()), ..self }
    }

    /// Updates `tree` with the submodule versions from `submodules_from`, and returns the changes outside those
    /// submodules.
    fn move_submodules(&self, repository: &Repository, tree: &mut GitTree) -> Result<Self> {
        let mut rest = self.clone();
        let source = self.submodules_from.as_ref().map(|commit| repository.tree_of(commit)).transpose()?;
        for (folder, item) in source.into_iter().flatten().filter(|(_, item)| item.is_submodule()) {
            let is_inside = |path: &RepoPathBuf| path.is_in(&folder);
            if self.after.keys().any(is_inside) {
                rest.before.retain(|path, _| !is_inside(path));
                rest.after.retain(|path, _| !is_inside(path));
                tree.insert(folder, item);
            }
        }
        Ok(rest)
    }

    pub fn of_changes(changes: &[FileChange], message: String) -> Self {
        let mut commit =
            Self { before: FileContents::new(), after: FileContents::new(), message, submodules_from: None };
        for FileChange { path, created, removed, before, after, .. } in changes {
            commit.before.insert(path.clone(), (!created).then(|| (before.clone(), 0o644)));
            commit.after.insert(path.clone(), (!removed).then(|| (after.clone(), 0o644)));
        }
        commit
    }
}

impl Head {
    /// Reads the project's `HEAD`. Returns `None` outside git.
    pub fn read(project: &Project) -> Option<Self> {
        project.git_dir.as_ref().map(|_| Self { commit: Git::at(&project.root).head() })
    }

    /// The hash of the commit, if there is one.
    pub fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    /// Creates `commits` in order on top of this head, and returns the hash of the last. Fails if they depend on
    /// uncommitted work. The user's index, work tree and branches are not touched.
    pub fn commit_on_top(&self, base: &Base, commits: &[NewCommit]) -> Result<String> {
        let repository = Repository::open(base, &base.project.root)?.for_commits();
        let mut tree = self.commit().map(|commit| repository.tree_of(commit)).transpose()?.unwrap_or_default();
        let mut tip = self.commit.clone();
        for commit in commits {
            let mut next = tree.clone();
            let rest = commit.move_submodules(&repository, &mut next)?;
            let next = with_commit(base, &repository, &next, &rest)?;
            if next != tree {
                tip = Some(write_commit(&repository, &next, tip.as_deref(), &commit.message)?);
                tree = next;
            }
        }
        tip.filter(|tip| Some(tip.as_str()) != self.commit()).ok_or(StateError::NothingToCommit)
    }
}

/// Points the branch `name` at `commit`. An existing branch is replaced only if switchback made its tip and it is not
/// checked out.
pub fn point_branch(project: &Project, name: &str, commit: &str) -> Result<()> {
    let git = Git::at(&project.root);
    let reference = format!("refs/heads/{name}");
    let old = git.line(&["for-each-ref", "--format=%(objectname) %(committeremail)%(worktreepath)", &reference])?;
    let old = old.to_str().and_then(|old| old.strip_suffix(&format!(" <{COMMITTER}>"))).unwrap_or_default();
    git.run(["update-ref", &reference, commit, old]).map(drop)
}

/// Returns `tree` with the changes of `commit` applied, through the repository's clean filters.
fn with_commit(base: &Base, repository: &Repository, tree: &GitTree, commit: &NewCommit) -> Result<GitTree> {
    let paths: BTreeSet<PathBuf> = commit.after.keys().map(PathBuf::from).collect();
    for (path, before) in &commit.before {
        let committed = tree.get(Path::new(path));
        let is_nested = tree::is_in_submodule(tree, path.as_ref()) || base.is_in_nested_repository(path);
        if committed.is_none() && is_nested {
            return Err(StateError::InNestedRepository(path.to_string()));
        }
        if committed.map_or(before.is_some(), |item| !item.is_file()) {
            return Err(StateError::NotCommitted(path.to_string()));
        }
    }
    let committed: BTreeSet<_> = paths.iter().filter(|path| tree.contains_key(*path)).cloned().collect();
    let checkout = repository.check_out(tree, &committed)?;
    // A file on disk may differ in form from a checkout. It counts as unchanged if git would store the same blob.
    let mut started_from = tree.clone();
    repository.identify(&mut started_from, write_files(base, &commit.before)?.path(), &committed)?;

    let mut files = FileContents::new();
    for (path, after) in &commit.after {
        let before = commit.before.get(path).and_then(Option::as_ref);
        let Some(item) = tree.get(Path::new(path)) else {
            files.insert(path.clone(), after.clone());
            continue;
        };
        let at_head = fs::read(checkout.work_tree.join(path)).context(format_args!("cannot check out {path}"))?;
        let is_unchanged = started_from.get(Path::new(path)).is_some_and(|start| start.id == item.id)
            || before.is_some_and(|(content, _)| *content == at_head);
        let overlap = || StateError::OverlapsUncommitted(path.to_string());
        let content = match (before, after) {
            (_, None) if is_unchanged => None,
            (_, Some((new, _))) if is_unchanged || *new == at_head => Some(new.clone()),
            (Some((old, _)), Some((new, _))) => Some(merge(old, &at_head, new)?.map_err(|_| overlap())?),
            _ => return Err(overlap()),
        };
        let mode = match (before, after) {
            (Some((_, old)), Some((_, new))) if GitEntryKind::of_file(*old) != GitEntryKind::of_file(*new) => *new,
            _ => item.kind.permissions(),
        };
        files.insert(path.clone(), content.map(|content| (content, mode)));
    }
    let mut next = tree.clone();
    repository.add(&mut next, write_files(base, &files)?.path(), &paths)?;
    Ok(next)
}

fn write_files(base: &Base, files: &FileContents) -> Result<tempfile::TempDir> {
    let folder = base.scratch()?;
    for (path, file) in files {
        let Some((content, mode)) = file else { continue };
        let target = folder.path().join(path);
        fs::create_dir_all(target.parent().unwrap_or(folder.path()))
            .and_then(|()| fs::write(&target, content))
            .and_then(|()| fs::set_permissions(&target, Permissions::from_mode(mode | 0o600)))
            .context("cannot write a temporary file")?;
    }
    Ok(folder)
}

fn write_commit(repository: &Repository, tree: &GitTree, parent: Option<&str>, message: &str) -> Result<String> {
    let index = repository.index(tree, &tree.keys().cloned().collect())?;
    // A partial clone lacks blobs, and need not fetch them for this.
    let written = index.git.line(&["write-tree", "--missing-ok"])?.to_string_lossy().into_owned();
    let git = repository
        .git()
        .clone()
        .env("GIT_AUTHOR_NAME", "switchback")
        .env("GIT_COMMITTER_NAME", "switchback")
        .env("GIT_AUTHOR_EMAIL", COMMITTER)
        .env("GIT_COMMITTER_EMAIL", COMMITTER);
    let message = switchback_secrets::mask(message).replace('\0', "");
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", &message, &written];
    args.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
    Ok(git.line(&args)?.to_string_lossy().into_owned())
}
