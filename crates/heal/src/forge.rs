//! Pushes the branch of a `heal` and opens its pull request or issue, using `gh` or `glab` and the user's own login.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_events::Cause;
use switchback_hints::{Error, Result};
use switchback_runs::Run;
use switchback_sandbox::{Command, Exit, run_unconfined};
use switchback_secrets as secrets;
use switchback_state::COMMITTER;
use switchback_text as text;
use switchback_workspace::OpenProject;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Forge {
    GitHub,
    GitLab,
}

/// Options for [`publish`]. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PublishOptions {
    /// The git remote to push to. The default is `origin`.
    pub remote: Option<String>,
    /// The forge to use. The default is GitLab if the remote's address or the CI service suggests it, and otherwise
    /// GitHub.
    pub forge: Option<Forge>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Published {
    /// `pull request` or `issue`.
    pub kind: String,
    pub url: String,
    /// Whether an earlier run had opened it, so that it was updated rather than created.
    pub updated: bool,
}

struct Client<'a> {
    project: &'a OpenProject,
    is_gitlab: bool,
    /// The remote's address, without credentials.
    repository: String,
    cancel: &'a Cancel,
}

/// Opens a pull request for the run's remedy, or an issue if it has none. Each red branch has at most one open pull
/// request and one open issue, which later runs update. Returns `None` if the run has nothing to report.
pub fn publish(
    project: &OpenProject,
    run: &Run,
    options: &PublishOptions,
    cancel: &Cancel,
) -> Result<Option<Published>> {
    let Some(healing) = run.heal.as_ref().filter(|heal| heal.cause != Cause::NotReproduced) else { return Ok(None) };
    let target = healing
        .target
        .as_deref()
        .ok_or_else(|| Error::new("no branch is checked out").hint("name the red one with --target"))?;
    let remote = options.remote.as_deref().unwrap_or("origin");
    let mut client = Client { project, is_gitlab: false, repository: String::new(), cancel };
    let address = client.run(&["git", "remote", "get-url", "--", remote], "", "name the remote with --remote")?;
    let login = address
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.split('/').next()?.rsplit_once('@')?.0)));
    client.repository = login
        .filter(|(scheme, _)| scheme.starts_with("http"))
        .map_or(address.clone(), |(_, credentials)| address.replacen(&format!("{credentials}@"), "", 1));
    let seems_gitlab = client.repository.contains("gitlab") && !client.repository.contains("github.com")
        || std::env::var_os("GITLAB_CI").is_some();
    client.is_gitlab = options.forge.map_or(seems_gitlab, |forge| forge == Forge::GitLab);

    let mark = format!("[switchback heal: {target}]");
    let head = format!("switchback/heal/{target}");
    let issue = || -> Result<_> {
        let filter = client.pick(
            ["--state=open", "--limit=1000", "--json=number,url,title"],
            ["--search=switchback heal", "--per-page=100", "--output=json"],
        );
        Ok(client
            .list("issue", &filter)?
            .into_iter()
            .find(|issue| issue["title"].as_str().is_some_and(|title| title.ends_with(&mark))))
    };
    let Some(branch) = run.branch.as_ref().filter(|_| healing.remedy.is_some()) else {
        return client.save("issue", issue()?, (&format!("{} {mark}", healing.title), &healing.text), &[]).map(Some);
    };
    let (kind, from, to) = client.pick(("pr", "--head", "--base"), ("mr", "--source-branch", "--target-branch"));
    let ends: [&str; 2] = [&format!("{from}={head}"), &format!("{to}={target}")];
    let filter =
        client.pick(["--state=open", "--json=number,url,isCrossRepository"], ["--per-page=100", "--output=json"]);
    // Anyone's fork can have a branch of that name.
    let is_ours = |request: &Value| {
        request["isCrossRepository"] != true && request["source_project_id"] == request["target_project_id"]
    };
    let open = client.list(kind, &[ends, filter].concat())?.into_iter().find(is_ours);
    client.push(remote, branch, &head)?;
    // Ignore errors: the repository may have issues disabled, or the token may have no access to them.
    let closes =
        issue().ok().flatten().map(|issue| format!("\nCloses #{}.\n", client.number(&issue))).unwrap_or_default();
    client.save(kind, open, (&healing.title, &(healing.text.clone() + &closes)), &ends).map(Some)
}

