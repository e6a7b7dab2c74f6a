//! The tables, and how a file of any earlier format gets them.

use rusqlite::{Connection, Result, TransactionBehavior, params};

use crate::chain;

/// The version of the tables, and of the JSON of an event. It is the database's `user_version`.
pub const FORMAT: u32 = 4;

/// Formats 1 to 3, which differ only in the events that they have.
const FIRST: &str = "
    CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, started_ms INTEGER NOT NULL);
    CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs,
        elapsed_ms INTEGER NOT NULL,
        kind TEXT NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX events_of_run ON events (run, kind);";

/// `head` is the hash of a run's last event, without which a log that has lost its end would look whole.
const CHAINED: &str = "
    ALTER TABLE events ADD hash BLOB;
    ALTER TABLE runs ADD head BLOB;
    ALTER TABLE runs ADD sealed_later INTEGER NOT NULL DEFAULT 0;
    CREATE TRIGGER move_head AFTER INSERT ON events BEGIN UPDATE runs SET head = new.hash WHERE number = new.run; END;";

/// Brings a file of format `from` up to [`FORMAT`], wholly or not at all. A new file's is 0.
pub(crate) fn upgrade(connection: &mut Connection, from: u32) -> Result<()> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let db = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    db.execute_batch(&format!("{} {CHAINED} PRAGMA user_version = {FORMAT};", if from == 0 { FIRST } else { "" }))?;
    seal(&db)?;
    db.commit()
}

fn seal(db: &Connection) -> Result<()> {
    let mut runs = db.prepare("SELECT number, id, started_ms FROM runs")?;
    let runs = runs.query_map([], |row| Ok((row.get(0)?, chain::start(row.get_ref(1)?.as_str()?, row.get(2)?))))?;
    for (run, mut hash) in runs.collect::<Result<Vec<(i64, _)>>>()? {
        let mut events = db.prepare(&format!("SELECT {} FROM events WHERE run = ? ORDER BY number", chain::COLUMNS))?;
        let hashes = events.query_map([run], |row| {
            hash = chain::after_row(&hash, row)?;
            Ok((*hash.as_bytes(), row.get::<_, i64>(4)?))
        })?;
        let hashes = hashes.collect::<Result<Vec<_>>>()?;
        for row in &hashes {
            db.prepare_cached("UPDATE events SET hash = ? WHERE number = ?")?.execute(*row)?;
        }
        let head = hashes.last().map(|it| it.0);
        let count = hashes.len() as i64;
        db.execute("UPDATE runs SET head = ?, sealed_later = ? WHERE number = ?", params![head, count, run])?;
    }
    Ok(())
}
