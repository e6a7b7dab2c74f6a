//! Notes on how the tests' view of the project differs from the work tree.

use std::path::PathBuf;

use switchback_sandbox::Sandbox;
use switchback_state::Base;
use switchback_text as text;

/// Returns notes on the files that tests cannot see or write as usual, and on a sandbox that protects less than usual.
pub fn caveats(base: &Base, sandbox: &Sandbox) -> Vec<String> {
    let names = |paths: Vec<&PathBuf>| {
        (!paths.is_empty()).then(|| text::list_truncated(paths.iter().map(|path| path.display())))
    };
    let large = names(base.shared.iter().filter(|path| base.tree.join(path).is_file()).collect());
    let refusal = sandbox.settings().refusal.as_ref();
    let notes = [
        refusal.map(|why| {
            format!("using the portable sandbox, which protects less ({why}); `switchback doctor` has the details")
        }),
        large.map(|paths| format!("too large to copy, so shared read-only with the work tree: {paths}")),
        names(base.unreadable.iter().collect())
            .map(|paths| format!("could not read {paths}, so the tests do not see it")),
    ];
    notes.into_iter().flatten().collect()
}
