use crate::language::Checking;
use crate::{CheckPurpose, Relation, Strictness};

pub(super) const CHECKING: Checking = Checking {
    relation,
    error_families: &[
        ("Throwable", "*"),
        ("Exception", "*"),
        (
            "RuntimeException",
            "IllegalArgumentException IllegalStateException NullPointerException ArithmeticException NumberFormatException IndexOutOfBoundsException UnsupportedOperationException",
        ),
        ("IllegalArgumentException", "NumberFormatException"),
        ("IOException", "FileNotFoundException EOFException NoSuchFileException"),
    ],
    is_stock_assertion,
    tools,
};

fn relation(name: &str) -> Option<Relation> {
    Some(match name {
        "assertTrue" | "isTrue" => Relation::True,
        "assertFalse" | "isFalse" => Relation::False,
        "assertNull" | "isNull" => Relation::Null,
        "assertNotNull" | "isNotNull" => Relation::NotNull,
        "assertEquals" | "isEqualTo" | "equals" => Relation::Equal(Strictness::Value),
        "assertSame" | "isSameAs" => Relation::Equal(Strictness::Identity),
        "assertNotEquals" | "isNotEqualTo" => Relation::Differs(Strictness::Value),
        "isCloseTo" => Relation::Near,
        "isLessThan" => Relation::Less,
        "isLessThanOrEqualTo" => Relation::AtMost,
        "isGreaterThan" => Relation::Greater,
        "isGreaterThanOrEqualTo" => Relation::AtLeast,
        "contains" => Relation::Contains,
        "doesNotContain" => Relation::Lacks,
        "startsWith" => Relation::StartsWith,
        "endsWith" => Relation::EndsWith,
        "hasSize" => Relation::HasLength,
        "assertThrows" => Relation::Raises,
        "assertThat" => Relation::Subject,
        "fail" => Relation::Fails,
        _ => return None,
    })
}

fn is_stock_assertion(name: &str) -> bool {
    name.starts_with("assert") && relation(name).is_some()
}

fn tools(purpose: CheckPurpose) -> &'static [&'static str] {
    match purpose {
        CheckPurpose::Tests => {
            &["mvn test", "mvn verify", "mvn package", "mvn install", "gradle test", "gradle check", "gradle build"]
        }
        CheckPurpose::Lints => &["checkstyle", "pmd", "spotbugs"],
        CheckPurpose::Types => &[],
        CheckPurpose::Format => &["google-java-format"],
        CheckPurpose::Security => &["dependency-check"],
    }
}
