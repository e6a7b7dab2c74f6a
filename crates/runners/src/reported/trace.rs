//! Finds repository locations in the output of compilers and test runners, in any language.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use switchback_events::{Frame, RepoPath, RepoPathBuf};
use switchback_languages::Language;
use switchback_state::State;

/// Strips ANSI colour codes.
pub(crate) fn plain(text: &str) -> String {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("a valid pattern"));
    COLOUR.replace_all(text, "").into_owned()
}

pub(super) fn is_compiler_error(text: &str) -> bool {
    ["error[E", "could not compile", ": error:", "error TS", "COMPILATION ERROR", "SyntaxError"]
        .iter()
        .any(|mark| text.contains(mark))
}

/// Returns the repository locations that `text` names, in order. A relative path is resolved against `folders`, or else
/// must be the suffix of exactly one file's path.
pub(crate) fn frames(text: &str, state: &State, root: &Path, folders: &[&Path]) -> Vec<Frame> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        // Add the languages of extension modules, which switchback has no grammar for.
        let extensions: Vec<_> = Language::extensions().chain(["pyx", "c", "cc", "cpp", "h", "hpp"]).collect();
        Regex::new(&format!(r#"([^\s()'"\[\]<>]+\.(?:{}))(?::\[?|\(|", line )([0-9]+)"#, extensions.join("|")))
            .expect("a valid pattern")
    });
    static JAVA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([\w.]+)\.[\w$]+\.[\w$<>]+\((\w+\.java:)").expect("a valid pattern"));
    // A Java frame names its file without a folder, so derive the folder from the package. The name alone is ambiguous:
    // the JDK has a `Stream.java` too.
    let text = JAVA.replace_all(text, |found: &Captures<'_>| format!("({}/{}", found[1].replace('.', "/"), &found[2]));
    // The root may contain spaces, which a URL writes as `%20`.
    let root = format!("{}/", root.display());
    let text = text.replace(&root, "//").replace(&root.replace(' ', "%20"), "//");
    let resolve = |path: &str| {
        if let Some((_, inside)) = path.rsplit_once("//") {
            return state.mode(inside).map(|_| RepoPathBuf::from(inside));
        }
        let path = path.trim_start_matches("./");
        let from = folders.iter().filter_map(|folder| Some(folder.join(path).to_str()?.into()));
        from.chain([RepoPathBuf::from(path)]).find(|path| state.has_file(path)).or_else(|| {
            let mut ending = state.files().filter(|file| file.as_std_path().ends_with(path));
            ending.next().filter(|_| ending.next().is_none()).map(RepoPath::to_owned)
        })
    };
    let mut frames = Vec::new();
    for found in PLACE.captures_iter(&text).take(100) {
        let frame = resolve(&found[1]).zip(found[2].parse().ok()).map(|(path, line)| Frame { path, line });
        frames.extend(frame.filter(|frame| !frames.contains(frame)));
    }
    frames
}
