use crate::language::Checking;
use crate::{CheckPurpose, Relation, Strictness};

pub(super) const CHECKING: Checking = Checking { relation, error_families: &[], is_stock_assertion, tools };

fn relation(name: &str) -> Option<Relation> {
    Some(match name {
        "True" => Relation::True,
        "False" => Relation::False,
        "Nil" | "NoError" => Relation::Null,
        "NotNil" | "Error" => Relation::NotNull,
        "Equal" | "DeepEqual" => Relation::Equal(Strictness::Value),
        "NotEqual" => Relation::Differs(Strictness::Value),
        "InDelta" => Relation::Near,
        "Less" => Relation::Less,
        "LessOrEqual" => Relation::AtMost,
        "Greater" => Relation::Greater,
        "GreaterOrEqual" => Relation::AtLeast,
        "Contains" => Relation::Contains,
        "NotContains" => Relation::Lacks,
        "HasPrefix" => Relation::StartsWith,
        "HasSuffix" => Relation::EndsWith,
        "Len" => Relation::HasLength,
        "Errorf" | "Fatal" | "Fatalf" | "Fail" | "FailNow" => Relation::Fails,
        _ => return None,
    })
}

fn is_stock_assertion(name: &str) -> bool {
    name.starts_with("ObjectsAreEqual")
}

fn tools(purpose: CheckPurpose) -> &'static [&'static str] {
    match purpose {
        CheckPurpose::Tests => &["go test", "gotestsum", "richgo test", "ginkgo"],
        CheckPurpose::Lints => &["go vet", "golangci-lint", "staticcheck", "revive", "golint"],
        CheckPurpose::Types => &[],
        CheckPurpose::Format => &["gofmt", "gofumpt", "goimports"],
        CheckPurpose::Security => &["govulncheck", "gosec"],
    }
}
