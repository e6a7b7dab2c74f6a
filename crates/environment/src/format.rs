//! Runs the project's formatter, and keeps what it does to the lines that a patch changes.

use std::path::Path;

use switchback_events::{Edit, Result};
use switchback_runners::Suite;
use switchback_state::{State, hunks};
use switchback_syntax::Language;

struct Formatter {
    family: &'static str,
    /// Formats its standard input as the file `$1`.
    command: &'static str,
    /// The project uses it if a file whose name starts so holds that text. With none, if it leaves the old file be.
    marks: &'static [(&'static str, &'static str)],
}

const FORMATTERS: &[Formatter] = &[
    Formatter {
        family: "python",
        command: r#"black --quiet --stdin-filename "$1" -"#,
        marks: &[("pyproject.toml", "[tool.black"), (".pre-commit-config.yaml", "id: black")],
    },
    Formatter {
        family: "python",
        command: r#"ruff format --no-cache --stdin-filename "$1""#,
        marks: &[
            ("pyproject.toml", "[tool.ruff"),
            ("ruff.toml", ""),
            (".ruff.toml", ""),
            (".pre-commit-config.yaml", "ruff-format"),
        ],
    },
    Formatter {
        family: "javascript",
        command: r#"prettier --stdin-filepath "$1""#,
        marks: &[(".prettierrc", ""), ("prettier.config.", ""), ("package.json", "\"prettier\"")],
    },
    Formatter { family: "rust", command: RUSTFMT, marks: &[("rustfmt.toml", ""), (".rustfmt.toml", "")] },
    Formatter { family: "rust", command: RUSTFMT, marks: &[] },
    Formatter { family: "go", command: "gofmt", marks: &[] },
];
const RUSTFMT: &str = r#"(cd "$(dirname "$1")" && rustfmt --edition "$2")"#;
const MOST_FILES: usize = 20;

/// A formatter that is missing or fails changes nothing.
pub(crate) fn format(suite: &Suite, base: &State, fix: &State) -> Result<State> {
    let mut edits = Vec::new();
    for path in base.differences(fix).into_iter().take(MOST_FILES) {
        let old = base.read(path).unwrap_or_default();
        let new = fix.read(path).unwrap_or_default();
        let near = |name: &'static str| {
            let is_above = move |file: &&str| {
                let (folder, own) = file.rsplit_once('/').unwrap_or(("", file));
                own.starts_with(name) && Path::new(path).starts_with(folder)
            };
            base.files()
                .filter(is_above)
                .filter_map(|it| base.read(it))
                .map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        let is_marked = |it: &Formatter| it.marks.iter().any(|(name, mark)| near(name).any(|text| text.contains(mark)));
        let fits = |it: &&Formatter| {
            Language::of(path).is_some_and(|of| of.family == it.family) && (it.marks.is_empty() || is_marked(it))
        };
        let Some(formatter) = FORMATTERS.iter().find(fits).filter(|_| str::from_utf8(&new).is_ok()) else { continue };
        let edition = ["2024", "2018"]
            .into_iter()
            .find(|year| near("Cargo.toml").any(|it| it.contains(&format!("edition = \"{year}\""))));
        let run = |state: &State| {
            let script = format!(
                r#"PATH="$3/.venv/bin:$3/node_modules/.bin:$PATH"; {} <"$1" 2>/dev/null && echo ok"#,
                formatter.command
            );
            let project = &base.base().project;
            let printed =
                suite.ask(state, &script, &[path.as_ref(), edition.unwrap_or("2021").as_ref(), &project.dir])?;
            Ok(printed.trim_end().strip_suffix("\nok").map(|it| format!("{it}\n").into_bytes()))
        };
        if formatter.marks.is_empty() && !old.is_empty() && run(base)?.as_deref() != Some(&old) {
            continue;
        }
        let Some(tidy) = run(fix)? else { continue };
        let changed: Vec<_> = hunks(path, &new, &old).into_iter().map(|it| it.range).collect();
        // Each line that the formatter replaces must be one of the patch's, unless the file was tidy before.
        let is_ours = |edit: &Edit| {
            let has = |at: usize| changed.iter().any(|it| it.contains(&at));
            formatter.marks.is_empty()
                || if edit.range.is_empty() { has(edit.range.start) } else { edit.range.clone().all(has) }
        };
        edits.extend(hunks(path, &new, &tidy).into_iter().filter(is_ours));
    }
    Ok(fix.edit(&edits).unwrap_or_else(|_| fix.clone()))
}
