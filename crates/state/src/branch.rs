use std::ffi::OsString;
use std::path::{Path, PathBuf};

use switchback_events::{Context, Error, Result};

use crate::git::Git;
use crate::{Base, Files, Project};

/// The address in switchback's commits.
pub const COMMITTER: &str = "switchback@localhost";

/// Where the repository stood when it was pinned, so that a fix can later be committed on top of exactly that.
pub struct Head {
    git: Git,
    /// `None` before the first commit.
    commit: Option<String>,
    /// Paths that may differ from `commit`.
    uncommitted: Vec<PathBuf>,
}

impl Head {
    /// `None` outside git.
    pub fn read(project: &Project) -> Result<Option<Self>> {
        if project.git_dir.is_none() {
            return Ok(None);
        }
        let git = Git::at(&project.root).without_filters();
        let commit = git.line(&["rev-parse", "--verify", "--quiet", "HEAD^{commit}"]).ok().map(hash);
        let mut uncommitted = git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        uncommitted.extend(match &commit {
            Some(commit) => git.paths(&["diff-index", "-z", "--name-only", "--ignore-submodules", commit, "--"])?,
            None => git.paths(&["ls-files", "-z"])?,
        });
        Ok(Some(Self { git, commit, uncommitted }))
    }

    /// For commits that are to be pushed.
    pub fn without_uncommitted_work(self) -> Self {
        Self { uncommitted: Vec::new(), ..self }
    }

    /// Points the branch `name` at a row of `commits`, each with its message. Uncommitted work, if any, is the commit
    /// before them. A branch that is there already is replaced only if its tip is switchback's and it is not checked out.
    /// The user's index, work tree and current branch are not touched.
    pub fn branch(&self, base: &Base, name: &str, commits: &[(Files, String)]) -> Result<()> {
        let nested = |path: &Path| path.ancestors().any(|dir| dir != "" && base.tree.join(dir).join(".git").exists());
        if let Some(path) = commits.iter().flat_map(|it| it.0.keys()).find(|path| nested(Path::new(path))) {
            return Err(Error::new(format!("{path} belongs to a submodule or a nested repository")));
        }
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut git = self.git.clone().env("GIT_INDEX_FILE", scratch.path().join("index"));
        for (variable, value) in [
            ("GIT_AUTHOR_NAME", "switchback"),
            ("GIT_COMMITTER_NAME", "switchback"),
            ("GIT_AUTHOR_EMAIL", COMMITTER),
            ("GIT_COMMITTER_EMAIL", COMMITTER),
        ] {
            git = git.env(variable, value);
        }
        let commit = |parent: &Option<String>, message: &str| -> Result<Option<String>> {
            let tree = hash(git.line(&["write-tree"])?);
            let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, &tree];
            if let Some(parent) = parent {
                if hash(git.line(&["rev-parse", &format!("{parent}^{{tree}}")])?) == tree {
                    return Ok(Some(parent.clone()));
                }
                args.extend(["-p", parent]);
            }
            Ok(Some(hash(git.line(&args)?)))
        };
        git.run(["read-tree", self.commit.as_deref().unwrap_or("--empty")])?;

        let kept = |path: &&PathBuf| !nested(path) && !base.shared.iter().any(|shared| path.starts_with(shared));
        let paths = self.uncommitted.iter().filter(kept).flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"]);
        let git_dir = self.git.line(&["rev-parse", "--absolute-git-dir"])?;
        let pinned = git.clone().inside(&base.tree).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &base.tree);
        pinned.feed(
            ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"],
            &paths.collect::<Vec<_>>().concat(),
        )?;
        let mut tip = commit(&self.commit, "Snapshot uncommitted work")?;

        for (files, message) in commits {
            for (path, file) in files {
                let Some((content, mode)) = file else {
                    git.run(["update-index", "--force-remove", "--", path])?;
                    continue;
                };
                let blob = git.feed(["hash-object", "-w", "--stdin", "--path", path], content)?;
                let mode = if mode & 0o100 != 0 { "100755" } else { "100644" };
                git.run(["update-index", "--add", "--cacheinfo", mode, String::from_utf8_lossy(&blob).trim(), path])?;
            }
            tip = commit(&tip, &message.replace('\0', ""))?;
        }
        let reference = format!("refs/heads/{name}");
        let old =
            hash(git.line(&["for-each-ref", "--format=%(objectname) %(committeremail)%(worktreepath)", &reference])?);
        let old = old.strip_suffix(&format!(" <{COMMITTER}>")).unwrap_or_default();
        git.run(["update-ref", &reference, &tip.unwrap_or_default(), old]).map(drop)
    }
}

fn hash(line: OsString) -> String {
    line.to_string_lossy().into_owned()
}
