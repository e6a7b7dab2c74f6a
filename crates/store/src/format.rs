//! The tables of the store.

use rusqlite::{Connection, Result, TransactionBehavior};

/// The version of the tables, and of the JSON of an event. It is the database's `user_version`.
pub const FORMAT: u32 = 4;

/// The schema. `head` is the hash of a run's last event, without which a truncated log would look complete.
const TABLES: &str = "
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        started_ms INTEGER NOT NULL,
        head BLOB,
        sealed_later INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs,
        elapsed_ms INTEGER NOT NULL,
        kind TEXT NOT NULL,
        body TEXT NOT NULL,
        hash BLOB
    );
    CREATE INDEX events_of_run ON events (run, kind);
    CREATE TRIGGER move_head AFTER INSERT ON events BEGIN UPDATE runs SET head = new.hash WHERE number = new.run; END;";

/// Creates the tables in an empty database, in one transaction.
pub(crate) fn create(connection: &mut Connection) -> Result<()> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(&format!("{TABLES} PRAGMA user_version = {FORMAT};"))?;
    transaction.commit()
}
