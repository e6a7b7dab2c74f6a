/// The file in a view's temporary folder to which instrumented code appends its records.
pub const RECORDS_FILE: &str = "switchback-records";

/// One thing that instrumented code saw. It is written as the line `PROCESS KIND SITE VALUE`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub process: i64,
    pub kind: RecordKind,
    pub site: usize,
    /// For [`RecordKind::Call`], the arguments. For [`RecordKind::Ran`], whatever the runtime knows of the running test:
    /// its id, its file or its folder.
    pub value: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::EnumIter, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum RecordKind {
    /// A body or a step ran, for the first time in this test.
    Ran,
    Begins,
    Fails,
    Ends,
    /// A function was called. The record's site is the function's number.
    Call,
}

impl Record {
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.splitn(4, ' ');
        Some(Self {
            process: words.next()?.parse().ok()?,
            kind: words.next()?.parse().ok()?,
            site: words.next()?.parse().ok()?,
            value: words.next().unwrap_or_default().to_owned(),
        })
    }
}
