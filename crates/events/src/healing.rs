//! What `heal` makes of a red commit.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Healing {
    pub cause: Cause,
    /// The commit that is red, and the branch that it is on.
    pub commit: String,
    pub target: Option<String>,
    /// The latest first.
    pub culprits: Vec<Culprit>,
    /// What was run and what it showed, a sentence each.
    pub evidence: Vec<String>,
    /// What the run's branch has.
    pub remedy: Option<Remedy>,
    /// For a pull request or, without a remedy, for an issue. The text is Markdown, and is also in `file`.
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
    /// The tests cannot run, or are as red on the commits before.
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
    /// The latest commit on which they are not. Any between the two could not be tested.
    pub before: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remedy {
    Fix,
    /// It undoes all that the culprit changed in the code.
    Revert,
    PartialRevert,
}

impl Remedy {
    pub fn is_revert(self) -> bool {
        self != Self::Fix
    }
}