impl Client<'_> {
    fn pick<T>(&self, github: T, gitlab: T) -> T {
        if self.is_gitlab { gitlab } else { github }
    }

    fn number(&self, item: &Value) -> String {
        item[self.pick("number", "iid")].to_string()
    }

    /// Force-pushes `branch` to `head` on the remote, unless the last commit there is not switchback's.
    fn push(&self, remote: &str, branch: &str, head: &str) -> Result<()> {
        let git = |args: &[&str]| self.run(&[&["git"], args].concat(), "", "check that you can push to that remote");
        let name = format!("refs/heads/{head}");
        let listed = git(&["ls-remote", "--", remote, &name])?;
        let old = listed.split_whitespace().next().unwrap_or_default();
        if !old.is_empty() {
            git(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, &name])?;
            let theirs = git(&["log", "--no-show-signature", "--format=%ce", "--max-count=1", old, "--"])?;
            if theirs != COMMITTER {
                return Err(Error::new(format!("{theirs} has added to {head} on {remote}, so it was not replaced"))
                    .hint(format!("merge or delete that branch; this run's commit is on {branch} here")));
            }
        }
        let lease = format!("--force-with-lease={name}:{old}");
        let refs = format!("refs/heads/{branch}:{name}");
        git(&["push", "--quiet", "--no-verify", "--no-follow-tags", &lease, "--", remote, &refs]).map(drop)
    }

    fn list(&self, kind: &str, filter: &[&str]) -> Result<Vec<Value>> {
        Ok(serde_json::from_str(&self.forge(&[&[kind, "list"], filter].concat(), "")?)
            .context(format_args!("cannot read the answer to `{kind} list`"))?)
    }

    /// Updates the pull request or issue `open`, or creates one. `ends` has a pull request's source and target
    /// arguments.
    fn save(&self, kind: &str, open: Option<Value>, (title, text): (&str, &str), ends: &[&str]) -> Result<Published> {
        let title = format!("--title={title}");
        let body = self.pick("--body-file=-".into(), format!("--description={text}"));
        let number = open.as_ref().map(|item| self.number(item));
        // With several remotes, glab would otherwise guess which one has the branch.
        let source = (kind == "mr").then(|| format!("--head={}", self.repository));
        let verb = match &number {
            Some(number) => vec![self.pick("edit", "update"), number],
            None => [&["create"][..], ends, self.pick(&[][..], &["--yes"]), source.as_deref().as_slice()].concat(),
        };
        let said = self.forge(&[&[kind], &verb[..], &[&title, &body]].concat(), text)?;
        let known = open.as_ref().and_then(|open| open[self.pick("url", "web_url")].as_str());
        let url = known.or(said.split_whitespace().rfind(|word| word.starts_with("http"))).unwrap_or(&said).into();
        Ok(Published { kind: if kind == "issue" { kind } else { "pull request" }.into(), url, updated: open.is_some() })
    }

    fn forge(&self, args: &[&str], input: &str) -> Result<String> {
        let program = self.pick("gh", "glab");
        let hint = format!(
            "install {program}, and log in with `{program} auth login` or set {}",
            self.pick("GH_TOKEN", "GITLAB_TOKEN")
        );
        self.run(&[&[program], args, &[&format!("--repo={}", self.repository)]].concat(), input, &hint)
    }

    fn run(&self, argv: &[&str], input: &str, hint: &str) -> Result<String> {
        let command = Command::new(argv, self.project.root())
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("NO_COLOR", "1")
            .env("CLICOLOR_FORCE", "0");
        let outcome = run_unconfined(&command, input.as_bytes(), Duration::from_secs(300), self.cancel);
        let (output, errors) = outcome.map_err(|error| Error::from(error).hint(hint))?;
        if output.exit != Exit::Code(0) {
            let said = text::cut(&secrets::mask(errors.trim()), 1000);
            return Err(Error::new(format!("`{}` {}", argv[..2].join(" "), output.exit)).cause(said).hint(hint));
        }
        Ok(output.text.trim().into())
    }
}
