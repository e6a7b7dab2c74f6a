//! Spectrum ranking: a line is suspect if red tests run it and green ones do not.

use std::collections::{BTreeMap, BTreeSet};

use switchback_events::RepoPath;

use super::Evidence;

/// For each file, the Ochiai score of each line that a red test ran, up to a common factor.
pub(crate) fn scores<'a>(evidence: &Evidence<'a>) -> BTreeMap<&'a RepoPath, BTreeMap<usize, f64>> {
    let distinct = |lines: &'a Vec<u32>| lines.iter().map(|line| *line as usize).collect::<BTreeSet<_>>();
    let mut counts: BTreeMap<&RepoPath, BTreeMap<usize, (f64, f64)>> = BTreeMap::new();
    for (path, lines) in evidence.red.iter().flat_map(|test| test.covered) {
        for line in distinct(lines) {
            counts.entry(path).or_default().entry(line).or_default().0 += 1.0;
        }
    }
    for (path, lines) in evidence.green.iter().copied().flatten() {
        if let Some(counts) = counts.get_mut(path.as_path()) {
            for line in distinct(lines) {
                counts.entry(line).and_modify(|(_, green)| *green += 1.0);
            }
        }
    }
    // The number of red tests is a common factor of all scores, so it is left out.
    let ochiai = |(red, green): (f64, f64)| red / (red + green).sqrt();
    counts
        .into_iter()
        .map(|(path, lines)| (path, lines.into_iter().map(|(line, count)| (line, ochiai(count))).collect()))
        .collect()
}
