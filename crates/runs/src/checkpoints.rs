//! The checkpoints of a build, as recorded in its log.

use serde::Serialize;
use switchback_events::{Digest, Solution};

#[derive(Debug, Clone, Default)]
pub struct CheckpointLog {
    /// Each checkpoint's id and title, from the latest plan.
    pub planned: Vec<(Digest, String)>,
    /// Every solution that the judge has accepted, oldest first.
    pub solutions: Vec<Solution>,
    /// The finished checkpoints, as pairs of the checkpoint's id and its solution's state.
    pub finished_ids: Vec<(Digest, Digest)>,
    pub blocked: Option<(Digest, String)>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Checkpoint {
    pub title: String,
    pub status: Stage,
    /// The paths that the checkpoint changed. `tests` lists the tests that it turned green.
    pub files: Vec<String>,
    pub tests: Vec<String>,
    /// Why the checkpoint is blocked, if it is.
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    Done,
    Blocked,
    Pending,
}

impl CheckpointLog {
    pub fn finished(&self) -> impl Iterator<Item = &Solution> {
        self.finished_ids
            .iter()
            .filter_map(|key| self.solutions.iter().rfind(|solution| (solution.checkpoint, solution.state) == *key))
    }

    pub(crate) fn list(&self) -> Vec<Checkpoint> {
        let checkpoint = |(key, title): &(Digest, String)| {
            let solution = self.finished().find(|solution| solution.checkpoint == *key);
            let why = self.blocked.as_ref().filter(|(blocked, _)| *blocked == *key).map(|(_, why)| why.clone());
            Checkpoint {
                title: title.clone(),
                status: if why.is_some() { Stage::Blocked } else { solution.map_or(Stage::Pending, |_| Stage::Done) },
                files: solution.iter().flat_map(|solution| &solution.files).map(|file| file.path.to_string()).collect(),
                tests: solution.iter().flat_map(|solution| &solution.mended).map(ToString::to_string).collect(),
                why,
            }
        };
        self.planned.iter().map(checkpoint).collect()
    }
}
