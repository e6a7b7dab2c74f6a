//! An earlier commit, as a state of the pinned work tree.

use std::collections::BTreeSet;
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
        if base.project.git_dir.is_none() {
            return Err(Error::new(format!(
                "{} is not a git repository, so there is no base to compare with",
                base.project.root.display()
            ))
            .hint("give the change as a file, with --patch; `check --all` needs no base"));
        }
        let git = Git::at(&base.project.root).without_filters().env("GIT_NO_REPLACE_OBJECTS", "1");
        let commit = merge_base(&git, name)?;
        // Git does not look at a file that is marked as unchanged.
        let marked = git
            .paths(&["ls-files", "-z", "-v"])?
            .into_iter()
            .filter_map(|it| Some(it.to_str()?.split_once(' ').filter(|it| it.0 != "H")?.1.into()));
        let mut paths: BTreeSet<_> = marked.filter(|path: &std::path::PathBuf| base.tree.join(path).exists()).collect();
        paths.extend(git.paths(&[
            "diff-index",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules",
            &commit,
            "--",
        ])?);
        paths.extend(git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?);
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
        let state = start.with(files);
        // In CI that would pass every pull request.
        if name.is_none() && state.changes().is_empty() && is_shallow(&git) {
            let error = Error::new("nothing differs from the base, but the clone is shallow and may lack the real one");
            return Err(error.hint(format!("{DEEPEN}; then name the base with --base")));
        }
        Ok(Self { commit, state, opaque })
    }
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
