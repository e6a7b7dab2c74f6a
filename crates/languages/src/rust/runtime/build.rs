// Turns tokens into values, and makes samples of types. Only the driver needs this.

use self::std::convert::TryInto;
use self::std::hash::Hash;
use self::std::marker::PhantomData;

/// How deep a sample of a recursive type goes.
const DEEPEST_SAMPLE: usize = 6;

/// A token, with the items that follow it if it opens a group.
struct Value {
    token: String,
    items: Vec<Value>,
}

fn unhex(digits: &str) -> Option<Vec<u8>> {
    (0..digits.len() / 2).map(|at| u8::from_str_radix(digits.get(2 * at..2 * at + 2)?, 16).ok()).collect()
}

impl Value {
    /// `None` at the end of a group.
    fn parse(tokens: &mut dyn Iterator<Item = &str>) -> Option<Value> {
        let token = tokens.next().filter(|token| *token != "]")?;
        let mut items = Vec::new();
        if token.starts_with('[') {
            items.extend(std::iter::from_fn(|| Value::parse(tokens)));
        }
        Some(Value { token: token.into(), items })
    }

    fn text(&self, tag: char) -> Option<String> {
        String::from_utf8(unhex(self.token.strip_prefix(tag)?)?).ok()
    }

    /// Whether this is a group with the given label, or an atom with the given code.
    fn is(&self, name: &str) -> bool {
        self.token.ends_with(&std::format!(":{}", hex(name.as_bytes())))
    }

    fn item(&self, index: usize) -> Option<&Value> {
        self.items.get(index)
    }

    fn field(&self, name: &str) -> Option<&Value> {
        self.items.chunks(2).find(|entry| entry[0].text('s').as_deref() == Some(name))?.get(1)
    }

    fn members(&self) -> Option<&[Value]> {
        Some(&self.items[..]).filter(|_| self.token.starts_with('['))
    }

    fn collect<T: Build, C: std::iter::FromIterator<T>>(&self) -> Option<C> {
        self.members()?.iter().map(T::build).collect()
    }

    fn collect_entries<K: Build, V: Build, C: std::iter::FromIterator<(K, V)>>(&self) -> Option<C> {
        self.members()?.chunks(2).map(|entry| Some((K::build(&entry[0])?, V::build(entry.get(1)?)?))).collect()
    }
}

impl Tokens {
    fn sample_of(&mut self, kind: &str, label: &str, items: &[fn(&mut Tokens)]) {
        let count = if self.depth < DEEPEST_SAMPLE || kind == "tuple" { items.len() } else { 0 };
        self.group(kind, label, &|out| items[..count].iter().for_each(|item| item(out)));
    }

    /// Which of so many variants a sample has. `None` if it has gone too deep.
    fn variant(&self, count: usize) -> Option<usize> {
        Some((self.turn + self.depth - 1) % count).filter(|_| self.depth <= 2 * DEEPEST_SAMPLE)
    }
}

/// A type whose values can be made from tokens.
trait Build: Sized {
    /// `None` if the value does not fit the type.
    fn build(value: &Value) -> Option<Self>;

    fn sample(out: &mut Tokens);

    /// Bytes have a token of their own.
    fn build_all(value: &Value) -> Option<Vec<Self>> {
        value.collect()
    }

    fn sample_all(out: &mut Tokens) {
        out.sample_of("list", "", &[Self::sample]);
    }
}

macro_rules! sb_build {
    ($([$($generics:tt)*] $type:ty),* => |$value:ident| $build:expr, |$out:ident| $sample:expr) => {
        $(impl<$($generics)*> Build for $type {
            fn build($value: &Value) -> Option<Self> {
                $build
            }

            fn sample($out: &mut Tokens) {
                $sample
            }
        })*
    };
}

sb_build!([] i8, [] i16, [] i32, [] i64, [] i128, [] isize, [] u16, [] u32, [] u64, [] u128, [] usize
    => |value| value.token.strip_prefix('i')?.parse().ok(), |out| out.add("i1"));
