//! The texts that `heal` writes: the title, the commit message, and the body of the pull request or issue.

use switchback_events::{Cause, Healing, Remedy, RepoPath, TestId, Unchecked};
use switchback_runs::Run;
use switchback_secrets as secrets;
use switchback_session::CommitConvention;
use switchback_state::{State, patch};
use switchback_text as text;
use switchback_text::{fenced, markdown};

/// The most items in a list. This and the byte limits below keep the text short, since GitHub allows 65,536 characters.
const MOST: usize = 15;
const LONGEST_ITEM: usize = 400;
const LONGEST_PATCH: usize = 12_000;

pub(crate) struct HealReport<'a> {
    pub(crate) healing: &'a Healing,
    pub(crate) run: &'a Run,
    pub(crate) start: &'a State,
    /// The state on the branch, if there is a remedy.
    pub(crate) mended: Option<&'a State>,
}

impl HealReport<'_> {
    pub(crate) fn title(&self) -> String {
        let Healing { cause, remedy, culprits, commit, .. } = self.healing;
        let culprit = culprits.first().map_or("", |culprit| &culprit.subject);
        let title = match (remedy, cause) {
            (Some(Remedy::Revert), _) => format!("Revert \"{}\"", text::cut(culprit, 150)),
            (Some(Remedy::PartialRevert), _) => format!("Revert part of \"{}\"", text::cut(culprit, 150)),
            (Some(_), _) => {
                let what = match &self.run.mended[..] {
                    [test] if TestId::from(test).name().len() <= 45 => TestId::from(test).name().to_owned(),
                    tests => text::count(tests.len(), "failing test"),
                };
                let path = self.run.files.first().map_or(RepoPath::ROOT, |path| RepoPath::new(path));
                CommitConvention::of(self.start.base()).subject(&format!("Make {what} pass"), path, true)
            }
            (None, Cause::Flaky) => "A test is flaky".into(),
            (None, Cause::Environment) => "The tests' environment is broken".into(),
            (None, Cause::NotReproduced) => format!("No test fails here on {commit:.10}"),
            (None, _) => format!("Tests fail since {:.10}", culprits.first().map_or(commit, |culprit| &culprit.commit)),
        };
        for_a_forge(&title).replace('\n', " ")
    }

    /// The summary that opens the report.
    fn gist(&self) -> String {
        let Healing { cause, remedy, culprits, .. } = self.healing;
        let culprit = culprits.first().map_or("", |culprit| &culprit.commit);
        match (remedy, cause) {
            (Some(Remedy::Revert), _) => format!("This is a revert, not a fix. It reverts commit {culprit}, and what that was meant to do is lost."),
            (Some(Remedy::PartialRevert), _) => format!("This is a revert, not a fix. It undoes one part of commit {culprit}, and what that part was meant to do is lost."),
            (Some(_), _) if !self.run.remaining.is_empty() => "This mends some of the red tests, and not all.".into(),
            (Some(_), Cause::Regression) => format!("This mends what commit {culprit} broke."),
            (Some(_), _) => "This mends tests that were not seen to pass on any earlier commit.".into(),
            (None, Cause::Flaky) => "The same code both passes and fails, so no commit is blamed and nothing was changed.".into(),
            (None, Cause::Environment) => "No commit is to blame, so nothing was changed. Look at the dependencies, services and variables that the tests need.".into(),
            (None, Cause::NotReproduced) => "The failure was not reproduced. It is rare, or comes from the machine that it was seen on.".into(),
            (None, _) => "No fix was found, and no revert makes the tests pass.".into(),
        }
    }

    /// Whether the branch has the patch that the judge saw.
    fn is_judged(&self) -> bool {
        self.mended.is_some_and(|mended| {
            !self.run.record.changes.is_empty() && self.start.changes_to(mended) == self.run.record.changes
        })
    }

    pub(crate) fn message(&self) -> String {
        let wrapped = |line: &str, first: &str, rest: &str| {
            let options = textwrap::Options::new(72).initial_indent(first).subsequent_indent(rest).break_words(false);
            textwrap::fill(
                &for_a_forge(line).replace('\n', " "),
                options.word_splitter(textwrap::WordSplitter::NoHyphenation),
            )
        };
        let list = |title: &str, lines: &[String]| {
            lines
                .iter()
                .take(MOST)
                .fold(title.to_owned(), |list, item| list + "\n" + &wrapped(&text::cut(item, LONGEST_ITEM), "- ", "  "))
        };
        let checked = self.is_judged().then(|| list("Checked by switchback:", &self.run.checked));
        let parts = [self.title(), wrapped(&self.gist(), "", ""), list("Evidence:", &self.healing.evidence)];
        Vec::from_iter(parts.into_iter().chain(checked)).join("\n\n")
    }

    pub(crate) fn text(&self) -> String {
        let Self { healing, run, .. } = self;
        let mut parts = vec![self.gist()];
        let mut list = |title: &str, items: Vec<String>| {
            let more = (items.len() > MOST).then(|| format!("and {} more", items.len() - MOST));
            let line = |item: String| format!("\n- {}", markdown(&text::cut(&secrets::mask(&item), LONGEST_ITEM)));
            let lines = String::from_iter(items.into_iter().take(MOST).chain(more).map(line));
            if !lines.is_empty() {
                parts.push(format!("### {title}\n{lines}"));
            }
        };
        list(
            "First red commit",
            healing.culprits.iter().map(|culprit| format!("{} {}", culprit.commit, culprit.subject)).collect(),
        );
        list("Evidence", healing.evidence.clone());
        if self.is_judged() {
            list(
                "Needs review",
                run.findings
                    .iter()
                    .map(|finding| format!("{}:{}: {} ({})", finding.path, finding.line, finding.message, finding.gate))
                    .collect(),
            );
            list("Behaviour", run.evidence.behaviour_lines());
            list("Checked", [run.checked.clone(), run.evidence.testing_lines()].concat());
            list("Not checked", Unchecked::by_reason(&run.record.unchecked));
        } else {
            let looked = run.looked.iter().filter(|place| place.candidates + place.worker_calls > 0).take(5);
            list("Where the search looked", looked.map(|place| format!("{}:{}", place.path, place.symbol)).collect());
        }
        if self.is_judged() || self.mended.is_none() {
            list("Still red", run.remaining.iter().map(|red| format!("{}: {}", red.test, red.message)).collect());
        }
        list("Notes", run.notes.clone());
        let diff = self
            .mended
            .map(|mended| text::cut(&secrets::mask(&patch::text(&self.start.changes_to(mended))), LONGEST_PATCH));
        parts.extend(diff.map(|diff| format!("### The change\n\n{}", fenced("diff", &diff))));
        let command = markdown(&secrets::mask(&run.command.join(" ")));
        parts.push(format!(
            "Made by switchback, run {}, on {}. Tests: {command}. Workers: {}.\n",
            run.run,
            healing.commit,
            markdown(&run.workers.join(", "))
        ));
        parts.join("\n\n")
    }
}

/// Makes text safe to post: it reveals no secret, mentions nobody and closes no issue.
fn for_a_forge(text: &str) -> String {
    text::without_references(&text::escape_control(&secrets::mask(text)))
}
