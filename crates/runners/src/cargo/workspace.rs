//! What a Cargo workspace's settings mean for a test command.

use std::path::Path;

use cargo_metadata::Metadata;
use switchback_state::State;

use crate::Spec;

/// The names of the members that a command does not test. `metadata` is from `cargo metadata`, run in the same folder.
pub(super) fn left_out(metadata: &Metadata, argv: &[String]) -> Vec<String> {
    let own_words: Vec<_> = argv.iter().take_while(|word| *word != "--").flat_map(|word| word.split('=')).collect();
    let values_of = |options: &[&str]| -> Vec<&str> {
        own_words.windows(2).filter(|pair| options.contains(&pair[0])).map(|pair| pair[1]).collect()
    };
    // What a script runs cannot be told.
    if !own_words.iter().any(|word| word.ends_with("cargo")) {
        return Vec::new();
    }
    let takes_all = own_words.contains(&"--workspace") || own_words.contains(&"--all");
    let chosen = values_of(&["-p", "--package"]);
    let excluded = values_of(&["--exclude"]);
    let mut names = Vec::new();
    for package in &metadata.packages {
        let name = package.name.as_str();
        let is_tested = if takes_all {
            !excluded.contains(&name)
        } else if chosen.is_empty() {
            // Cargo before 1.71 does not say.
            metadata.workspace_default_members.is_missing() || metadata.workspace_default_members.contains(&package.id)
        } else {
            chosen.contains(&name)
        };
        if !is_tested {
            names.push(name.to_owned());
        }
    }
    names
}

/// The `runner` that is set for a target, as words. A path in the first is from the root of the repository.
pub(super) fn own_runner(start: &State, spec: &Spec, triple: &str, variable: &str) -> Vec<String> {
    let words = |line: &str| line.split_whitespace().map(String::from).collect::<Vec<_>>();
    let in_file = |dir: &Path| {
        let file = Spec { dir: dir.into(), ..Spec::default() };
        let text = file.read(start, ".cargo/config.toml").or_else(|| file.read(start, ".cargo/config"))?;
        let settings: toml::Table = text.parse().ok()?;
        let mut runner = match settings.get("target")?.get(triple)?.get("runner")? {
            toml::Value::String(line) => words(line),
            list => list.clone().try_into().ok()?,
        };
        if let Some(program) = runner.first_mut().filter(|program| program.contains('/')) {
            *program = Path::new(".").join(dir).join(&*program).to_string_lossy().into_owned();
        }
        Some(runner)
    };
    spec.var(variable).map(|line| words(&line)).or_else(|| spec.dir.ancestors().find_map(in_file)).unwrap_or_default()
}
