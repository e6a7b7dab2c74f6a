//! Splits the difference between two states into whole-line edits that can be applied one by one.

use similar::{Algorithm, DiffTag};
use switchback_events::{Edit, RepoPath};

use crate::State;

impl State {
    /// Returns the edits that turn this state into `other`, ordered by path and line.
    pub fn hunks_to(&self, other: &Self) -> Vec<Edit> {
        let text = |path: &RepoPath| other.read(path).unwrap_or_default();
        let of = |path: &RepoPath| match self.read(path) {
            Some(_) if other.mode(path).is_none() => vec![Edit::removal(path)],
            Some(old) => hunks(path, &old, &text(path)),
            None => vec![Edit { path: path.to_owned(), range: 0..0, text: text(path).to_vec() }],
        };
        self.differences(other).into_iter().flat_map(of).collect()
    }

    /// The latest state that both this one and `other` come from.
    pub fn common_ancestor<'a>(&'a self, other: &Self) -> Option<&'a Self> {
        self.lineage().find(|ours| other.lineage().any(|theirs| theirs.id() == ours.id()))
    }
}

/// Returns the edits that turn `old` into `new`. If a hunk adds as many lines as it removes, each line is a separate
/// edit.
pub fn hunks(path: &RepoPath, old: &[u8], new: &[u8]) -> Vec<Edit> {
    let [old, new] = [old, new].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    let ends = old.iter().scan(0, |end, line| {
        *end += line.len();
        Some(*end)
    });
    let starts: Vec<_> = [0].into_iter().chain(ends).collect();
    let mut edits = Vec::new();
    let mut at = 0;
    for (tag, gone, added) in
        similar::capture_diff_slices(Algorithm::Myers, &old, &new).iter().map(|operation| operation.as_tag_tuple())
    {
        let edit = |from: usize, count: usize, text: Vec<u8>| Edit {
            path: path.to_owned(),
            range: starts[from]..starts[from + count],
            text,
        };
        match tag {
            DiffTag::Equal => {}
            _ if gone.len() == added.len() => {
                edits.extend((at..).zip(&new[added]).map(|(at, line)| edit(at, 1, line.to_vec())))
            }
            _ => edits.push(edit(at, gone.len(), new[added].concat())),
        }
        at += gone.len();
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_hunks_together_give_the_new_text() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let [old, new] =
                [(); 2].map(|()| (0..random.usize(..20)).map(|_| b"ab\n\n"[random.usize(..4)]).collect::<Vec<_>>());
            assert_eq!(Edit::apply(&old, &hunks(RepoPath::ROOT, &old, &new)), Some(new));
        }
    }
}
