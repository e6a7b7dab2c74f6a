//! Detects a build step for a Makefile's default target, if the code or the tests mention a file that it makes.

use std::collections::BTreeSet;
use std::path::Path;

use switchback_events::RepoPath;
use switchback_sandbox::View;
use switchback_state::State;
use switchback_text as text;

use super::BuildStep;
use crate::Spec;
use crate::ignored::is_prose;

const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];

pub(super) fn steps(state: &State, view: &mut View<'_>, spec: &Spec) -> Vec<BuildStep> {
    let has_makefile = MAKEFILES.iter().any(|name| spec.read(state, name).is_some());
    if !has_makefile || spec.argv == ["make"] {
        return Vec::new();
    }
    // A dry run prints the commands without running them.
    let Ok(plan) =
        spec.command_output(view, &["env", "LC_ALL=C", "make", "--dry-run", "--always-make", "--debug=basic"])
    else {
        return Vec::new();
    };
    let made = outputs(&plan).into_iter().filter(|output| !MAKEFILES.contains(output));
    let names: BTreeSet<_> = made.filter_map(name_in_code).collect();
    let is_named_in = |text: &str| names.iter().any(|name| text.contains(name));
    let is_code = |path: &&RepoPath| !is_prose(path) && !MAKEFILES.iter().any(|name| path.ends_with(name));
    let mut texts = state.files().filter(is_code).filter_map(|path| state.read(path));
    if !names.is_empty() && (is_named_in(&spec.argv.join(" ")) || texts.any(|bytes| is_named_in(&text::decode(&bytes))))
    {
        // Rebuild everything: output that git does not ignore is already in the view, and its modification time does
        // not show whether it is up to date.
        vec![BuildStep::detected("make", vec!["make".into(), "--always-make".into()], &spec.dir, spec)]
    } else {
        Vec::new()
    }
}

/// The files that a dry run says it would make.
fn outputs(plan: &str) -> Vec<&str> {
    let mut outputs = Vec::new();
    for line in plan.lines() {
        // A target that is a bare word, such as `all`, is not a file.
        let target = line
            .trim()
            .strip_prefix("Must remake target ")
            .map(|rest| rest.trim_end_matches('.').trim_matches(['`', '\'']));
        outputs.extend(target.filter(|target| target.contains(['.', '/'])));
        let words: Vec<_> = line.split_whitespace().collect();
        outputs.extend(words.windows(2).filter(|pair| ["-o", ">"].contains(&pair[0])).map(|pair| pair[1]));
        outputs.extend(words.last().filter(|_| words[0] == "cp"));
    }
    outputs.retain(|output| !output.starts_with('/'));
    outputs.into_iter().map(|output| output.trim_start_matches("./")).collect()
}

/// Returns the name by which code would refer to an output file: `fast` for `lib/libfast.so`.
fn name_in_code(output: &str) -> Option<&str> {
    let stem = Path::new(output).file_name()?.to_str()?.split('.').next()?;
    let name = stem.strip_prefix("lib").filter(|rest| rest.len() > 1).unwrap_or(stem);
    Some(name).filter(|name| name.len() > 1)
}
