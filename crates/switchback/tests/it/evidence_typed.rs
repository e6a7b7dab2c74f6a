//! The evidence of `evidence.rs` in Rust, Go and Java, where probes and drivers have to compile.

use serde_json::{Value, json};

use crate::evidence::{assert_changes, changed, each};
use crate::project::{MANIFEST, Project, assert_says};

/// Runs `verify --write-tests`, and returns its outcome.
fn review(project: &Project, command: &[&str]) -> Value {
    project.verify(&[&["--write-tests", "../pin.diff"], command].concat(), "review")
}

/// The text of each line that no test has run.
fn untested(project: &Project, outcome: &Value) -> Vec<String> {
    let text = |range: &Value| {
        let file = project.read(range["path"].as_str().unwrap());
        file.lines().nth(range["line"].as_u64().unwrap() as usize - 1).unwrap().trim().to_owned()
    };
    outcome["untested"].as_array().unwrap().iter().map(text).collect()
}

/// Checks the evidence for a project whose one added function is `grade`, and whose one added test asserts nothing.
#[track_caller]
fn assert_weak_test_is_seen(project: &Project, outcome: &Value, unreached: &str) {
    assert_eq!(untested(project, outcome), [unreached]);
    assert_eq!(each(outcome, "untested_branches", "condition"), json!(["score < 0"]));
    assert_says(&outcome["survivors"], &["`score < 0` → `score <= 0`"]);
    assert_eq!(each(outcome, "findings", "gate"), json!(["vacuous-tests"]), "{outcome:#}");
}

/// Without mutants, each of which needs a build.
const NO_MUTANTS: (&str, &str) = ("switchback.toml", "[gates]\nmutants = \"off\"\n");

const RUST_SHOP: &str = r#"#![no_std]
#![forbid(unsafe_code)]
#![deny(warnings, unused, unused_results, unused_qualifications, unreachable_pub)]
extern crate alloc;
use alloc::{string::String, vec::Vec};

pub enum Size { Small, Medium, Large }

pub struct Cart { items: Vec<String> }

impl Cart {
    pub fn new() -> Self { Cart { items: Vec::new() } }

    pub fn add(&mut self, name: &str) { self.items.push(name«.trim()¦».into()) }
}

pub fn late_fee(days: u32) -> u32 { if days > «30¦3» { 5 } else { 0 } }

pub fn postage(size: Size) -> Option<u8> {
    match size { Size::Small => None, Size::Medium => Some(2), _ => Some(«3¦4») }
}

pub fn port(text: &str) -> Result<u16, core::num::ParseIntError> { text«.trim()¦».parse() }

pub fn half(count: i32) -> i32 { «assert!(count >= 0); ¦»count / 2 }

fn largest<T: Ord + Copy>(items: &[T]) -> Option<T> { items.iter().copied().«max¦min»() }

pub fn width<S>(text: S) -> usize where S: AsRef<str> { text.as_ref()«.trim()¦».len() }

fn first_of<I: Iterator<Item = i64>>(mut items: I) -> Option<i64> { items.«next()¦nth(1)» }

pub fn best(scores: &[i64]) -> Option<i64> { first_of(scores.iter().copied()).or(largest(&[])) }

pub fn total(prices: &[u32]) -> u32 {
    «let mut all = 0; for price in prices { all += price; } all¦prices.iter().sum()»
}

#[test]
fn sums() { assert_eq!(total(&[1, 2]), 3); }
"#;

