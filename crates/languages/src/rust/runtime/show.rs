// Turns values into tokens, and records the arguments of calls.

use self::std::borrow::{Cow, ToOwned};
use self::std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use self::std::fmt::Debug;
use self::std::ops::Deref;
use self::std::rc::Rc;
use self::std::sync::atomic::{AtomicUsize, Ordering};
use self::std::sync::Arc;

const LONGEST_TOKENS: usize = 40_000;
const DEEPEST: usize = 40;
const MOST_RECORDS: usize = 3000;

std::thread_local! {
    // How often the running test has called each function.
    static CALLS: RefCell<BTreeMap<usize, usize>> = RefCell::new(BTreeMap::new());
}

/// Records a call: each of a test's first ones, and then ever fewer. `arguments` writes its arguments.
pub(super) fn record(number: usize, arguments: &dyn Fn(&mut Tokens)) {
    static RECORDS: AtomicUsize = AtomicUsize::new(0);
    let count_call = |calls: &RefCell<BTreeMap<usize, usize>>| {
        let mut calls = calls.try_borrow_mut().ok()?;
        let count = calls.entry(number).or_insert(0);
        *count += 1;
        Some(*count)
    };
    let count = CALLS.try_with(count_call).unwrap_or(None);
    let is_wanted = count.map_or(false, |count| count < 40 || count.is_power_of_two());
    if is_wanted && steps().is_none() && RECORDS.fetch_add(1, Ordering::Relaxed) < MOST_RECORDS {
        let mut tokens = Tokens::new(0);
        tokens.group("tuple", "", arguments);
        if !tokens.is_too_large {
            write_record(&records_file(), "call", number, &tokens.text);
        }
    }
}

pub(super) struct Tokens {
    text: String,
    depth: usize,
    is_too_large: bool,
    /// Which variant of an enum a sample has.
    turn: usize,
}

fn hex(bytes: &[u8]) -> String {
    let digit = |half: u8| char::from(b"0123456789abcdef"[usize::from(half)]);
    let mut digits = String::new();
    for byte in bytes.iter().take(LONGEST_TOKENS) {
        digits.push(digit(byte >> 4));
        digits.push(digit(byte & 15));
    }
    digits
}

impl Tokens {
    fn new(turn: usize) -> Self {
        Tokens { text: String::new(), depth: 0, is_too_large: false, turn }
    }

    fn add(&mut self, token: &str) {
        self.text.push_str(token);
        self.text.push(' ');
        self.is_too_large |= self.text.len() > LONGEST_TOKENS;
    }

    fn string(&mut self, text: &str) {
        self.add(&std::format!("s{}", hex(text.as_bytes())));
    }

    fn atom(&mut self, text: &str, code: &str) {
        self.add(&std::format!("x{}:{}", hex(text.as_bytes()), hex(code.as_bytes())));
    }

    fn group(&mut self, kind: &str, label: &str, items: &dyn Fn(&mut Tokens)) {
        self.is_too_large |= self.depth > DEEPEST;
        if !self.is_too_large {
            self.add(&std::format!("[{}:0:{}", kind, hex(label.as_bytes())));
            self.depth += 1;
            items(self);
            self.depth -= 1;
            self.add("]");
        }
    }

    fn sequence<I: Iterator + Clone>(&mut self, kind: &str, label: &str, items: I)
    where
        I::Item: Show,
    {
        self.group(kind, label, &|out| items.clone().take(LONGEST_TOKENS).for_each(|item| item.show(out)));
    }
}

/// A type whose values can be written as tokens.
pub(super) trait Show {
    fn show(&self, out: &mut Tokens);

    /// Bytes have a token of their own.
    fn show_all(items: &[Self], out: &mut Tokens)
    where
        Self: Sized,
    {
        out.sequence("list", "", items.iter());
    }
}

macro_rules! sb_show {
    ($([$($generics:tt)*] $type:ty),* => |$value:ident, $out:ident| $body:expr) => {
        $(impl<$($generics)*> Show for $type {
            fn show(&self, $out: &mut Tokens) {
                let $value = self;
                $body
            }
        })*
    };
}

