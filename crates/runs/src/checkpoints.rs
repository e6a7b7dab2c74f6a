//! The checkpoints of a build, as its log tells them.

use serde::Serialize;
use switchback_events::{Digest, Solution};

#[derive(Debug, Clone, Default)]
pub struct CheckpointLog {
    /// Each checkpoint's name and title, by the latest plan.
    pub planned: Vec<(Digest, String)>,
    /// All that the judge has ever passed, the oldest first.
    pub solutions: Vec<Solution>,
    /// The finished checkpoints, each with the state of its solution.
    pub finished_ids: Vec<(Digest, Digest)>,
    pub blocked: Option<(Digest, String)>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Checkpoint {
    pub title: String,
    pub status: Stage,
    /// The paths that it changed, and the tests that it turned green.
    pub files: Vec<String>,
    pub tests: Vec<String>,
    /// What blocks it.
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
        self.finished_ids.iter().filter_map(|key| self.solutions.iter().rfind(|it| (it.checkpoint, it.state) == *key))
    }

    pub(crate) fn list(&self) -> Vec<Checkpoint> {
        let checkpoint = |(key, title): &(Digest, String)| {
            let solution = self.finished().find(|it| it.checkpoint == *key);
            let why = self.blocked.as_ref().filter(|it| it.0 == *key).map(|it| it.1.clone());
            Checkpoint {
                title: title.clone(),
                status: if why.is_some() { Stage::Blocked } else { solution.map_or(Stage::Pending, |_| Stage::Done) },
                files: solution.iter().flat_map(|it| &it.files).map(|it| it.path.clone()).collect(),
                tests: solution.iter().flat_map(|it| &it.mended).map(ToString::to_string).collect(),
                why,
            }
        };
        self.planned.iter().map(checkpoint).collect()
    }
}
