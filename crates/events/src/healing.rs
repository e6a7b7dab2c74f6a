//! The diagnosis and the remedy that `heal` finds for a red commit.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Healing {
    pub cause: Cause,
    /// The commit that is red. `target` is the branch that it is on.
    pub commit: String,
    pub target: Option<String>,
    /// The commits that broke tests, the latest first.
    pub culprits: Vec<Culprit>,
    /// What was run and what it showed, a sentence each.
    pub evidence: Vec<String>,
    /// The kind of remedy on the run's branch.
    pub remedy: Option<Remedy>,
    /// The title for a pull request or, without a remedy, for an issue. Its body is `text`, in Markdown, which is also
    /// saved in `file`.
    pub title: String,
    pub text: String,
    pub file: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// No test is red here.
    #[default]
    NotReproduced,
    Flaky,
    /// The tests cannot run, or are just as red on earlier commits.
    Environment,
    Regression,
    /// The tests have been red since they were added, or there is no earlier commit to try.
    NeverPassed,
}

/// The first commit on which some tests are red.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Culprit {
    pub commit: String,
    pub subject: String,
    pub tests: Vec<String>,
    /// The latest commit on which the tests are not red. Any commits between the two could not be tested.
    pub before: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remedy {
    Fix,
    /// A revert of everything that the culprit changed in the code.
    Revert,
    PartialRevert,
}

impl Remedy {
    pub fn is_revert(self) -> bool {
        self != Self::Fix
    }
}
