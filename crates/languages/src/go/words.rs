use crate::Tag;

pub(super) fn tagged(tag: Tag) -> &'static [&'static str] {
    match tag {
        Tag::And => &["&&"],
        Tag::Or => &["||"],
        Tag::Not => &["!"],
        Tag::Assign => &["=", ":="],
        Tag::Equals => &["=="],
        Tag::Comparison => &["==", "!="],
        Tag::Matches => &["==", "Equal", "DeepEqual", "equals", "contains", "has", "matches"],
        Tag::Keyword => &["if", "else", "for", "return", "switch", "case", "func"],
        Tag::Function => &["func"],
        Tag::Import => &["import"],
        Tag::Declare => &["var", "const"],
        Tag::Return => &["return"],
        Tag::If => &["if"],
        Tag::Switch => &["switch"],
        Tag::Loop => &["for"],
        Tag::Raise => &["panic"],
        Tag::AfterReturn => &["case", "default"],
        Tag::True => &["true"],
        Tag::False => &["false"],
        Tag::Null => &["nil"],
        Tag::Builder => &[
            "true", "false", "nil", "new", "map", "int", "float64", "int64", "string", "byte", "bytes", "any",
            "struct", "const",
        ],
        Tag::EmptyBuilder => &["new"],
        Tag::Size => &["len"],
        Tag::Filler => &["_"],
        Tag::ErrorValue => &["Errorf", "errors", "err"],
        Tag::Log => &["log", "debug", "info", "warn", "error", "trace", "print", "println", "Println", "Printf"],
        Tag::Warn => &["warn"],
        Tag::Step => &["+=", "^=", "++", "AddInt32", "AddInt64"],
        Tag::CounterRead => &["get"],
        Tag::Hashed => &["map"],
        Tag::Nondeterministic => &["rand", "uuid", "time", "go", "select", "range"],
        Tag::EqualsMethod => &["Equal", "Equals", "equals"],
        Tag::OrderMethod => &["Compare", "Cmp"],
        Tag::Assertion => &["Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow"],
        Tag::AffectsLaterChecks => &["return", "continue", "break", "Exit", "Goexit", "recover", "mock", "Mock"],
        Tag::HarmlessInTest => &["println", "log", "Log", "Logf", "Helper", "Parallel"],
        Tag::TestHandle => &["t"],
        Tag::TestLibrary => &["testing", "assert"],
        Tag::SetMember => &["Patch", "ApplyFunc"],
        Tag::Routes => &[
            "Handle",
            "HandleFunc",
            "Get",
            "Post",
            "Put",
            "Patch",
            "Delete",
            "GET",
            "POST",
            "PUT",
            "PATCH",
            "DELETE",
            "Any",
            "Mount",
        ],
        Tag::AddsMiddleware => &["Use", "With", "Group"],
        Tag::Exit => &["Exit"],
        Tag::RunsAtLoad => &["init", "TestMain"],
        Tag::MainGuard => &["main"],
        Tag::In
        | Tag::TypeTest
        | Tag::Static
        | Tag::Receiver
        | Tag::Try
        | Tag::Catch
        | Tag::Character
        | Tag::ListOf
        | Tag::MapType
        | Tag::Constructor
        | Tag::AllArguments
        | Tag::Unimplemented
        | Tag::Precondition
        | Tag::BroadError
        | Tag::Take
        | Tag::DiffersMethod
        | Tag::EqualOrder
        | Tag::Row
        | Tag::TextRows
        | Tag::FileMark
        | Tag::AutoFixture
        | Tag::GlobalObject
        | Tag::UpdateMembers
        | Tag::Delete
        | Tag::Reflection
        | Tag::MockLibrary
        | Tag::TestSetting
        | Tag::BuiltInModule
        | Tag::Mark
        | Tag::Injects
        | Tag::AccessRule
        | Tag::Patcher
        | Tag::BaseTypes
        | Tag::HardExit => &[],
    }
}
