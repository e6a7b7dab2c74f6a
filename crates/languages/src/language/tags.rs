use rustc_hash::FxHashMap;
use strum::IntoEnumIterator;

/// The meaning of a word or an operator, in terms that all languages share. Each [`crate::Token`] carries its tags, so
/// a gate asks for [`Tag::Raise`] and never for `raise` or `throw`. Each language's `words.rs` has a match arm for
/// every tag.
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
    /// A keyword, which may precede `(` without being a call.
    Keyword,
    /// A keyword that starts a function, so that the name after it is not a call.
    Function,
    Import,
    /// A keyword that precedes the name of a new variable.
    Declare,
    /// A keyword that makes a variable outlive a call.
    Static,
    Receiver,
    Return,
    If,
    Switch,
    Loop,
    Try,
    Catch,
    Raise,
    /// A word that starts code which matters even below a `return`, such as a hoisted function or the next case.
    AfterReturn,

    // Values.
    True,
    False,
    Null,
    /// A word that only builds or converts a value, so that a constant stays constant.
    Builder,
    /// A word that builds an empty value when it stands alone.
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
    /// A word that reads all of a function's arguments at once.
    AllArguments,

    // What code does.
    /// A word that does no work, as found in a body that was emptied.
    Filler,
    Unimplemented,
    /// A check that stops a function unless a condition holds.
    Precondition,
    /// A word which, after a `return`, shows that an error is returned.
    ErrorValue,
    /// An error type which, in a handler's heading, catches any error or a failed assertion.
    BroadError,
    Log,
    /// A word which shows that code warns its caller.
    Warn,
    /// A word or an operator that advances a counter.
    Step,
    /// A function that takes the next item out of a collection.
    Take,
    /// A word that is needed to read a counter.
    CounterRead,
    /// A source of nondeterminism: randomness, the clock, threads or the order of a hash table.
    Nondeterministic,
    /// A collection whose order depends on hashes.
    Hashed,

    // The methods that assertions call.
    EqualsMethod,
    DiffersMethod,
    OrderMethod,
    /// What an [`Tag::OrderMethod`] returns for equal values, besides 0.
    EqualOrder,

    // Tests.
    /// An assertion whose name does not start with a usual verb such as `assert` or `expect`.
    Assertion,
    /// A word which, in a test, can change what the statements after it prove.
    AffectsLaterChecks,
    /// A call that proves nothing and harms nothing in a test.
    HarmlessInTest,
    /// The usual name of the object that the runner hands to a test.
    TestHandle,
    /// A word whose arguments are one row of a table of test cases.
    Row,
    /// A word that takes each row of a table of test cases as one string.
    TextRows,
    /// A variable that marks all the tests of its file.
    FileMark,
    /// A word that makes a fixture run for every test.
    AutoFixture,
    /// A part of a test runner or of its assertions.
    TestLibrary,
    /// A global object through whose members libraries can be reached.
    GlobalObject,
    /// A function that sets, replaces or removes a member of its first argument.
    SetMember,
    /// An object whose methods can be [`Tag::SetMember`]. If a language lists none, any object's can.
    Patcher,
    /// A member that holds the types from which a type derives.
    BaseTypes,
    /// A method that sets members of the object that it is called on.
    UpdateMembers,
    /// A keyword that removes a member.
    Delete,
    /// A word that leads from a name to its module, or from an object to its type, its prototype or its members.
    Reflection,
    /// The part of a test library that makes mocks.
    MockLibrary,
    /// A member of a test library that only changes how failures are shown.
    TestSetting,
    /// The module of the built-in functions, which tests often mock.
    BuiltInModule,

    // Web frameworks.
    /// The sign that starts a decorator, an annotation or an attribute.
    Mark,
    /// A function whose argument the framework runs before a handler, to fill in a parameter.
    Injects,
    /// A function that registers a handler for the path in its first argument.
    Routes,
    /// A method whose arguments run before all the handlers of a router.
    AddsMiddleware,
    /// A method that says who may use the paths before it.
    AccessRule,

    // The process.
    Exit,
    /// A function that ends the process at once, without running any handler.
    HardExit,
    /// The name of a function that runs before any test does.
    RunsAtLoad,
    /// A word which shows that code runs only when its file is the main program.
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
