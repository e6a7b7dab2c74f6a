//! A cache of results that persists between runs. A lost entry only has to be computed again, so errors are ignored.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use switchback_events::Digest;

/// How long a cache file is valid. Anything that a key does not cover, such as a system library or the date, is assumed
/// to stay the same for this long.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MOST_FILES: usize = 16;
const LARGEST_FILE: u64 = 32 << 20;

/// One append-only file of keyed values.
pub struct ResultCache {
    earlier: HashMap<Digest, Vec<u8>>,
    file: Option<File>,
}

impl ResultCache {
    pub fn open(folder: &Path, name: Digest) -> Self {
        let age = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.created().or(metadata.modified()).ok()?.elapsed().unwrap_or_default(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(age).collect();
        files.sort();
        let stale = files.iter().enumerate().filter(|(rank, (age, _))| *rank >= MOST_FILES || *age > LIFETIME);
        for (_, (_, path)) in stale {
            let _ = fs::remove_file(path);
        }

        let path = folder.join(name.to_string());
        let bytes = fs::read(&path).unwrap_or_default();
        let mut earlier = HashMap::new();
        let mut rest = &bytes[..];
        while let Ok(((key, value), after)) = postcard::take_from_bytes::<(Digest, Vec<u8>)>(rest) {
            earlier.insert(key, value);
            rest = after;
        }
        let file = fs::create_dir_all(folder).and_then(|()| File::options().append(true).create(true).open(path));
        // Cut off any partial record that a killed process left.
        let file = file.and_then(|file| file.set_len((bytes.len() - rest.len()) as u64).map(|()| file)).ok();
        Self { earlier, file }
    }

    /// Returns the value that an earlier run stored under `key`.
    pub fn recall<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        postcard::from_bytes(self.earlier.get(&key)?).ok()
    }

    pub fn remember(&self, key: Digest, value: &impl Serialize) {
        let has_room = |file: &&File| file.metadata().is_ok_and(|metadata| metadata.len() < LARGEST_FILE);
        let record = postcard::to_stdvec(value).and_then(|value| postcard::to_stdvec(&(key, value)));
        if let (Some(mut file), Ok(record)) = (self.file.as_ref().filter(has_room), record) {
            let _ = file.write_all(&record);
        }
    }
}
