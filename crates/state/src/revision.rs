//! An earlier commit, as a state of the pinned work tree.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use switchback_events::{Error, Result};

use crate::git::Git;
use crate::{Base, Files, State};

const DEEPEN: &str = "run `git fetch --unshallow`, or check out with `fetch-depth: 0`";

pub struct Revision {
    pub commit: String,
    pub state: State,
    /// Paths that differ in a way that no state can hold, such as symbolic links. `state` has the work tree's.
    pub opaque: Vec<String>,
}

impl Revision {
    /// Where the work tree parted from `name`: by default from the repository's main branch, or else from `HEAD`.
    pub fn read(base: &Arc<Base>, name: Option<&str>) -> Result<Self> {
        base.project.need_git("give the change as a file, with --patch; `check --all` needs no base")?;
        let git = git(base);
        let untracked = git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let revision = Self::without(base, &git, merge_base(&git, name)?, untracked)?;
        // In CI that would pass every pull request.
        if name.is_none() && revision.state.changes().is_empty() && is_shallow(&git) {
            let error = Error::new("nothing differs from the base, but the clone is shallow and may lack the real one");
            return Err(error.hint(format!("{DEEPEN}; then name the base with --base")));
        }
        Ok(revision)
    }

    /// As a checkout of `commit` would leave the work tree: with its untracked files.
    pub fn checked_out(base: &Arc<Base>, commit: &str) -> Result<Self> {
        Self::without(base, &git(base), commit.into(), Vec::new())
    }

    fn without(base: &Arc<Base>, git: &Git, commit: String, untracked: Vec<PathBuf>) -> Result<Self> {
        // Git does not look at a file that is marked as unchanged.
        let marked = git
            .paths(&["ls-files", "-z", "-v"])?
            .into_iter()
            .filter_map(|it| Some(it.to_str()?.split_once(' ').filter(|it| it.0 != "H")?.1.into()));
        let mut paths: BTreeSet<_> = marked.filter(|path: &PathBuf| base.tree.join(path).exists()).collect();
        paths.extend(git.paths(&[
            "diff-index",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules",
            &commit,
            "--",
        ])?);
        paths.extend(untracked);
        paths.retain(|path| {
            !base.shared.iter().any(|shared| path.starts_with(shared))
                && !path.components().any(|it| it.as_os_str() == "__pycache__")
        });

        let listing = git.run(["ls-tree", "-r", "-z", &commit])?;
        let (start, mut opaque, mut blobs) = (State::of(base.clone()), Vec::new(), Vec::new());
        for row in String::from_utf8_lossy(&listing).split('\0') {
            let Some((about, path)) = row.split_once('\t').filter(|(_, path)| paths.remove(std::path::Path::new(path)))
            else {
                continue;
            };
            match about.split(' ').collect::<Vec<_>>()[..] {
                [mode @ ("100644" | "100755"), _, blob]
                    if base.mode(path).is_some() || start.check_new(path, [].into_iter()).is_ok() =>
                {
                    blobs.push((path.to_owned(), if mode == "100755" { 0o755 } else { 0o644 }, blob.to_owned()));
                }
                ["120000", _, blob]
                    if base.tree.join(path).read_link().ok().map(|it| it.into_os_string())
                        == git.line(&["cat-file", "blob", blob]).ok() => {}
                ["160000", ..] => {}
                _ => opaque.push(path.to_owned()),
            }
        }
        opaque.extend(
            paths
                .iter()
                .filter(|path| base.tree.join(path).is_symlink())
                .map(|path| path.to_string_lossy().into_owned()),
        );
        let mut files: Files = paths.iter().filter_map(|path| Some((path.to_str()?.to_owned(), None))).collect();
        let contents = git.blobs(&Vec::from_iter(blobs.iter().map(|it| it.2.as_str())))?;
        files.extend(blobs.into_iter().zip(contents).map(|((path, mode, _), content)| (path, Some((content, mode)))));
        Ok(Self { commit, state: start.with(files), opaque })
    }
}

/// `HEAD` and the commits before it along first parents.
pub struct Ancestry {
    /// Hashes and subjects, the latest first.
    pub commits: Vec<(String, String)>,
    /// The clone lacks the commits before the last.
    pub is_cut: bool,
    /// The branch that is checked out.
    pub branch: Option<String>,
}

impl Ancestry {
    /// Back to the commit `oldest` if there is one, and else up to `most` commits.
    pub fn read(base: &Base, oldest: Option<&str>, most: usize) -> Result<Self> {
        let git = git(base);
        let log = |more: &[&str]| {
            let listed =
                git.run([&["log", "--first-parent", "--no-show-signature", "--format=%H %s"], more, &["--"]].concat())?;
            let commit = |line: &str| line.split_once(' ').map(|(hash, subject)| (hash.into(), subject.into()));
            Ok(Vec::from_iter(String::from_utf8_lossy(&listed).lines().filter_map(commit)))
        };
        let head = merge_base(&git, Some("HEAD"))?;
        let commits: Result<_> = match oldest.map(|it| merge_base(&git, Some(it))).transpose()? {
            Some(oldest) => {
                log(&[&format!("{oldest}..{head}")]).and_then(|it| Ok([it, log(&["-1", &oldest])?].concat()))
            }
            None => log(&[&format!("--max-count={most}"), &head]),
        };
        let branch =
            git.line(&["symbolic-ref", "--quiet", "--short", "HEAD"]).ok().and_then(|it| it.into_string().ok());
        commits.map(|commits| Self {
            is_cut: oldest.is_none() && commits.len() < most && is_shallow(&git),
            commits,
            branch,
        })
    }
}

fn git(base: &Base) -> Git {
    Git::at(&base.project.root).without_filters().env("GIT_NO_REPLACE_OBJECTS", "1")
}

fn merge_base(git: &Git, name: Option<&str>) -> Result<String> {
    let text = |args: &[&str]| git.line(args).ok().map(|line| line.to_string_lossy().into_owned());
    let resolve =
        |name: &str| text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]);
    let head = resolve("HEAD").ok_or_else(|| {
        Error::new("the repository has no commit to compare with").hint("commit the base first, or use --patch")
    })?;
    let usual = ["origin/HEAD", "main", "master", "origin/main", "origin/master", "trunk"];
    let name = name.or(usual.into_iter().find(|name| resolve(name).is_some())).unwrap_or("HEAD");
    let other = resolve(name).ok_or_else(|| {
        Error::new(format!("there is no revision `{name}`")).hint("check the name; in CI, fetch that branch first")
    })?;
    text(&["merge-base", &head, &other]).ok_or_else(|| {
        let error = Error::new(format!("HEAD and `{name}` have no commit in common"));
        match is_shallow(git) {
            true => error.cause("the clone is shallow").hint(DEEPEN),
            false => error.hint("name the commit that the work started from, with --base"),
        }
    })
}

fn is_shallow(git: &Git) -> bool {
    git.line(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}