#[test]
#[ignore = "second tier: it is slow"]
fn rust_values_structs_and_errors_are_compared_and_pinned() {
    let manifest = MANIFEST.1.replace("2021", "2015");
    let shop = format!("\u{feff}{}", RUST_SHOP.replace('\n', "\r\n"));
    let project = changed(&[
        ("Cargo.toml", &manifest),
        (".gitignore", "target\nCargo.lock\n"),
        ("src/lib.rs", &shop),
        NO_MUTANTS,
    ]);
    let outcome = review(&project, &["--", "cargo", "test", "--lib"]);
    assert_changes(
        &outcome,
        &[
            "Cart::new().add(\" \"): (), with self.items[0] = \"\" → (), with self.items[0] = \" \" !",
            "late_fee(4): 0 → 5 !",
            "postage(Size::Large): Some(3) → Some(4) !",
            " → an error (ParseIntError) !",
            "half(-1): an error (panic) → 0 !",
            "largest::<i64>(&[",
            "width::<String>(",
            "best(&[",
        ],
    );
    assert_eq!(each(&outcome, "same_behaviour", "symbol"), json!(["total"]));
    assert_says(project.read("../pin.diff"), &["assert_eq!(late_fee(4), 5);", ".is_err());"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn rust_coverage_mutants_and_a_vacuous_test() {
    let code = "#[test]\nfn old() {}\n«¦\npub mod marks {\n    pub fn grade(score: i32) -> i32 {\n        \
                if score < 0 {\n            return 0;\n        }\n        score\n    }\n}\n\n\
                #[test]\nfn runs() {\n    marks::grade(70);\n}\n»";
    let project = changed(&[MANIFEST, (".gitignore", "target\nCargo.lock\n"), ("src/lib.rs", code)]);
    assert_weak_test_is_seen(&project, &project.verify(&["--", "cargo", "test", "--lib"], "review"), "return 0;");
}

const GO_MODULE: (&str, &str) = ("go.mod", "module example.org/shop\n\ngo 1.12\n");

const GO_SHOP: &str = r#"package shop

import (
	"errors"
	"strings"
	"sync"
)

var time = 0

type Cart struct {
	lock   sync.Mutex
	counts map[string]int
}

func (c *Cart) Add(name string, count int) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if count > 0«¦ && count < 9» {
		c.counts[name] += count
	}
}

func LateFee(days uint) int {
	if days > «30¦3» {
		return 5
	}
	return 0
}

func Split(pair string) (string, string, error) {
	parts := strings.Split(pair, "=")
	if len(parts) «!=¦<» 2 {
		return "", "", errors.New("no pair")
	}
	return parts[0], parts[1], nil
}

func Sum(numbers ...int) (all int) {
	for _, number := range numbers«¦[1:]» {
		all += number
	}
	return
}

func Count[S ~[]E, E comparable](items S, wanted E) (count int) {
	for _, item := range items {
		if item «==¦!=» wanted {
			count++
		}
	}
	return
}

func Shout(text string) string {
	return «strings.ToUpper(text) + "!"¦strings.ToUpper(text + "!")»
}
"#;

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn go_values_structs_and_errors_are_compared_and_pinned() {
    let tests = "package shop\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {\n\t\
                 (&Cart{counts: map[string]int{}}).Add(\"pen\", 2)\n}\n";
    let shop = format!("\u{feff}{}", GO_SHOP.replace('\n', "\r\n"));
    let module = GO_MODULE.1.replace("1.12", "1.18");
    let project = changed(&[("go.mod", &module), ("shop/shop.go", &shop), ("shop/shop_test.go", tests), NO_MUTANTS]);
    let outcome = review(&project, &[]);
    assert_changes(
        &outcome,
        &[
            ".Add(\"\", 9): (), with c",
            "LateFee(4): 0 → 5 !",
            "Split(\"==\"): an error (error) → (\"\", \"\") !",
            "Sum(1): 1 → 0 !",
            "Count[[]int, int](",
        ],
    );
    assert_eq!(each(&outcome, "same_behaviour", "symbol"), json!(["Shout"]));
    assert_says(project.read("../pin.diff"), &["got := LateFee(4)", "got1, got2, err := Split(\"==\")"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn go_coverage_mutants_and_a_vacuous_test() {
    let code =
        "package shop\n«¦\nfunc Grade(score int) int {\n\tif score < 0 {\n\t\treturn 0\n\t}\n\treturn score\n}\n»";
    let tests = "package shop\n\nimport \"testing\"\n\nfunc TestOld(t *testing.T) {}\n\
                 «¦\nfunc TestRuns(t *testing.T) {\n\tGrade(70)\n}\n»";
    let project = changed(&[GO_MODULE, ("shop.go", code), ("shop_test.go", tests)]);
    assert_weak_test_is_seen(&project, &project.verify(&[], "review"), "return 0");
}

const JAVA_SCRIPT: (&str, &str) = (
    "run-tests.sh",
    "quick=-XX:TieredStopAtLevel=1\nrm -rf out\n\
     javac -J$quick -Xlint:all,-path,-classfile -Werror -cp \"$JUNIT\" -d out $(find src -name '*.java') &&\n\
     java $quick -cp \"$JUNIT:out\" org.junit.platform.console.ConsoleLauncher \
     --scan-classpath out --reports-dir out/reports\n",
);
const JAVA_COMMAND: [&str; 3] = ["--", "sh", "run-tests.sh"];

const JAVA_SHOP: &str = r#"package shop;

import java.math.BigDecimal;
import java.util.*;

public class Cart {
    enum Size { SMALL, MEDIUM, LARGE }
    record Map(int zoom) {}

    private final List<String> items = new ArrayList<>();

    public void add(String name) { items.add(name«.trim()¦»); }

    static int lateFee(int days) { return days > «30¦3» ? 5 : 0; }

    static int lateFee(long days) { return days > «60¦6» ? 5 : 0; }

    static BigDecimal postage(Size size) {
        return switch (size) {
            case SMALL, MEDIUM -> BigDecimal.ONE;
            default -> BigDecimal.«TEN¦ZERO»;
        };
    }

    private static Map closer(Map map) {
        «if (map.zoom() < 0) throw new IllegalArgumentException();¦»
        return new Map(map.zoom() + 1);
    }

    static int total(int... prices) {
        «int all = 0; for (int price : prices) all += price; return all¦return Arrays.stream(prices).sum()»;
    }
}
"#;

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn java_values_objects_and_overloads_are_compared_and_pinned() {
    let tests = "package other;\n\nclass OtherTest {\n    @org.junit.jupiter.api.Test\n    void nothing() {}\n}\n";
    let shop = JAVA_SHOP.replace('\n', "\r\n");
    let files = [("src/main/java/shop/Cart.java", &*shop), ("src/test/java/other/OtherTest.java", tests)];
    let project = changed(&[&files[..], &[JAVA_SCRIPT, (".gitignore", "out\n"), NO_MUTANTS]].concat());
    let outcome = review(&project, &JAVA_COMMAND);
    assert_changes(
        &outcome,
        &[
            "new Cart().add(\" \"): nothing, with this.items[0] = \"\" → nothing, with this.items[0] = \" \" !",
            "Cart.lateFee(4): 0 → 5 !",
            "Cart.postage(Cart.Size.LARGE): new java.math.BigDecimal(\"10\") → new java.math.BigDecimal(\"0\") !",
            "Cart.closer(new Cart.Map(-1)): an error (IllegalArgumentException) → new Cart.Map(0) !",
        ],
    );
    assert_eq!(each(&outcome, "same_behaviour", "symbol"), json!(["Cart.total"]));
    assert_says(project.read("../pin.diff"), &["src/test/java/shop/CartPinnedTest.java", "Cart.lateFee(7L)"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn java_coverage_mutants_and_a_vacuous_test() {
    let code = "class Marks {«¦\n    static int grade(int score) {\n        if (score < 0)\n            \
                return 0;\n        return score;\n    }\n»}\n";
    let tests = "import org.junit.jupiter.api.Test;\n\nclass MarksTest {\n    @Test\n    void old() {}\n\
                 «¦\n    @Test\n    void runs() {\n        Marks.grade(70);\n    }\n»}\n";
    let files = [("src/main/java/Marks.java", code), ("src/test/java/MarksTest.java", tests)];
    let project = changed(&[&files[..], &[JAVA_SCRIPT, (".gitignore", "out\n")]].concat());
    assert_weak_test_is_seen(&project, &project.verify(&JAVA_COMMAND, "review"), "return 0;");
}
