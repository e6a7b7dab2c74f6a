//! Mutated inputs for the tests of parsers. Start at [`fuzz`].
//!
//! Invariant: the same samples always give the same inputs, so a failure repeats.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// What tends to upset a parser: wide and combining characters, letters whose other case has another length, limits of
/// numbers, and marks that open or close something.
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

/// Calls `check` with `samples`, and with `rounds` inputs that are made from them. `SWITCHBACK_FUZZ=N` makes that N
/// times as many.
pub fn fuzz(samples: &[&str], rounds: u64, mut check: impl FnMut(&str)) {
    for it in samples.iter() {
        check(it);
    }
    let factor = std::env::var("SWITCHBACK_FUZZ").map_or(1, |it| it.parse().expect("SWITCHBACK_FUZZ is a number"));
    for round in 0..rounds * factor {
        let mut random = Rng::with_seed(round);
        let mut text = samples[random.usize(..samples.len())].to_owned();
        for _ in 0..random.usize(1..6) {
            mutate(&mut text, samples, &mut random);
        }
        assert!(catch_unwind(AssertUnwindSafe(|| check(&text))).is_ok(), "round {round} fails on {text:.4000?}");
    }
}

fn mutate(text: &mut String, samples: &[&str], random: &mut Rng) {
    let span = |text: &str, random: &mut Rng| {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let longest = 1 << random.u32(..7);
        start..text.floor_char_boundary(start + random.usize(..=longest))
    };
    let here = span(text, random);
    let other = samples[random.usize(..samples.len())];
    let piece = PIECES[random.usize(..PIECES.len())];
    match random.u32(..200) {
        0 => text.insert_str(here.start, &piece.repeat(5000)),
        1 => text.insert_str(here.start, &text[here].repeat(1000)),
        2..20 => text.truncate(here.start),
        20..55 => text.replace_range(here, ""),
        55..100 => text.insert_str(here.start, &other[span(other, random)]),
        100..150 => text.insert_str(here.start, piece),
        _ => text.replace_range(here, piece),
    }
}
