//! Which tests of the base run each function, and open each file. One run of the suite with marks in its code shows that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::{RepoPath, RepoPathBuf, TestId};
use switchback_instrument::{MarkedProject, mark_project};
use switchback_languages::Language;
use switchback_runners::{Footprint, Report, Suite, TestPlan};
use switchback_state::State;

use crate::error::Result;

/// A test's [`switchback_runners::TestResult::order`] in [`Footprints::report`]. Unlike an id, it is short and stable.
pub(crate) type TestNumber = usize;

#[derive(Serialize, Deserialize)]
pub(crate) struct Footprints {
    /// The results with the marks. A test that passed there counts as green on the base, but the marks may fail one.
    pub(crate) report: Report,
    file_sites: BTreeMap<RepoPathBuf, usize>,
    by_site: Vec<Users>,
    by_file: BTreeMap<RepoPathBuf, Users>,
    /// The files that anything opened, as the sandbox saw it. `None` if it could not tell.
    opened: Option<BTreeSet<RepoPathBuf>>,
    /// The tests that start other programs.
    pub(crate) with_children: BTreeSet<TestNumber>,
    /// How many sites each test runs. A test that is missing here has left no footprint.
    pub(crate) sizes: BTreeMap<TestNumber, usize>,
}

/// The tests that run a function, or open a file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Users {
    /// In order, and each once.
    pub(crate) tests: Vec<TestNumber>,
    /// Whether other tests may depend on it too: it is used outside any test, or its result is kept for later ones.
    pub(crate) is_shared: bool,
}

impl Footprints {
    /// Runs the suite on `state` with marks. `None` if it does not run with them.
    pub(crate) fn record(suite: &Suite, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Option<Self>> {
        let language = suite.runner().traced_language();
        let is_wanted = |path: &RepoPath| language.is_some() && Language::of(path) == language;
        let Some(MarkedProject { state: marked, file_sites, site_count }) = mark_project(state, &is_wanted) else {
            return Ok(None);
        };
        let (mut report, by_owner) = suite.trace(&marked, plan, cancel)?;
        // A test file that does not load can be run again, but no other group says which tests it hides.
        let hides_tests = report.failures().any(|(id, _)| report.tests[id].group && state.mode(id.as_str()).is_none());
        if report.cancelled || report.trouble.is_some() || hides_tests || by_owner.is_empty() {
            tracing::debug!("no footprints: {:?} {:?}", report.trouble, report.failures().next());
            return Ok(None);
        }
        let mut footprints = Self {
            opened: report.opened.take().map(BTreeSet::from_iter),
            report,
            file_sites,
            by_site: vec![Users::default(); site_count],
            by_file: BTreeMap::new(),
            with_children: BTreeSet::new(),
            sizes: BTreeMap::new(),
        };
        footprints.assign(by_owner);
        Ok(Some(footprints))
    }

    /// Gives each footprint to the tests that its owner stands for.
    fn assign(&mut self, by_owner: HashMap<String, Footprint>) {
        let mut by_name = HashMap::<&str, Vec<TestNumber>>::new();
        let mut by_first_site = BTreeMap::<usize, Vec<TestNumber>>::new();
        by_first_site.extend(self.file_sites.values().map(|site| (*site, Vec::new())));
        for (id, result) in self.report.tests.iter().filter(|(_, result)| !result.group) {
            for name in BTreeSet::from_iter([id.unnumbered(), id.without_subtests()]) {
                by_name.entry(name).or_default().push(result.order);
            }
            if let Some(site) = result.place.as_ref().and_then(|place| self.file_sites.get(&place.path)) {
                by_first_site.entry(*site).or_default().push(result.order);
            }
        }
        for (owner, footprint) in by_owner {
            let sites = || footprint.sites.iter().map(|site| *site as usize);
            let tests: Vec<_> = if owner.starts_with('#') {
                // A process or realm belongs to the tests of the files that have run in it.
                let files: BTreeMap<_, _> =
                    sites().filter_map(|site| by_first_site.range(..=site).next_back()).collect();
                files.into_values().flatten().copied().collect()
            } else {
                by_name.get(&*owner).cloned().unwrap_or_default()
            };
            let add = |users: &mut Users| {
                users.tests.extend(&tests);
                users.is_shared |= tests.is_empty();
            };
            for site in sites() {
                if let Some(users) = self.by_site.get_mut(site) {
                    add(users);
                }
            }
            for path in &footprint.files {
                add(self.by_file.entry(path.clone()).or_default());
            }
            self.with_children.extend(tests.iter().filter(|_| footprint.has_children));
            for test in tests {
                *self.sizes.entry(test).or_default() += footprint.sites.len();
            }
        }
        for users in self.by_site.iter_mut().chain(self.by_file.values_mut()) {
            users.tests.sort_unstable();
            users.tests.dedup();
        }
    }

    /// Compares with `reversed`, the footprints of the tests in the opposite order. What one test computes or reads and
    /// keeps for others is used by whichever of them comes first, so its users differ between the two.
    pub(crate) fn find_shared(&mut self, reversed: &Self) {
        let own_number = |(id, result): (&TestId, &switchback_runners::TestResult)| {
            Some((result.order, self.report.tests.get(id).filter(|_| !result.group)?.order))
        };
        let numbers: HashMap<_, _> = reversed.report.tests.iter().filter_map(own_number).collect();
        let compare = |own: &mut Users, other: &Users| {
            let others: BTreeSet<_> = other.tests.iter().map(|test| numbers.get(test)).collect();
            own.is_shared |= other.is_shared || !others.into_iter().eq(own.tests.iter().map(Some));
        };
        for (own, other) in self.by_site.iter_mut().zip(&reversed.by_site) {
            compare(own, other);
        }
        for path in reversed.by_file.keys() {
            self.by_file.entry(path.clone()).or_default();
        }
        for (path, own) in &mut self.by_file {
            compare(own, &reversed.by_file.get(path).cloned().unwrap_or_default());
        }
    }

    /// The users of a marked file's loading, and then of each of its `count` function bodies.
    pub(crate) fn users_in(&self, path: &RepoPath, count: usize) -> Option<&[Users]> {
        let first = *self.file_sites.get(path)?;
        self.by_site.get(RangeInclusive::new(first, first + count))
    }

    /// The tests that were seen to open a file. Only Python's are.
    pub(crate) fn readers(&self, path: &RepoPath) -> Option<&Users> {
        self.by_file.get(path)
    }

    /// Whether the run may have opened a file for which `is_wanted` holds.
    pub(crate) fn may_have_opened(&self, is_wanted: impl Fn(&RepoPath) -> bool) -> bool {
        self.opened.as_ref().is_none_or(|opened| opened.iter().any(|path| is_wanted(path)))
    }

    /// The tests that run some code outside the files for which `is_for_tests` holds.
    pub(crate) fn users_of_code(&self, is_for_tests: impl Fn(&RepoPath) -> bool) -> BTreeSet<TestNumber> {
        let files: BTreeMap<_, _> = self.file_sites.iter().map(|(path, site)| (*site, is_for_tests(path))).collect();
        let is_code = |site: usize| files.range(..=site).next_back().is_some_and(|(_, is_for_tests)| !is_for_tests);
        let sites = self.by_site.iter().enumerate().filter(|(site, _)| is_code(*site));
        sites.flat_map(|(_, users)| &users.tests).copied().collect()
    }
}
