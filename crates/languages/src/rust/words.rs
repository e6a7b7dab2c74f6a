use crate::Tag;

pub(super) fn tagged(tag: Tag) -> &'static [&'static str] {
    match tag {
        Tag::And => &["&&"],
        Tag::Or => &["||"],
        Tag::Not => &["!"],
        Tag::Assign => &["="],
        Tag::Equals => &["=="],
        Tag::Comparison => &["==", "!="],
        Tag::Matches => &["==", "contains", "eq", "matches", "has", "equals"],
        Tag::Keyword => &["if", "else", "for", "return", "while", "match", "in"],
        Tag::Function => &["fn"],
        Tag::Import => &["use", "as"],
        Tag::Declare => &["let", "mut", "const"],
        Tag::Static => &["static"],
        Tag::Receiver => &["self"],
        Tag::Return => &["return"],
        Tag::If => &["if"],
        Tag::Switch => &["match"],
        Tag::Loop => &["for", "while"],
        Tag::Raise => &["panic"],
        Tag::AfterReturn => &["fn"],
        Tag::True => &["true"],
        Tag::False => &["false"],
        Tag::Null => &["None"],
        Tag::Builder => &[
            "true",
            "false",
            "new",
            "vec",
            "from",
            "into",
            "to_string",
            "to_owned",
            "as_str",
            "as_slice",
            "str",
            "char",
            "as",
            "i32",
            "i64",
            "u32",
            "u64",
            "usize",
            "f64",
            "const",
        ],
        Tag::EmptyBuilder => &["new"],
        Tag::Size => &["len", "size"],
        Tag::Constructor => &["new"],
        Tag::Filler => &["_", "Ok", "Default", "default", "let"],
        Tag::Unimplemented => &["todo", "unimplemented"],
        Tag::Precondition => &["assert", "assert_eq", "debug_assert", "bail", "ensure"],
        Tag::ErrorValue => &["Err", "errors", "err"],
        Tag::Log => &["log", "debug", "info", "warn", "error", "trace", "print", "println", "eprintln"],
        Tag::Warn => &["warn"],
        Tag::Step => &["+=", "^=", "fetch_add", "fetch_xor"],
        Tag::Take => &["pop"],
        Tag::CounterRead => &["get", "load", "Ordering", "SeqCst", "Relaxed", "as", "usize"],
        Tag::Hashed => &["HashMap", "HashSet"],
        Tag::Nondeterministic => &[
            "rand",
            "random",
            "fastrand",
            "uuid",
            "shuffle",
            "time",
            "Instant",
            "SystemTime",
            "thread",
            "spawn",
            "rayon",
            "select",
            "hash",
            "HashMap",
            "HashSet",
            "glob",
            "read_dir",
        ],
        Tag::EqualsMethod => &["eq", "equals"],
        Tag::DiffersMethod => &["ne"],
        Tag::OrderMethod => &["cmp", "partial_cmp"],
        Tag::EqualOrder => &["Equal"],
        Tag::AffectsLaterChecks => &["return", "continue", "break", "exit"],
        Tag::HarmlessInTest => &["print", "println"],
        Tag::Row => &["case"],
        Tag::Mark => &["#"],
        Tag::Routes => &["route", "nest"],
        Tag::AddsMiddleware => &["layer", "route_layer", "wrap", "guard", "attach"],
        Tag::Exit => &["exit"],
        Tag::HardExit => &["_exit"],
        Tag::MainGuard => &["main"],
        Tag::In
        | Tag::TypeTest
        | Tag::Try
        | Tag::Catch
        | Tag::Character
        | Tag::ListOf
        | Tag::MapType
        | Tag::AllArguments
        | Tag::BroadError
        | Tag::Assertion
        | Tag::TestHandle
        | Tag::TextRows
        | Tag::FileMark
        | Tag::AutoFixture
        | Tag::TestLibrary
        | Tag::GlobalObject
        | Tag::SetMember
        | Tag::UpdateMembers
        | Tag::Delete
        | Tag::Reflection
        | Tag::MockLibrary
        | Tag::TestSetting
        | Tag::BuiltInModule
        | Tag::Injects
        | Tag::AccessRule
        | Tag::Patcher
        | Tag::BaseTypes
        | Tag::RunsAtLoad => &[],
    }
}
