//! Reads the hooks of pre-commit.

use switchback_events::RepoPath;

use super::shell::Shell;
use super::yaml::{list, scalar};
use super::{CheckReader, Context};

pub(super) const SETTINGS: &str = ".pre-commit-config.yaml";
/// Among a context's options, the prefix of each hook that `SKIP` names.
pub(super) const SKIPPED: &str = "skipped hook ";

impl CheckReader<'_> {
    /// Reads all the hooks, or only the one with the id `only`.
    pub(super) fn hooks(&mut self, only: Option<&str>, outer: &Context) {
        let path = RepoPath::new(SETTINGS);
        let settings = self.yaml(path);
        for hook in list(&settings["repos"]).iter().flat_map(|repository| list(&repository["hooks"])) {
            let id = scalar(&hook["id"]);
            let is_skipped = outer.options.contains(&format!("{SKIPPED}{id}"));
            if is_skipped || only.is_some_and(|only| only != id) {
                continue;
            }
            let mut context = outer.clone();
            for (scope, key) in [(&settings, "exclude"), (&settings, "files"), (hook, "exclude"), (hook, "files")] {
                context.conditions.extend(scope[key].as_str().map(|pattern| format!("{key}: {}", pattern.trim())));
            }
            let stages = list(hook.get("stages").unwrap_or(&settings["default_stages"]));
            if !stages.is_empty() && stages.iter().all(|stage| stage == "manual") {
                context.conditions.insert("stages: manual".into());
            }
            if list(&settings["ci"]["skip"]).iter().any(|skipped| skipped == id) {
                context.conditions.insert("ci: skip".into());
            }
            // A hook that fixes a file fails too, so that option weakens nothing here.
            let arguments: Vec<_> =
                list(&hook["args"]).iter().map(scalar).filter(|word| !word.contains("fix")).collect();
            let known = self.checks.len();
            if let Some(entry) = hook["entry"].as_str() {
                self.script(
                    path,
                    &format!("{} {}", entry.replace(" --fix", "").replace(" --write", ""), arguments.join(" ")),
                    Shell::PLAIN,
                    &context,
                );
            }
            if self.checks.len() == known && (hook["entry"].is_null() || hook["language"] == "pygrep") {
                self.named_check(
                    id,
                    arguments.into_iter().map(String::from).collect(),
                    context.at(path, &format!("id: {id}")),
                );
            }
        }
    }
}
