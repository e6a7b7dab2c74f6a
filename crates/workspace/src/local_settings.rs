//! Finds the settings that a project keeps out of git, such as `.env`, and registers their values to be masked.

mod parse;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use switchback_secrets as secrets;
use switchback_secrets::Sensitivity;
use switchback_state::{Project, TreeEntry, made_by_tool};
use switchback_text as text;

pub use self::parse::dotenv;

use self::parse::SettingsFormat;
use crate::git;

const LARGEST_FILE: u64 = 256 << 10;
const LONGEST_VALUE: usize = 4 << 10;
/// The maximum number of entries to visit in each untracked folder, shallowest first.
const MOST_ENTRIES: usize = 500;
/// The total number of bytes to read from files whose names do not mark them as settings.
const MOST_OTHER_BYTES: u64 = 2 << 20;
/// Folders that tools and editors fill. They hold copies of the source, and settings that no test reads.
const GENERATED: &[&str] = &[
    ".claude",
    ".git",
    ".idea",
    ".next",
    ".vscode",
    "__pycache__",
    "build",
    "coverage",
    "dist",
    "node_modules",
    "out",
    "target",
    "vendor",
];
/// Name fragments of files that hold secrets. The next two lists are for files that hold settings, and files that only
/// seem to.
const SECRET_NAMES: &[&str] = &["secret", "credential", "creds", "private"];
const SETTINGS_NAMES: &[&str] =
    &["conf", "setting", "local", "env", ".cfg", ".ini", ".properties", ".tfvars", ".toml", ".yaml", ".yml"];
const OTHER_NAMES: &[&str] = &["conftest", "lock", "switchback.toml", "tsconfig"];

/// A file that git does not track.
struct Untracked {
    path: PathBuf,
    is_ignored: bool,
}

/// Masks from now on the values in the untracked files among `entries`, which are those of the work tree.
pub(crate) fn learn(project: &Project, entries: &[TreeEntry]) {
    let mut values = BTreeMap::<String, Sensitivity>::new();
    let mut other_bytes = 0;
    for file in untracked(project, entries) {
        for (value, sensitivity) in file.values(&mut other_bytes) {
            let known = values.entry(value).or_insert(sensitivity);
            *known = sensitivity.max(*known);
        }
    }
    values.retain(|value, _| !project.root.join(value).exists());
    if values.is_empty() {
        return;
    }
    let public = public_text(project, &values);
    for (value, sensitivity) in values {
        match (public.contains(&value), sensitivity) {
            (false, _) => secrets::learn(&value, sensitivity),
            // Do not mask a value that the committed code contains anyway: that would only make the code unreadable.
            (true, Sensitivity::Private) => {}
            (true, _) => secrets::learn(&value, Sensitivity::Credential),
        }
    }
}

/// Returns the project's paths, and the lines of its last commit that contain one of `values`.
fn public_text(project: &Project, values: &BTreeMap<String, Sensitivity>) -> String {
    let mut public = project.root.to_string_lossy().into_owned();
    if project.git_dir.is_some() {
        let lines = values.keys().filter(|value| !value.contains(['\n', '\0']));
        let patterns: String = lines.map(|value| format!("{value}\n")).collect();
        let search = ["grep", "--no-color", "-I", "-h", "--fixed-strings", "-f", "-", "HEAD", "--"];
        for args in [&search[..], &["ls-files", "-z"]] {
            public += &text::decode(&git::ask(&project.root, args, &patterns).unwrap_or_default());
        }
    }
    public
}

fn untracked(project: &Project, entries: &[TreeEntry]) -> Vec<Untracked> {
    // Loaders of `.env` also look in the folders above.
    let above = project.root.ancestors().skip(1);
    let mut files: Vec<_> = above.map(|folder| Untracked { path: folder.join(".env"), is_ignored: true }).collect();
    if project.git_dir.is_none() {
        files.extend(files_at(project.root.clone()).into_iter().map(|path| Untracked { path, is_ignored: false }));
        return files;
    }
    let listed_folders: HashSet<_> =
        entries.iter().filter(|entry| entry.listed && entry.stat.is_dir()).map(|entry| entry.path.as_path()).collect();
    let is_outermost = |path: &Path| path.parent().is_none_or(|parent| parent == "" || listed_folders.contains(parent));
    let untracked = entries.iter().filter(|entry| !entry.tracked && is_outermost(&entry.path));
    let (new, ignored): (Vec<_>, Vec<_>) = untracked.partition(|entry| entry.listed);
    // What is in a new folder has entries of its own, unless the folder is shared.
    let new = new.into_iter().filter(|entry| !entry.stat.is_dir() || entry.shared);
    for entry in new.chain(ignored) {
        let paths = files_at(project.root.join(&entry.path));
        files.extend(paths.into_iter().map(|path| Untracked { path, is_ignored: !entry.listed }));
    }
    files
}

/// Lists `path` if it is a file, or else the files below it, skipping generated folders.
fn files_at(path: PathBuf) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending = VecDeque::from([path]);
    for _ in 0..MOST_ENTRIES {
        let Some(path) = pending.pop_front() else { break };
        if !path.is_dir() {
            files.push(path);
        } else if !is_generated(&path) {
            let entries = path.read_dir().into_iter().flatten().flatten();
            pending.extend(entries.take(MOST_ENTRIES).map(|entry| entry.path()));
        }
    }
    files
}

fn is_generated(folder: &Path) -> bool {
    GENERATED.iter().any(|name| folder.ends_with(name)) || made_by_tool(folder)
}

impl Untracked {
    /// Reads the file's values that should be masked. `other_bytes` is a running total of the bytes read from files
    /// that may be plain data.
    fn values(&self, other_bytes: &mut u64) -> Vec<(String, Sensitivity)> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let Some(syntax) = SettingsFormat::of(&name) else { return Vec::new() };
        // An untracked file that is not ignored may be new work, which has to stay readable.
        if !self.is_ignored && (syntax == SettingsFormat::Code || has_any(&name, &["example", "sample", "template"])) {
            return Vec::new();
        }
        let is_all_private = matches!(syntax, SettingsFormat::Dotenv | SettingsFormat::Credential)
            || has_any(&name, SECRET_NAMES)
            || self.is_ignored && has_any(&name, SETTINGS_NAMES) && !has_any(&name, OTHER_NAMES);
        let Some(size) = self.path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()) else {
            return Vec::new();
        };
        let is_worth_reading = is_all_private || syntax == SettingsFormat::Data && *other_bytes < MOST_OTHER_BYTES;
        if size > LARGEST_FILE || !is_worth_reading {
            return Vec::new();
        }
        if !is_all_private {
            *other_bytes += size;
        }
        let content = text::decode(&fs::read(&self.path).unwrap_or_default());
        let mut values = Vec::new();
        for (key, value) in syntax.settings(&content) {
            let is_credential = secrets::names_a_credential(&key) || secrets::is_secret("", &value);
            if value.len() > LONGEST_VALUE || !is_all_private && !is_credential {
                continue;
            }
            // In a data file, a bare `key` or `token` is seldom a credential, and must not get a patch rejected.
            let is_sure = is_all_private || !["key", "keys", "token"].contains(&key.to_lowercase().as_str());
            let is_kept_out = self.is_ignored && is_credential && is_sure && value.len() >= 8;
            match secrets::sensitivity(&key, &value) {
                Some(Sensitivity::Credential) if is_kept_out => values.push((value, Sensitivity::IgnoredCredential)),
                Some(sensitivity) => values.push((value, sensitivity)),
                None => {}
            }
        }
        values
    }
}

fn has_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}
