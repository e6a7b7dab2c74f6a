//! Runs the project's formatter, and keeps its changes only on the lines that a patch touches.

use switchback_events::{Edit, RepoPath};
use switchback_hints::Result;
use switchback_languages::{Formatter, Language};
use switchback_runners::Suite;
use switchback_state::{State, hunks};

const MOST_FILES: usize = 20;

/// Returns `fix` with the lines that it changed formatted. A formatter that is missing or fails changes nothing.
pub fn format(suite: &Suite, base: &State, fix: &State) -> Result<State> {
    let mut edits = Vec::new();
    for path in base.differences(fix).into_iter().take(MOST_FILES) {
        let old = base.read(path).unwrap_or_default();
        let new = fix.read(path).unwrap_or_default();
        let near = |name: &str| -> Vec<String> {
            let is_above = |file: &&RepoPath| file.file_name().starts_with(name) && path.is_in(file.folder());
            base.files()
                .filter(is_above)
                .filter_map(|path| base.read(path))
                .map(|bytes| switchback_text::decode(&bytes))
                .collect()
        };
        let is_used = |formatter: &&Formatter| {
            let has_mark = |(name, mark): &(&str, &str)| near(name).iter().any(|text| text.contains(mark));
            formatter.marks.is_empty() || formatter.marks.iter().any(has_mark)
        };
        let formatters = Language::of(path).map_or(&[][..], |language| language.formatters);
        let Some(formatter) = formatters.iter().find(is_used).filter(|_| str::from_utf8(&new).is_ok()) else {
            continue;
        };
        let run = |state: &State| -> Result<Option<Vec<u8>>> {
            let script = format!(
                r#"PATH="$2/.venv/bin:$2/node_modules/.bin:$PATH"; {} <"$1" 2>/dev/null && echo ok"#,
                (formatter.command)(&near)
            );
            let project = &base.base().project;
            let printed = suite.script_output(state, &script, &[path.as_ref(), &project.dir])?;
            Ok(printed.trim_end().strip_suffix("\nok").map(|tidy| format!("{tidy}\n").into_bytes()))
        };
        if formatter.marks.is_empty() && !old.is_empty() && run(base)?.as_deref() != Some(&old) {
            continue;
        }
        let Some(tidy) = run(fix)? else { continue };
        let changed: Vec<_> = hunks(path, &new, &old).into_iter().map(|hunk| hunk.range).collect();
        // Each line that the formatter replaces must be one of the patch's, unless the file was tidy before.
        let is_ours = |edit: &Edit| {
            let has = |at: usize| changed.iter().any(|range| range.contains(&at));
            formatter.marks.is_empty()
                || if edit.range.is_empty() { has(edit.range.start) } else { edit.range.clone().all(has) }
        };
        edits.extend(hunks(path, &new, &tidy).into_iter().filter(is_ours));
    }
    Ok(fix.edit(&edits).unwrap_or_else(|_| fix.clone()))
}
