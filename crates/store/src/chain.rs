//! Each event's hash covers the hash before it, so that one hash vouches for a whole log up to there.

use rusqlite::Row;

/// The columns that [`after_row`] reads.
pub(crate) const COLUMNS: &str = "elapsed_ms, kind, body, hash";

/// The result of verifying a run's hash chain.
#[derive(Debug, Clone, Default)]
pub struct ChainCheck {
    pub events: usize,
    /// The hash of the last event, in hexadecimal.
    pub head: String,
    /// How many events got their hashes after they were written. This version never writes such events.
    pub sealed_later: i64,
    /// The number, from 1, of the first event that was altered or is missing.
    pub broken_at: Option<usize>,
}

pub(crate) fn start(id: &str, started_ms: i64) -> blake3::Hash {
    blake3::hash(format!("{id}\n{started_ms}").as_bytes())
}

pub(crate) fn after(before: &blake3::Hash, elapsed_ms: i64, kind: &[u8], body: &[u8]) -> blake3::Hash {
    let heading = format!("{before}\n{elapsed_ms}\n");
    blake3::Hasher::new().update(heading.as_bytes()).update(kind).update(b"\n").update(body).finalize()
}

pub(crate) fn after_row(before: &blake3::Hash, row: &Row<'_>) -> rusqlite::Result<blake3::Hash> {
    Ok(after(before, row.get(0)?, row.get_ref(1)?.as_bytes()?, row.get_ref(2)?.as_bytes()?))
}
