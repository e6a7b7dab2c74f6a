use std::path::Path;

use serde_json::json;
use switchback_events::RepoPathBuf;

use crate::{Formatter, LanguageServer, Messages, RedTestFile, Scaffold};

pub(super) const FORMATTERS: &[Formatter] = &[
    Formatter {
        command: |_| r#"black --quiet --stdin-filename "$1" -"#.into(),
        marks: &[("pyproject.toml", "[tool.black"), (".pre-commit-config.yaml", "id: black")],
    },
    Formatter {
        command: |_| r#"ruff format --no-cache --stdin-filename "$1""#.into(),
        marks: &[
            ("pyproject.toml", "[tool.ruff"),
            ("ruff.toml", ""),
            (".ruff.toml", ""),
            (".pre-commit-config.yaml", "ruff-format"),
        ],
    },
];

pub(super) const SERVER: Option<LanguageServer> = Some(LanguageServer {
    command: &["pyright-langserver", "--stdio"],
    env: &[],
    options: |find| {
        let mut options = json!({ "analysis": { "diagnosticMode": "openFilesOnly", "autoSearchPaths": true } });
        if let Some(python) =
            [".venv", "venv", "env"].iter().find_map(|folder| find(&Path::new(folder).join("bin/python")))
        {
            options["pythonPath"] = json!(python.to_str());
        }
        options
    },
    fatal: &["reportUndefinedVariable"],
    signature_block: 0,
    is_faster_than_tests: false,
});

pub(super) const MESSAGES: Messages = Messages {
    unknown_name: &[
        r"(?:NameError: name|has no attribute|cannot import name|No module named|unexpected keyword argument) '?(?:\w+\.)*(\w+)",
    ],
    unknown_module: &[r"No module named '([^']+)'"],
    panic: &[],
    assertions_panic: false,
    traces_start_outside: true,
    frame_path: |_, _| None,
};

pub(super) const SCAFFOLD: Scaffold = Scaffold {
    named_by: &[(r"(?i)\b(python3?|pytest)\b|```py\b", "lib.py")],
    files: Ok(&[("pytest.ini", "[pytest]\npythonpath = . src\n"), (".gitignore", "__pycache__/\n")]),
    command: "",
    files_under_test,
};

fn files_under_test(test: &RedTestFile<'_>) -> Option<Vec<RepoPathBuf>> {
    let file_of = |module: &str| {
        let stem = module.replace('.', "/");
        let places = [".py", "/__init__.py"].map(|end| format!("{stem}{end}"));
        let mut paths = ["", "src/"]
            .iter()
            .flat_map(|root| places.iter().map(move |place| test.project.join(&format!("{root}{place}"))));
        let is_missed = test.failures.contains(&format!("No module named '{}", module.split('.').next()?));
        paths.find(|path| (test.read)(path).is_some()).or(is_missed.then(|| test.project.join(&places[0])))
    };
    // `import a.b` is read as an import of `a` too.
    let innermost = test.imports.chunk_by(|one, next| one.at == next.at).filter_map(<[_]>::last);
    Some(innermost.filter_map(|import| file_of(&import.module)).collect())
}
