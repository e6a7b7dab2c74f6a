//! Three-way merge of one file.

use std::fs;

use switchback_error::Context;
use switchback_events::RepoPath;

use crate::error::Result;
use crate::git::Git;

/// Merges the change from `origin` to `theirs` into `ours`, as git does. On a conflict, the inner error is the number
/// of the first conflicting line in `ours`.
pub fn merge(origin: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Result<Vec<u8>, usize>> {
    if ours == origin || ours == theirs {
        return Ok(Ok(theirs.to_vec()));
    } else if [origin, ours, theirs].iter().any(|content| content.contains(&0)) {
        return Ok(Err(1));
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    for (name, content) in [("ours", ours), ("origin", origin), ("theirs", theirs)] {
        fs::write(scratch.path().join(name), content).context("cannot write a temporary file")?;
    }
    let favouring = |side| Git::at(scratch.path()).run(["merge-file", "--stdout", side, "ours", "origin", "theirs"]);
    let one = favouring("--ours")?;
    let other = favouring("--theirs")?;
    if one == other {
        return Ok(Ok(one));
    }
    // Find the conflict in the merged text, then map it back to `ours`, since clean changes above it may have moved it.
    let clash = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let mut at = clash;
    for hunk in crate::hunks(RepoPath::ROOT, &one, ours).iter().filter(|hunk| hunk.range.end <= clash) {
        at = (at + hunk.text.len()).saturating_sub(hunk.range.len());
    }
    Ok(Err(1 + ours.iter().take(at).filter(|byte| **byte == b'\n').count()))
}