sb_show!([] i8, [] i16, [] i32, [] i64, [] i128, [] isize, [] u16, [] u32, [] u64, [] u128, [] usize
    => |number, out| out.add(&std::format!("i{}", number)));
sb_show!([] f32, [] f64 => |number, out| out.add(&std::format!("d{:?}", number)));
sb_show!([] bool => |truth, out| out.add(if *truth { "t" } else { "f" }));
sb_show!([] char => |letter, out| out.add(&std::format!("c{}", hex(letter.to_string().as_bytes()))));
sb_show!([] str, [] String => |text, out| out.string(text));
sb_show!([T: Show + ?Sized] &T, [T: Show + ?Sized] &mut T, [T: Show + ?Sized] Box<T>, [T: Show + ?Sized] Rc<T>,
    [T: Show + ?Sized] Arc<T>, [T: Show + ToOwned + ?Sized] Cow<'_, T> => |pointer, out| T::show(pointer, out));
sb_show!([T: Show] [T], [T: Show] Vec<T> => |items, out| T::show_all(items, out));
sb_show!([T: Show, const N: usize] [T; N] => |items, out| out.sequence("tuple", "array", items.iter()));
sb_show!([T: Show] VecDeque<T> => |items, out| out.sequence("list", "VecDeque", items.iter()));
sb_show!([T: Show, S] HashSet<T, S> => |items, out| out.sequence("set", "HashSet", items.iter()));
sb_show!([T: Show] BTreeSet<T> => |items, out| out.sequence("set", "BTreeSet", items.iter()));
sb_show!([T: Show] Option<T> => |item, out| out.sequence("optional", "", item.iter()));
sb_show!([K: Show, V: Show, S] HashMap<K, V, S> => |map, out| out.sequence("map", "HashMap", map.iter().map(Entry)));
sb_show!([K: Show, V: Show] BTreeMap<K, V> => |map, out| out.sequence("map", "BTreeMap", map.iter().map(Entry)));
sb_show!([K: Show, V: Show] Entry<(K, V)> => |entry, out| {
    (entry.0).0.show(out);
    (entry.0).1.show(out);
});

/// A key and its value, with no group around them.
struct Entry<T>(T);

impl Show for u8 {
    fn show(&self, out: &mut Tokens) {
        u32::from(*self).show(out);
    }

    fn show_all(bytes: &[u8], out: &mut Tokens) {
        out.add(&std::format!("b{}", hex(bytes)));
    }
}

macro_rules! sb_show_tuples {
    ($(($($name:ident $index:tt)*))*) => {
        $(sb_show!([$($name: Show),*] ($($name,)*)
            => |tuple, out| out.group("tuple", "", &|out| { $(tuple.$index.show(out);)* }));)*
    };
}

sb_show_tuples!(() (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3));

/// Wraps a value of any type. A method is looked for on this wrapper first, and then on those that it dereferences to,
/// so `write` uses [`Show`] if the type has it, or else [`Debug`], or else writes an opaque value.
pub(super) fn shown<T: ?Sized>(value: &T) -> ByShow<'_, T> {
    ByShow(ByDebug(value, Unseen))
}

pub(super) struct ByShow<'a, T: ?Sized>(ByDebug<'a, T>);
pub(super) struct ByDebug<'a, T: ?Sized>(&'a T, Unseen);
pub(super) struct Unseen;

impl<'a, T: ?Sized> Deref for ByShow<'a, T> {
    type Target = ByDebug<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: ?Sized> Deref for ByDebug<'_, T> {
    type Target = Unseen;

    fn deref(&self) -> &Unseen {
        &self.1
    }
}

impl<T: Show + ?Sized> ByShow<'_, T> {
    pub(super) fn write(&self, out: &mut Tokens) {
        T::show((self.0).0, out);
    }
}

impl<T: Debug + ?Sized> ByDebug<'_, T> {
    pub(super) fn write(&self, out: &mut Tokens) {
        // During tests, the project's own `Debug` must not run.
        match steps() {
            Some(_) => out.atom(&std::format!("{:?}", self.0), ""),
            None => out.add("?"),
        }
    }
}

impl Unseen {
    pub(super) fn write(&self, out: &mut Tokens) {
        out.add("?");
    }
}
