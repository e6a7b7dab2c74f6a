//! Splits code and prose into hashed words, so that the two can be matched.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use switchback_languages::{LANGUAGES, Source, Tag};

/// The hash of a word or phrase. Its lowest four bits are zero, to leave room for a count.
pub(crate) type Term = u32;
const COUNT: u32 = 15;
const SEED: u32 = 0x811c_9dc5;

/// The hashes of stop words, which are too common to mean anything.
static COMMON: LazyLock<FxHashSet<u32>> = LazyLock::new(|| {
    let words = "an and are as at be but by can do does for from has have if in is it let not of on or \
        self should so that the this to was we when which will with would you";
    // `function` is also a word of English.
    let keywords =
        LANGUAGES.iter().flat_map(|language| language.words(Tag::Function)).filter(|word| **word != "function");
    words.split(' ').chain(keywords.copied()).map(|part| hash(SEED, part)).collect()
});

/// The terms of each node of a file, with how often they occur. A node's terms do not include those of nested nodes.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NodeTerms {
    /// Terms with their counts, stored as byte arrays, which deserialize several times faster than integers.
    terms: Vec<[u8; 4]>,
    ends: Vec<u32>,
    pub(crate) lengths: Vec<u32>,
}

impl NodeTerms {
    pub(crate) fn of(source: &Source) -> Self {
        let mut all = vec![Vec::new(); source.nodes.len()];
        for line in 1..=source.line_count() {
            let Some(node) = source.index_at(source.line_end(line).saturating_sub(1)) else { continue };
            let text = String::from_utf8_lossy(source.line(line));
            terms(&text, &mut all[node]);
            // Also index the phrases in string literals, since error reports repeat them.
            if let Some((first, last)) = text.find(['"', '\'', '`']).zip(text.rfind(['"', '\'', '`'])) {
                all[node].extend(phrases(&text[first..last]));
            }
        }
        let mut bags = Self::default();
        for (mut own, node) in all.into_iter().zip(&source.nodes) {
            terms(&node.symbol, &mut own);
            own.sort_unstable();
            let counted = own.chunk_by(PartialEq::eq).map(|run| run[0] | run.len().min(COUNT as usize) as u32);
            bags.terms.extend(counted.map(u32::to_le_bytes));
            bags.ends.push(bags.terms.len() as u32);
            bags.lengths.push(own.len() as u32);
        }
        bags
    }

    pub(crate) fn get(&self, node: usize) -> impl Iterator<Item = (Term, u32)> {
        let start = node.checked_sub(1).map_or(0, |before| self.ends[before]);
        let packed =
            self.terms[start as usize..self.ends[node] as usize].iter().map(|bytes| u32::from_le_bytes(*bytes));
        packed.map(|packed_term| (packed_term & !COUNT, packed_term & COUNT))
    }
}

fn hash(seed: u32, word: &str) -> u32 {
    word.bytes().fold(seed, |hash, byte| (hash ^ u32::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0193))
}

fn term(hash: u32) -> Term {
    (hash ^ hash >> 15).wrapping_mul(0x2c1b_3c6d) & !COUNT
}

/// Adds each word of each identifier in `text`, and each identifier of several words as a whole.
pub(crate) fn terms(text: &str, terms: &mut Vec<Term>) {
    for identifier in
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|part| (2..60).contains(&part.len()))
    {
        let mut whole = SEED;
        let mut count = 0;
        for word in words(identifier) {
            whole = hash(whole, word);
            count += 1;
            if word.len() > 1 && (word.len() > 6 || !COMMON.contains(&hash(SEED, word))) {
                terms.push(term(hash(SEED, stem(word))));
            }
        }
        if count > 1 {
            terms.push(term(whole));
        }
    }
}

/// The terms of single words, without whole identifiers.
pub(crate) fn word_terms(text: &str) -> Vec<Term> {
    let mut all = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric()).flat_map(words) {
        terms(word, &mut all);
    }
    all
}

/// Returns a term for each run of three consecutive words.
pub(crate) fn phrases(text: &str) -> Vec<Term> {
    let words: Vec<_> = text.split(' ').map(|part| part.trim_matches(|c: char| !c.is_alphanumeric())).collect();
    let plain = words.windows(3).filter(|three| three.iter().all(|word| word.starts_with(char::is_alphabetic)));
    plain.map(|three| term(three.iter().fold(7, |sum, word| hash(sum.wrapping_add(1), word)))).collect()
}

/// Splits an identifier into words: `parseHTTPDate_v2` gives `parse`, `HTTP`, `Date` and `v2`.
fn words(identifier: &str) -> impl Iterator<Item = &str> {
    identifier.split('_').flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let bytes = rest.as_bytes();
            let starts = |at: &usize| {
                let is_followed = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
                bytes[*at].is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || is_followed)
            };
            let word;
            (word, rest) = rest.split_at((1..bytes.len()).find(starts).unwrap_or(bytes.len()));
            (!word.is_empty()).then_some(word)
        })
    })
}

/// A simple stemmer, just enough to give `parse`, `parses`, `parsing` and `parser` the same stem.
fn stem(word: &str) -> &str {
    const ENDINGS: &[&str] = &[
        "ations", "ation", "ators", "ating", "ator", "ated", "ates", "ings", "ions", "ate", "ing", "ion", "ies", "ers",
        "ed", "er", "es", "s", "e", "y",
    ];
    let shorter = |ending: &&str| word.strip_suffix(ending).filter(|stem| stem.len() > 2 && !word.ends_with("ss"));
    ENDINGS.iter().find_map(shorter).unwrap_or(word)
}
