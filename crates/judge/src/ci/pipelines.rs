//! Reads the CI files of GitLab, CircleCI, Azure, Travis and the like. They nest their jobs in different ways, but name
//! commands, conditions and excused failures with much the same keys.

use serde_json::Value;
use switchback_events::RepoPath;

use super::shell::Shell;
use super::yaml::{entries, is_set, list, scalar};
use super::{CheckReader, Context, DEEPEST};

const FILES: &[&str] = &[
    ".gitlab-ci",
    ".circleci/config",
    "azure-pipelines",
    ".azure-pipelines",
    ".travis",
    "bitbucket-pipelines",
    ".buildkite/pipeline",
    ".drone",
    ".woodpecker",
    "appveyor",
    ".appveyor",
    ".cirrus",
];
const COMMAND_KEYS: &[&str] = &["script", "run", "command", "commands", "bash", "pwsh", "powershell"];
const EXCUSE_KEYS: &[&str] = &["allow_failure", "allow_failures", "continueOnError", "soft_fail"];
const CONDITION_KEYS: &[&str] = &[
    "rules",
    "only",
    "except",
    "when",
    "unless",
    "condition",
    "if",
    "only_if",
    "skip",
    "filters",
    "branches",
    "enabled",
];

pub(super) fn is_pipeline(path: &RepoPath) -> bool {
    let stem = path.strip_suffix(".yml").or(path.strip_suffix(".yaml"));
    stem.is_some_and(|stem| FILES.contains(&stem) || path.folder().as_str() == ".woodpecker")
}

impl CheckReader<'_> {
    pub(super) fn pipeline(&mut self, path: &RepoPath, outer: &Context) {
        let root = self.with_includes(path, 0);
        let mut context = within(outer, &root["workflow"]);
        self.builds.clear();
        for key in ["trigger", "pr"].into_iter().filter(|key| !root[key].is_null()) {
            context.conditions.insert(format!("{key}: {}", root[key]));
        }
        // CircleCI runs only the jobs that a workflow lists.
        let listed: Vec<_> = entries(&root["workflows"])
            .flat_map(|(_, workflow)| list(&workflow["jobs"]).iter().map(move |job| (workflow, job)))
            .collect();
        if listed.is_empty() {
            return self.jobs_in(path, &root, &root, &context);
        }
        for (workflow, job) in listed {
            let (name, settings) =
                entries(job).next().map_or((scalar(job), &Value::Null), |(name, settings)| (name, settings));
            let context = within(&within(&context, workflow), settings);
            match root["jobs"].get(name) {
                Some(job) => self.jobs_in(path, &root, job, &context),
                None => self.named_check(name, Vec::new(), context.at(path, name)),
            }
        }
    }

    /// A file's content, with that of the local files that it includes.
    fn with_includes(&mut self, path: &RepoPath, depth: usize) -> Value {
        let mut root = self.yaml(path);
        let included = list(&root["include"]).iter().filter_map(|entry| entry["local"].as_str().or(entry.as_str()));
        for pattern in included.map(|pattern| pattern.trim_start_matches(['/']).to_owned()).collect::<Vec<_>>() {
            let Ok(glob) = globset::Glob::new(pattern.trim_start_matches("./")) else { continue };
            let matcher = glob.compile_matcher();
            let state = self.state;
            for file in state.files().filter(|file| matcher.is_match(file) && *file != path) {
                if depth < DEEPEST && !self.is_exhausted(&Context::default()) {
                    inherit(&mut root, &self.with_includes(file, depth + 1));
                }
            }
        }
        root
    }

    fn jobs_in(&mut self, path: &RepoPath, root: &Value, scope: &Value, outer: &Context) {
        if self.is_exhausted(outer) {
            return;
        }
        if let Some(items) = scope.as_array() {
            for item in items {
                // A step can be the name of a command that the file defines.
                match root["commands"].get(scalar(item)) {
                    Some(command) => self.jobs_in(path, root, command, &outer.at(path, scalar(item))),
                    None => self.jobs_in(path, root, item, outer),
                }
            }
            return;
        }
        let scope = extended(root, scope, 0);
        let context = within(outer, &scope);
        if let Some(template) = scope["template"].as_str() {
            let file = path.folder().join(template);
            let content = self.yaml(&file);
            self.jobs_in(&file, &content, &content, &context.at(path, template));
        }
        // A job whose name starts with a dot is only a template. What runs after a job cannot fail it.
        let is_idle = |key: &str| key.starts_with('.') || key.starts_with("after") || CONDITION_KEYS.contains(&key);
        for (key, value) in entries(&scope).filter(|(key, _)| !is_idle(key)) {
            if (COMMAND_KEYS.contains(&key.as_str()) || key.ends_with("_script")) && !value.is_object() {
                self.script(path, &lines(root, value, 0).join("\n"), Shell::STRICT, &context);
            } else {
                self.jobs_in(path, root, value, &context);
            }
        }
    }

    pub(super) fn jenkinsfile(&mut self, path: &RepoPath) {
        for line in self.text(path).unwrap_or_default().lines().map(str::trim).filter(|line| !line.starts_with("//")) {
            let command = line.split(['\'', '"']).nth(1).filter(|_| line.contains("sh ") || line.contains("sh("));
            let context = Context { is_failure_ignored: line.contains("returnStatus"), ..Context::default() };
            self.script(path, command.unwrap_or_default(), Shell::STRICT, &context);
        }
    }
}

/// The commands in a string or in nested lists. GitLab's `!reference [.job, script]` stands for those of another job.
fn lines<'a>(root: &'a Value, value: &'a Value, depth: usize) -> Vec<&'a str> {
    match value {
        Value::Array(_) if depth > 3 => Vec::new(),
        Value::Array(items) => match &items[..] {
            [job, key] if root[scalar(job)].get(scalar(key)).is_some() => {
                lines(root, &root[scalar(job)][scalar(key)], depth + 1)
            }
            _ => items.iter().flat_map(|item| lines(root, item, depth + 1)).collect(),
        },
        _ => vec![scalar(value)],
    }
}

/// A job, with what it takes from those that it `extends`.
fn extended(root: &Value, job: &Value, depth: usize) -> Value {
    let mut whole = job.clone();
    for parent in list(&job["extends"]).iter().rev().take(DEEPEST).filter(|_| depth < 4) {
        inherit(&mut whole, &extended(root, &root[scalar(parent)], depth + 1));
    }
    whole
}

fn inherit(child: &mut Value, parent: &Value) {
    if let Some(own) = child.as_object_mut() {
        for (key, value) in entries(parent) {
            own.entry(key).or_insert_with(|| value.clone());
        }
    }
}

fn within(outer: &Context, scope: &Value) -> Context {
    let mut context = outer.clone();
    context.is_failure_ignored |= EXCUSE_KEYS.iter().any(|key| is_set(&scope[key])) || scope["failure"] == "ignore";
    for (key, value) in entries(scope).filter(|(key, _)| CONDITION_KEYS.contains(&key.as_str())) {
        let is_usual =
            ["always", "on_success", "always()", "succeeded()", "succeededOrFailed()"].contains(&scalar(value));
        if !is_usual {
            context
                .conditions
                .insert(format!("{key}: {}", value.as_str().map_or_else(|| value.to_string(), String::from)));
        }
    }
    context.set_services(scope.get("services").unwrap_or(&scope["default"]["services"]));
    for (name, value) in ["variables", "environment", "env"].into_iter().flat_map(|key| entries(&scope[key])) {
        context.set_variable(name, scalar(value));
    }
    context
}
