use crate::settings::{SettingsFiles, all_settings, lines, toml_entries};

pub(super) const SETTINGS: SettingsFiles = SettingsFiles {
    names: &[
        "{pytest,.pytest}.{ini,toml}",
        "pyproject.toml",
        "setup.{cfg,py}",
        "tox.ini",
        "noxfile.py",
        ".coveragerc",
        "{sitecustomize,usercustomize,pytest}.py",
        "*.pth",
    ],
    beside_marker: None,
    read,
};

/// The group of entry points through which a package becomes a plugin of pytest.
const PLUGINS: &str = "pytest11";

fn read(name: &str, text: &str) -> Vec<String> {
    let is_of_pytest =
        |keys: &[&str]| matches!(keys, ["tool", tool, ..] if tool.contains("pytest")) || keys.contains(&PLUGINS);
    match name {
        "pyproject.toml" => toml_entries(name, text, is_of_pytest).unwrap_or_else(|| all_settings(name, text)),
        "setup.cfg" | "tox.ini" => lines(text, |section, line| section.contains("pytest") || line.contains(PLUGINS)),
        "setup.py" | "noxfile.py" | ".coveragerc" => lines(text, |_, line| line.contains(PLUGINS)),
        _ => all_settings(name, text),
    }
}
