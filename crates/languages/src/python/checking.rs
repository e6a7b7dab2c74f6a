use crate::language::Checking;
use crate::{CheckPurpose, Relation, Strictness};

pub(super) const CHECKING: Checking = Checking {
    relation,
    error_families: &[
        ("BaseException", "*"),
        ("Exception", "*"),
        ("LookupError", "KeyError IndexError"),
        ("ArithmeticError", "ZeroDivisionError OverflowError FloatingPointError"),
        ("ValueError", "UnicodeError UnicodeDecodeError UnicodeEncodeError JSONDecodeError"),
        ("RuntimeError", "NotImplementedError RecursionError"),
        ("ImportError", "ModuleNotFoundError"),
        ("OSError", "FileNotFoundError FileExistsError PermissionError IsADirectoryError TimeoutError ConnectionError"),
    ],
    is_stock_assertion,
    tools,
};

fn relation(name: &str) -> Option<Relation> {
    Some(match name {
        "assertTrue" => Relation::True,
        "assertFalse" => Relation::False,
        "assertIsNone" => Relation::Null,
        "assertIsNotNone" => Relation::NotNull,
        "assertEqual" | "assertEquals" | "assertSequenceEqual" => Relation::Equal(Strictness::Value),
        "assertListEqual" | "assertDictEqual" | "assertSetEqual" | "assertTupleEqual" | "assertMultiLineEqual" => {
            Relation::Equal(Strictness::Value)
        }
        "assertIs" | "is" => Relation::Equal(Strictness::Identity),
        "assertNotEqual" => Relation::Differs(Strictness::Value),
        "assertIsNot" => Relation::Differs(Strictness::Identity),
        "assertAlmostEqual" | "isclose" => Relation::Near,
        "approx" => Relation::Approximately,
        "assertLess" => Relation::Less,
        "assertLessEqual" => Relation::AtMost,
        "assertGreater" => Relation::Greater,
        "assertGreaterEqual" => Relation::AtLeast,
        "assertIn" | "in" => Relation::In,
        "assertNotIn" => Relation::NotIn,
        "startswith" | "assertStartsWith" => Relation::StartsWith,
        "endswith" | "assertEndsWith" => Relation::EndsWith,
        "raises" | "assertRaises" => Relation::Raises,
        "assertRaisesRegex" | "assertRaisesMessage" => Relation::RaisesMatching,
        "assert_called" => Relation::Called,
        "assert_called_once" | "assert_called_with" | "assert_called_once_with" | "assert_any_call" => {
            Relation::CalledSo
        }
        "fail" => Relation::Fails,
        _ => return None,
    })
}

fn is_stock_assertion(name: &str) -> bool {
    const OTHERS: &[&str] = &[
        "failureException",
        "_baseAssertEqual",
        "_type_equality_funcs",
        "assertIsInstance",
        "assertCountEqual",
        "assertRegex",
        "assertWarns",
    ];
    OTHERS.contains(&name) || name.starts_with("assert") && relation(name).is_some()
}

fn tools(purpose: CheckPurpose) -> &'static [&'static str] {
    match purpose {
        CheckPurpose::Tests => &["pytest", "py.test", "unittest", "nose2", "doctest", "trial"],
        CheckPurpose::Lints => &["ruff", "flake8", "pylint", "pyflakes", "pycodestyle"],
        CheckPurpose::Types => &["mypy", "pyright", "basedpyright", "pyre", "pyrefly", "pytype", "ty"],
        CheckPurpose::Format => &["ruff format", "ruff-format", "black", "isort", "yapf"],
        CheckPurpose::Security => &["bandit", "pip-audit", "safety"],
    }
}
