use crate::language::Checking;
use crate::{CheckPurpose, Relation, Strictness};

pub(super) const CHECKING: Checking =
    Checking { relation, error_families: &[("Error", "*")], is_stock_assertion, tools };

fn relation(name: &str) -> Option<Relation> {
    Some(match name {
        "assert" | "ok" | "toBeTruthy" => Relation::True,
        "toBeFalsy" => Relation::False,
        "toBeDefined" => Relation::NotNull,
        "toBeNull" => Relation::Null,
        "==" | "equal" | "deepEqual" => Relation::Equal(Strictness::Loose),
        "toEqual" => Relation::Equal(Strictness::Value),
        "toStrictEqual" | "deepStrictEqual" => Relation::Equal(Strictness::ValueAndType),
        "===" | "toBe" | "strictEqual" => Relation::Equal(Strictness::Identity),
        "!=" | "notEqual" => Relation::Differs(Strictness::Loose),
        "!==" | "notStrictEqual" => Relation::Differs(Strictness::Identity),
        "toBeCloseTo" => Relation::Near,
        "toBeLessThan" => Relation::Less,
        "toBeLessThanOrEqual" => Relation::AtMost,
        "toBeGreaterThan" => Relation::Greater,
        "toBeGreaterThanOrEqual" => Relation::AtLeast,
        "includes" | "include" | "contain" | "toContain" | "toMatch" | "match" => Relation::Contains,
        "startsWith" => Relation::StartsWith,
        "endsWith" => Relation::EndsWith,
        "toHaveLength" | "lengthOf" => Relation::HasLength,
        "throws" | "throw" | "toThrow" | "toThrowError" => Relation::Throws,
        "toHaveBeenCalled" => Relation::Called,
        "toHaveBeenCalledWith" | "toHaveBeenCalledOnce" | "toHaveBeenLastCalledWith" => Relation::CalledSo,
        "expect" => Relation::Subject,
        "not" => Relation::Not,
        "to" | "be" | "have" => Relation::Filler,
        "fail" => Relation::Fails,
        _ => return None,
    })
}

fn is_stock_assertion(name: &str) -> bool {
    let is_matcher = name.starts_with("to") && name != "to" || name.ends_with("Equal");
    is_matcher && relation(name).is_some()
}

fn tools(purpose: CheckPurpose) -> &'static [&'static str] {
    match purpose {
        CheckPurpose::Tests => &[
            "jest",
            "vitest",
            "mocha",
            "ava",
            "tap",
            "jasmine",
            "karma",
            "node --test",
            "bun test",
            "deno test",
            "playwright test",
            "cypress run",
        ],
        CheckPurpose::Lints => &["eslint", "biome", "oxlint", "xo", "standard", "stylelint"],
        CheckPurpose::Types => &["tsc", "vue-tsc", "tsd", "flow"],
        CheckPurpose::Format => &["prettier", "dprint", "biome format"],
        CheckPurpose::Security => &["npm audit", "yarn audit", "pnpm audit"],
    }
}
