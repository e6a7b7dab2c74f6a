use rustc_hash::FxHashMap;
use strum::IntoEnumIterator;

/// What a word or a sign means, in terms that all languages share. Each [`crate::Token`] carries its tags, so a gate
/// asks for [`Tag::Raise`] and never for `raise` or `throw`. Each language's `words.rs` has an arm for every tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumIter)]
pub enum Tag {
    // Operators.
    And,
    Or,
    Not,
    /// `=`, but not `+=`.
    Assign,
    /// An operator that says that its two sides are equal.
    Equals,
    /// Any way to ask whether two values are equal or differ.
    Comparison,
    /// Any way to ask whether a value equals, matches or is among others.
    Matches,
    /// The operator whose right side lists alternatives.
    In,
    TypeTest,

    // Keywords.
    /// It may stand before `(` without being called.
    Keyword,
    /// It opens a function, so the name after it is not called.
    Function,
    Import,
    /// It stands before the name of a new variable.
    Declare,
    /// It makes a variable outlast a call.
    Static,
    Receiver,
    Return,
    If,
    Switch,
    Loop,
    Try,
    Catch,
    Raise,
    /// It opens something that counts even below a `return`, such as a hoisted function or the next case.
    AfterReturn,

    // Values.
    True,
    False,
    Null,
    /// It only builds or converts a value, so a constant stays one.
    Builder,
    /// Alone, it builds an empty value.
    EmptyBuilder,
    /// A function from a number to its character.
    Character,
    /// A function whose arguments become a list.
    ListOf,
    /// The type whose [`Tag::ListOf`] takes keys and values in turn.
    MapType,
    Size,
    /// The name of a constructor.
    Constructor,
    /// It reads all of a function's arguments at once.
    AllArguments,

    // What code does.
    /// It does no work, as in a body that was emptied.
    Filler,
    Unimplemented,
    /// It stops a function unless a condition holds.
    Precondition,
    /// After a `return`, it shows that an error is returned.
    ErrorValue,
    /// In the head of a handler, it catches any error, or a failed assertion.
    BroadError,
    Log,
    /// It shows that code warns its caller.
    Warn,
    /// It moves a counter on.
    Step,
    /// It takes the next item out of a collection.
    Take,
    /// It is needed to read a counter.
    CounterRead,
    /// Chance, the clock, threads or the order of a hash table reach a program through it.
    Unsteady,

    // The methods that assertions call.
    EqualsMethod,
    DiffersMethod,
    OrderMethod,
    /// What an [`Tag::OrderMethod`] returns for equal values, besides 0.
    EqualOrder,

    // Tests.
    /// It asserts, though its name does not start as in `assert` or `expect`.
    Assertion,
    /// In a test, it can change what the statements after it prove.
    Meddles,
    /// A call that proves nothing and harms nothing in a test.
    TestChatter,
    /// The usual name of the object that the runner hands to a test.
    TestHandle,
    /// Its arguments are one row of a table of cases.
    Row,
    /// It takes each row of a table of cases as one string.
    TextRows,
    /// A variable that marks all the tests of its file.
    FileMark,
    /// It makes a fixture run for every test.
    AutoFixture,
    /// A part of a test runner or of its assertions.
    TestLibrary,
    /// Libraries can be reached as its members.
    GlobalObject,
    /// A function that sets a member of its first argument.
    SetMember,

    // The process.
    Exit,
    /// It ends the process at once, with no handler run.
    HardExit,
    /// The name of a function that runs before any test does.
    RunsAtLoad,
    /// It shows that code runs only as a program.
    MainGuard,
}

/// A set of tags.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Tags(u128);

impl Tags {
    pub(crate) fn contains(self, tag: Tag) -> bool {
        self.0 & 1 << tag as u32 != 0
    }

    pub(super) fn table(tagged: fn(Tag) -> &'static [&'static str]) -> FxHashMap<&'static str, Self> {
        let mut table = FxHashMap::<_, Self>::default();
        for tag in Tag::iter() {
            for word in tagged(tag) {
                table.entry(*word).or_default().0 |= 1 << tag as u32;
            }
        }
        table
    }
}
