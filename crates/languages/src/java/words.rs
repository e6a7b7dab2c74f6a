use crate::Tag;

pub(super) fn tagged(tag: Tag) -> &'static [&'static str] {
    match tag {
        Tag::And => &["&&"],
        Tag::Or => &["||"],
        Tag::Not => &["!"],
        Tag::Assign => &["="],
        Tag::Equals => &["=="],
        Tag::Comparison => &["==", "!=", "equals"],
        Tag::Matches => &["==", "equals", "deepEquals", "contains", "has", "matches"],
        Tag::TypeTest => &["instanceof"],
        Tag::Keyword => &["if", "else", "for", "return", "while", "switch", "case", "catch", "assert", "yield"],
        Tag::Import => &["import"],
        Tag::Declare => &["var", "final", "int", "String"],
        Tag::Static => &["static"],
        Tag::Receiver => &["this"],
        Tag::Return => &["return"],
        Tag::If => &["if"],
        Tag::Switch => &["switch"],
        Tag::Loop => &["for", "while"],
        Tag::Try => &["try"],
        Tag::Catch => &["catch"],
        Tag::Raise => &["throw"],
        Tag::AfterReturn => &["case", "default"],
        Tag::True => &["true"],
        Tag::False => &["false"],
        Tag::Null => &["null"],
        Tag::Builder => &[
            "true", "false", "null", "new", "of", "asList", "int", "long", "double", "float", "byte", "char",
            "valueOf", "parseInt", "entry", "put", "java", "util",
        ],
        Tag::EmptyBuilder => &["new"],
        Tag::ListOf => &["of", "asList"],
        Tag::MapType => &["Map"],
        Tag::Size => &["length", "size"],
        Tag::Filler => &["_"],
        Tag::Unimplemented => &["UnsupportedOperationException"],
        Tag::Precondition => &["assert", "requireNonNull"],
        Tag::BroadError => &["Exception", "Throwable", "RuntimeException", "Error", "AssertionError"],
        Tag::Log => &["log", "debug", "info", "warn", "error", "trace", "print", "println", "warning"],
        Tag::Warn => &["warn"],
        Tag::Step => &["+=", "^=", "++", "incrementAndGet", "getAndIncrement"],
        Tag::Take => &["pop", "poll"],
        Tag::CounterRead => &["get"],
        Tag::Hashed => &["HashMap", "HashSet", "toSet", "toMap", "groupingBy"],
        Tag::Nondeterministic => &[
            "random",
            "Random",
            "SecureRandom",
            "UUID",
            "randomUUID",
            "shuffle",
            "time",
            "Date",
            "Instant",
            "LocalDateTime",
            "nanoTime",
            "currentTimeMillis",
            "Thread",
            "concurrent",
            "Executors",
            "CompletableFuture",
            "parallelStream",
            "HashMap",
            "HashSet",
        ],
        Tag::EqualsMethod => &["equals", "equalTo", "isEqual"],
        Tag::OrderMethod => &["compareTo"],
        Tag::Assertion => &["fail"],
        Tag::AffectsLaterChecks => &["return", "continue", "break", "exit", "mock", "Mock", "stub", "try"],
        Tag::HarmlessInTest => &["print", "println", "log"],
        Tag::Row => &["arguments", "of"],
        Tag::TextRows => &["CsvSource"],
        Tag::TestLibrary => &["Assertions", "Assert", "MatcherAssert"],
        Tag::SetMember => &["mockStatic"],
        Tag::Mark => &["@"],
        Tag::Routes => &["get", "post", "put", "patch", "delete"],
        Tag::AddsMiddleware => &["addFilter", "addFilterBefore", "addFilterAfter", "addInterceptor", "before"],
        Tag::AccessRule => &[
            "authenticated",
            "fullyAuthenticated",
            "hasRole",
            "hasAnyRole",
            "hasAuthority",
            "hasAnyAuthority",
            "denyAll",
            "permitAll",
        ],
        Tag::Exit => &["exit"],
        Tag::HardExit => &["halt"],
        Tag::MainGuard => &["main"],
        Tag::In
        | Tag::Function
        | Tag::Character
        | Tag::Constructor
        | Tag::AllArguments
        | Tag::ErrorValue
        | Tag::DiffersMethod
        | Tag::EqualOrder
        | Tag::TestHandle
        | Tag::FileMark
        | Tag::AutoFixture
        | Tag::GlobalObject
        | Tag::UpdateMembers
        | Tag::Delete
        | Tag::Reflection
        | Tag::MockLibrary
        | Tag::TestSetting
        | Tag::BuiltInModule
        | Tag::Injects
        | Tag::Patcher
        | Tag::BaseTypes
        | Tag::RunsAtLoad => &[],
    }
}
