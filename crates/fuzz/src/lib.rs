//! Inputs for property tests. Start at [`fuzz`] for a parser, and at [`seeded`] for any other `proptest!`.
//!
//! Invariant: every run tries the same inputs, so a failure repeats.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Fragments that tend to break a parser: wide and combining characters, letters whose other case has another length,
/// numbers at their limits, and opening or closing delimiters.
const PIECES: &[&str] = &[
    "é",
    "𝄞",
    "\u{301}",
    "İ",
    "ẞ",
    "\u{a0}",
    "\u{3000}",
    "\u{2028}",
    "\u{feff}",
    "\0",
    "\x1b[",
    "\r",
    "\r\n",
    "\n",
    "\t",
    "    ",
    "0",
    "-1",
    "1e999",
    "4294967296",
    "18446744073709551615",
    "99999999999999999999",
    "\"",
    "'",
    "\\",
    "`",
    "```\n",
    "#",
    "/",
    "../",
    "::",
    ":",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "<",
    ">",
    "<a>",
    "&",
    "null",
];

/// One change to a text. Lengths are in bytes.
#[derive(Debug, Clone)]
enum Mutation {
    /// Replaces `length` bytes with `times` copies of one of the [`PIECES`].
    Replace {
        length: usize,
        piece: &'static str,
        times: usize,
    },
    /// Inserts a part of one of the samples.
    Splice {
        sample: Index,
        start: Index,
        length: usize,
    },
    Repeat {
        length: usize,
    },
    Truncate,
}

/// Returns a proptest configuration that runs `cases` cases with a fixed seed. `SWITCHBACK_FUZZ=N` runs N times as
/// many.
pub fn seeded(cases: u32) -> Config {
    let factor = std::env::var("SWITCHBACK_FUZZ").map_or(1, |text| text.parse().expect("SWITCHBACK_FUZZ is a number"));
    Config { cases: cases * factor, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Calls `check` with `samples`, and with `cases` inputs that are made from them. If it panics, the input is shrunk
/// to the fewest and shortest mutations on which it still does.
pub fn fuzz(samples: &[&str], cases: u32, mut check: impl FnMut(&str)) {
    for sample in samples {
        check(sample);
    }
    let owned: Vec<String> = samples.iter().map(ToString::to_string).collect();
    let mutations = prop::collection::vec((any::<Index>(), mutation()), 1..6);
    let inputs = (select(owned.clone()), mutations).prop_map(move |(mut text, mutations)| {
        for (place, mutation) in mutations {
            mutation.apply(&mut text, place, &owned);
        }
        text
    });
    let check = RefCell::new(check);
    let outcome = TestRunner::new(seeded(cases)).run(&inputs, |text| {
        check.borrow_mut()(&text);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{:.4000}", failure.to_string());
    }
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let length = || prop_oneof![0..4usize, 0..64usize];
    let times = prop_oneof![35 => Just(0), 100 => Just(1), 1 => Just(5000)];
    prop_oneof![
        136 => (length(), select(PIECES), times).prop_map(|(length, piece, times)| Mutation::Replace { length, piece, times }),
        45 => (any::<[Index; 2]>(), length()).prop_map(|([sample, start], length)| Mutation::Splice { sample, start, length }),
        18 => Just(Mutation::Truncate),
        1 => length().prop_map(|length| Mutation::Repeat { length }),
    ]
}

impl Mutation {
    fn apply(self, text: &mut String, place: Index, samples: &[String]) {
        let span = |text: &str, place: Index, length: usize| {
            let start = text.floor_char_boundary(place.index(text.len() + 1));
            start..text.floor_char_boundary(start + length)
        };
        let here = span(text, place, 0).start;
        match self {
            Self::Replace { length, piece, times } => {
                text.replace_range(span(text, place, length), &piece.repeat(times))
            }
            Self::Splice { sample, start, length } => {
                let sample = sample.get(samples);
                text.insert_str(here, &sample[span(sample, start, length)]);
            }
            Self::Repeat { length } => text.insert_str(here, &text[span(text, place, length)].repeat(1000)),
            Self::Truncate => text.truncate(here),
        }
    }
}
