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
    // There is no way to know which members a script tests.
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
            // Cargo before 1.71 does not report the default members.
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

/// Returns the `runner` that is configured for the target `triple`, split into words. If the program is a relative
/// path, it is relative to the repository root.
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