sb_build!([] f32, [] f64 => |value| value.token.strip_prefix('d')?.parse().ok(), |out| out.add("d1.0"));
sb_build!([] bool => |value| Some(value.token == "t").filter(|truth| *truth || value.token == "f"), |out| out.add("f"));
sb_build!([] char => |value| value.text('c')?.chars().next(), |out| 'a'.show(out));
sb_build!([] String, [] Box<str>, [] Cow<'_, str> => |value| value.text('s').map(Into::into), |out| out.string("a"));
sb_build!([T: Build] Vec<T>, [T: Build] Box<[T]> => |value| T::build_all(value).map(Into::into),
    |out| T::sample_all(out));
sb_build!([T: Build] Box<T>, [T: Build] Rc<T>, [T: Build] Arc<T> => |value| T::build(value).map(Self::new),
    |out| T::sample(out));
// What a reference points to is leaked, so that it outlives whatever the function may ask for.
sb_build!([T: Build] &T, [T: Build] &mut T => |value| Some(Box::leak(Box::new(T::build(value)?))),
    |out| T::sample(out));
sb_build!([T: Build] &[T], [T: Build] &mut [T] => |value| Some(T::build_all(value)?.leak()), |out| T::sample_all(out));
sb_build!([] &str => |value| Some(Box::leak(value.text('s')?.into_boxed_str())), |out| out.string("a"));
sb_build!([T: Build, const N: usize] [T; N] => |value| value.collect::<T, Vec<T>>()?.try_into().ok(),
    |out| out.group("tuple", "array", &|out| (0..N).for_each(|_| T::sample(out))));
sb_build!([T: Build] Option<T> => |value| Some(value.collect::<T, Vec<T>>()?.pop()),
    |out| out.sample_of("optional", "", &[T::sample]));
sb_build!([T: Build] VecDeque<T> => |value| value.collect::<T, _>(),
    |out| out.sample_of("list", "VecDeque", &[T::sample]));
sb_build!([T: Build + Eq + Hash] HashSet<T> => |value| value.collect::<T, _>(),
    |out| out.sample_of("set", "HashSet", &[T::sample]));
sb_build!([T: Build + Ord] BTreeSet<T> => |value| value.collect::<T, _>(),
    |out| out.sample_of("set", "BTreeSet", &[T::sample]));
sb_build!([K: Build + Eq + Hash, V: Build] HashMap<K, V> => |value| value.collect_entries::<K, V, _>(),
    |out| out.sample_of("map", "HashMap", &[K::sample, V::sample]));
sb_build!([K: Build + Ord, V: Build] BTreeMap<K, V> => |value| value.collect_entries::<K, V, _>(),
    |out| out.sample_of("map", "BTreeMap", &[K::sample, V::sample]));

impl Build for u8 {
    fn build(value: &Value) -> Option<u8> {
        u32::build(value)?.try_into().ok()
    }

    fn sample(out: &mut Tokens) {
        u32::sample(out);
    }

    fn build_all(value: &Value) -> Option<Vec<u8>> {
        unhex(value.token.strip_prefix('b')?)
    }

    fn sample_all(out: &mut Tokens) {
        u8::show_all(b"a", out);
    }
}

macro_rules! sb_build_tuples {
    ($(($($name:ident $index:tt)*))*) => {
        $(sb_build!([$($name: Build),*] ($($name,)*) => |value| Some(($($name::build(value.item($index)?)?,)*)),
            |out| out.sample_of("tuple", "", &[$($name::sample),*]));)*
    };
}

sb_build_tuples!(() (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3));

/// Stands for any type, so that a wrong guess about it still compiles. It works as [`shown`] does.
fn of<T>() -> ByBuild<T> {
    ByBuild(Unbuilt(PhantomData))
}

struct ByBuild<T>(Unbuilt<T>);
struct Unbuilt<T>(PhantomData<T>);

impl<T> Deref for ByBuild<T> {
    type Target = Unbuilt<T>;

    fn deref(&self) -> &Unbuilt<T> {
        &self.0
    }
}

impl<T: Build> ByBuild<T> {
    fn build(&self, value: &Value) -> Option<T> {
        T::build(value)
    }

    fn sample(&self, out: &mut Tokens) {
        T::sample(out);
    }
}

impl<T> Unbuilt<T> {
    fn build(&self, _: &Value) -> Option<T> {
        None
    }

    fn sample(&self, out: &mut Tokens) {
        out.add("?");
    }
}
