//! Reads the workflows of GitHub Actions, which Gitea and Forgejo share.

use serde_json::Value;
use switchback_events::RepoPath;

use super::shell::Shell;
use super::yaml::{entries, is_set, list, scalar};
use super::{CheckReader, Context, Trigger};

/// The events on which a workflow judges a change, as opposed to releasing it or running on a timer.
const EVENTS: &[&str] = &["pull_request", "pull_request_target", "merge_group", "push"];

pub(super) fn is_workflow(path: &RepoPath) -> bool {
    [".github/workflows", ".gitea/workflows", ".forgejo/workflows"].contains(&path.folder().as_str())
        && ["yml", "yaml"].contains(&path.extension())
}

impl CheckReader<'_> {
    pub(super) fn workflow(&mut self, path: &RepoPath) {
        let workflow = self.yaml(path);
        let context = Context { triggers: triggers(&workflow["on"]), ..Context::default() };
        if !context.triggers.is_empty() {
            self.jobs(path, &workflow, &context);
        }
    }

    fn jobs(&mut self, path: &RepoPath, workflow: &Value, outer: &Context) {
        let jobs = &workflow["jobs"];
        for (_, job) in entries(jobs) {
            let mut context = within(&within(outer, workflow), job);
            context.set_services(&job["services"]);
            self.builds.clear();
            // A job is skipped with any job that it needs.
            let mut needed: Vec<_> = list(&job["needs"]).iter().map(scalar).collect();
            let mut next = 0;
            while let Some(other) = needed.get(next).map(|name| &jobs[name]).filter(|_| !runs_regardless(job)) {
                next += 1;
                context.conditions.extend(conditions(&other["if"]));
                let more: Vec<_> =
                    list(&other["needs"]).iter().map(scalar).filter(|name| !needed.contains(name)).collect();
                needed.extend(more);
            }
            let defaults =
                |key: &str| job["defaults"]["run"][key].as_str().or(workflow["defaults"]["run"][key].as_str());
            for step in list(&job["steps"]) {
                let is_ignored_by_job = context.is_failure_ignored;
                let mut context = within(&context, step);
                // A later step can fail in this one's place.
                if step["id"].as_str().is_some_and(|id| job.to_string().contains(&format!("steps.{id}.outcome"))) {
                    context.is_failure_ignored = is_ignored_by_job;
                }
                if step["run"].is_string() {
                    context.move_to(
                        step["working-directory"].as_str().or(defaults("working-directory")).unwrap_or_default(),
                    );
                }
                self.step(path, step, step["shell"].as_str().or(defaults("shell")), &context);
            }
            let called = scalar(&job["uses"]);
            match called.strip_prefix("./").map(RepoPath::new) {
                Some(local) if !self.is_exhausted(&context) => {
                    self.jobs(local, &self.yaml(local), &context.at(path, called))
                }
                _ => self.action(path, job, &context),
            }
        }
    }

    fn step(&mut self, path: &RepoPath, step: &Value, shell: Option<&str>, context: &Context) {
        // The runner adds `pipefail` only if the shell is named as `bash`, and no option at all to a command line.
        let name = shell.unwrap_or_default();
        let shell = Shell {
            exits_on_error: !name.contains("{0}") || name.contains(" -e"),
            has_pipefail: name == "bash" || name.contains("pipefail"),
        };
        self.script(path, scalar(&step["run"]), shell, context);
        let used = scalar(&step["uses"]);
        let Some(folder) = used.strip_prefix("./").filter(|_| !self.is_exhausted(context)) else {
            return self.action(path, step, context);
        };
        for file in ["action.yml", "action.yaml"].map(|name| RepoPath::new(folder).join(name)) {
            for inner in list(&self.yaml(&file)["runs"]["steps"]) {
                self.step(&file, inner, inner["shell"].as_str(), &within(&context.at(path, used), inner));
            }
        }
    }

    /// Reads a published action or workflow as a command, whose inputs are its options.
    fn action(&mut self, path: &RepoPath, step: &Value, context: &Context) {
        let Some((name, _)) = scalar(&step["uses"]).split_once('@') else { return };
        let inputs = &step["with"];
        let here = context.at(path, name);
        if name.starts_with("pre-commit/action") {
            return self.hooks(None, &here);
        }
        let known = self.checks.len();
        let prefix = if name.ends_with("/cargo") { "cargo " } else { "" };
        // A single word is a subcommand of the action's own tool.
        let is_command_line = |command: &&str| command.contains(' ') || !prefix.is_empty();
        for command in ["run", "command"].into_iter().filter_map(|key| inputs[key].as_str()).filter(is_command_line) {
            self.script(path, &format!("{prefix}{command} {}", scalar(&inputs["args"])), Shell::STRICT, context);
        }
        if self.checks.len() == known {
            let options =
                entries(inputs).filter(|(_, value)| is_set(value)).flat_map(|(key, value)| match key.as_str() {
                    "args" => scalar(value).split_whitespace().map(String::from).collect(),
                    _ => vec![format!("--{key}={}", scalar(value))],
                });
            self.named_check(name, options.collect(), here);
        }
    }
}

/// The context inside a workflow, a job or a step.
fn within(outer: &Context, scope: &Value) -> Context {
    let mut context = outer.clone();
    context.conditions.extend(conditions(&scope["if"]));
    // A switch that the matrix sets excuses only some rows, such as a nightly compiler's.
    let switch = &scope["continue-on-error"];
    context.is_failure_ignored |= is_set(switch) && !scalar(switch).contains("matrix.");
    for (name, value) in entries(&scope["env"]) {
        context.set_variable(name, scalar(value));
    }
    context
}

fn runs_regardless(job: &Value) -> bool {
    ["always()", "cancelled()"].iter().any(|call| scalar(&job["if"]).contains(call))
}

/// The parts of a condition that must all hold, without those that only let a step run more often.
fn conditions(condition: &Value) -> Vec<String> {
    let text = scalar(condition).replace("${{", "").replace("}}", "").replace('"', "'");
    let parts = if text.contains("||") { vec![text.as_str()] } else { text.split("&&").collect() };
    let parts = parts.into_iter().map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
    parts
        .filter(|part| {
            !["", "true", "always()", "success()", "!cancelled()", "success() || failure()"].contains(&part.as_str())
        })
        .collect()
}

fn triggers(on: &Value) -> Vec<Trigger> {
    let named = list(on).iter().filter_map(Value::as_str).map(|event| (event, &Value::Null));
    let events = named.chain(entries(on).map(|(event, filters)| (event.as_str(), filters)));
    let is_for_tags_only = |filters: &Value| {
        !filters["tags"].is_null() && filters["branches"].is_null() && filters["branches-ignore"].is_null()
    };
    let trigger = |(event, filters): (&str, &Value)| {
        let filters = entries(filters).filter(|(key, _)| !key.starts_with("tags"));
        let patterns = |patterns: &Value| list(patterns).iter().map(|pattern| scalar(pattern).to_owned()).collect();
        let event = event.trim_end_matches("_target").into();
        Trigger { event, filters: filters.map(|(key, value)| (key.clone(), patterns(value))).collect() }
    };
    events.filter(|(event, filters)| EVENTS.contains(event) && !is_for_tags_only(filters)).map(trigger).collect()
}
