use crate::language::Checking;
use crate::{CheckPurpose, Relation, Strictness};

pub(super) const CHECKING: Checking = Checking { relation, error_families: &[], is_stock_assertion, tools };

fn relation(name: &str) -> Option<Relation> {
    Some(match name {
        "assert" => Relation::True,
        "is_none" => Relation::Null,
        "is_some" => Relation::NotNull,
        "assert_eq" => Relation::Equal(Strictness::Value),
        "assert_ne" => Relation::Differs(Strictness::Value),
        "contains" => Relation::Contains,
        "starts_with" => Relation::StartsWith,
        "ends_with" => Relation::EndsWith,
        "is_ok" => Relation::Variant("Ok"),
        "is_err" => Relation::Variant("Err"),
        "should_panic" => Relation::Raises,
        "panic" => Relation::Fails,
        _ => return None,
    })
}

fn is_stock_assertion(name: &str) -> bool {
    ["assert", "assert_eq", "assert_ne"].contains(&name)
}

fn tools(purpose: CheckPurpose) -> &'static [&'static str] {
    match purpose {
        CheckPurpose::Tests => &["cargo test", "cargo nextest", "cargo llvm-cov", "cargo tarpaulin", "cross test"],
        CheckPurpose::Lints => &["cargo clippy"],
        CheckPurpose::Types => &["cargo check"],
        CheckPurpose::Format => &["cargo fmt", "rustfmt"],
        CheckPurpose::Security => &["cargo audit", "cargo deny"],
    }
}
