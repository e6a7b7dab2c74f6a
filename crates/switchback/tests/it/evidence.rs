//! What `verify` shows of a change beyond its tests: coverage, mutants and the calls that behave differently.

use serde_json::{Value, json};

use crate::project::{Project, assert_says};

pub(crate) const UNITTEST: [&str; 4] = ["--", "python", "-m", "unittest"];

/// A committed project in which each `«old¦new»` is the old text, and whose work tree has the new.
pub(crate) fn changed(files: &[(&str, &str)]) -> Project {
    let side = |text: &str, side: usize| -> String {
        let pieces = text.split(['«', '»']).enumerate();
        pieces.map(|(at, piece)| if at % 2 == 0 { piece } else { piece.split('¦').nth(side).unwrap() }).collect()
    };
    let project = Project::plain("project", &[]);
    for (path, text) in files {
        project.write(path, side(text, 0));
    }
    let project = project.committed();
    for (path, text) in files {
        project.write(path, side(text, 1));
    }
    project
}

/// A `unittest` file with one test for each line of `tests`.
pub(crate) fn unit_tests(imports: &str, tests: &str) -> String {
    let test = |(number, line): (usize, &str)| format!("    def test_{number}(self):\n        {line}\n");
    let methods: String = tests.lines().enumerate().map(test).collect();
    format!("import unittest\n{imports}\n\nclass Tests(unittest.TestCase):\n{methods}")
}

/// The first changed call of each function, as `CALL: BEFORE → AFTER`, with `!` after it if no test pins it.
pub(crate) fn behaviour(outcome: &Value) -> Vec<String> {
    let mut calls = outcome["behaviour"].as_array().unwrap().clone();
    calls.dedup_by_key(|call| call["symbol"].clone());
    let line = |call: &Value| {
        let [input, before, after] = ["input", "before", "after"].map(|key| call[key].as_str().unwrap());
        format!("{input}: {before} → {after}{}", if call["pinned"] == true { "" } else { " !" })
    };
    calls.iter().map(line).collect()
}

/// Checks that there is one line of [`behaviour`] for each of `parts`, which contains it.
#[track_caller]
pub(crate) fn assert_changes(outcome: &Value, parts: &[&str]) {
    let lines = behaviour(outcome);
    let is_as_expected = lines.len() == parts.len() && lines.iter().zip(parts).all(|(line, part)| line.contains(part));
    assert!(is_as_expected, "{lines:#?}\n{:#}", outcome["unchecked"]);
}

/// The values of `key` in the list `name`.
pub(crate) fn each(outcome: &Value, name: &str, key: &str) -> Value {
    outcome[name].as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// Checks that `--write-tests` makes a patch with which the change needs no review.
#[track_caller]
pub(crate) fn assert_pins(project: &Project, command: &[&str]) {
    project.verify(&[&["--write-tests", "../pin.diff"], command].concat(), "review");
    project.git(&["apply", "../pin.diff"]);
    let outcome = project.verify(command, "accepted");
    assert!(each(&outcome, "behaviour", "pinned").as_array().unwrap().contains(&json!(true)), "{outcome:#}");
}

#[test]
fn a_stray_change_beside_a_fix_is_shown_and_can_be_pinned() {
    let fees = "def shipping(total):\n    return 0 if total «>¦>=» 50 else 5\n\n\n\
                def late_fee(days):\n    return 5 if days > «30¦3» else 0\n";
    let tests = unit_tests("from fees import shipping", "assert shipping(50) == 0\nassert shipping(49) == 5");
    let project = changed(&[("fees.py", fees), ("test_fees.py", &tests)]);
    let outcome = project.verify(&UNITTEST, "review");
    assert_eq!(behaviour(&outcome), ["shipping(50): 5 → 0", "late_fee(4): 0 → 5 !"]);
    assert_eq!(each(&outcome, "findings", "gate"), json!(["behaviour"]));
    assert_eq!(outcome["untested"], json!([{ "path": "fees.py", "line": 6, "end_line": 6 }]));
    assert_pins(&project, &UNITTEST);
}

#[test]
fn only_edited_lines_count_as_changed() {
    let fees = "def fee(days):\n    if «days < 0¦0 > days»:\n        return None\n    return days\n\n\n\
                def rates(days):\n    return [\n        «days * 2¦2 * days»,\n        days,\n    ]\n";
    let project = changed(&[("fees.py", fees), ("test_fees.py", &unit_tests("import fees", "assert fees.fee(1)"))]);
    let outcome = project.verify(&UNITTEST, "accepted");
    assert_eq!(outcome["untested"], json!([{ "path": "fees.py", "line": 9, "end_line": 9 }]));
}

#[test]
fn a_carriage_return_ends_a_line_and_hides_no_code_in_a_comment() {
    let fees = "def late_fee(days):\r    # Charged once.«¦\r    if days > 3: return 5»\r    return 0\r";
    let project =
        changed(&[("fees.py", fees), ("test_fees.py", &unit_tests("import fees", "assert fees.late_fee(1) == 0"))]);
    assert_changes(&project.verify(&UNITTEST, "review"), &["late_fee(4): 0 → 5 !"]);
    assert_says(project.run(&[&["verify"], &UNITTEST[..]].concat()).text(), &["late_fee(4)"]);
}

#[test]
fn a_constant_is_compared_through_the_files_that_read_it() {
    let settings = "VERSION = '«1.0¦1.1»'\nMOST_ITEMS = «250¦255»\nCOLOUR = '«red¦blue»'\n";
    let cart = "import settings\n\ndef fits(count):\n    return count <= settings.MOST_ITEMS\n\n\
                def about():\n    return settings.VERSION\n";
    let tests = unit_tests("import cart", "assert cart.fits(1)\nassert cart.about()");
    let project = changed(&[("settings.py", settings), ("cart.py", cart), ("test_cart.py", &tests)]);
    let outcome = project.verify(&UNITTEST, "review");
    assert_changes(&outcome, &["fits(251): False → True !"]);
    assert_eq!(each(&outcome, "findings", "path"), json!(["settings.py"]));
    assert_says(&outcome["unchecked"], &["`COLOUR` could not be compared"]);
}

#[test]
fn a_tidied_caller_is_not_blamed_for_what_its_callee_changes() {
    let fees = "def shipping(total):\n    return 0 if total «>¦>=» 50 else 5\n\n\n\
                def invoice(total):\n    «return total + shipping(total)¦fee = shipping(total)\n    return total + fee»\n\n\n\
                def quote(total):\n    return shipping(total) + (1 if total > «90¦80» else 0)\n";
    let tests = "assert shipping(50) == 0\nassert invoice(10) == 15\nassert quote(10) == 5";
    let project = changed(&[("fees.py", fees), ("test_fees.py", &unit_tests("from fees import *", tests))]);
    let outcome = project.verify(&UNITTEST, "review");
    assert_eq!(each(&outcome, "findings", "line"), json!([10]), "{outcome:#}");
}

#[test]
fn a_change_is_reached_through_constants_callers_and_late_calls() {
    let code = r#"class Kind(tuple):
    pass

WORD = Kind()
WORD.LONG = Kind(("long",))
MISSING = object()

def width(kind, text, fill=None):
    if kind is WORD.LONG and fill is MISSING:
        return min(len(text), «8¦9»)
    return 0

def _take(lines, count):
    return [next(lines) for _ in range(min(count, «4¦5»))]

def head(text, count):
    return _take((line for line in text * 9), count)

def decode(word):
    if word.encode().hex() == "71756974":
        return «1¦2»
    return 0
"#;
    let tests = "assert width(WORD.LONG, 'ab', MISSING) == 2\nassert head('ab', 1) == ['a']\n\
                 assert sum(map(decode, [*map(str, range(500)), 'quit']))";
    let project = changed(&[("words.py", code), ("test_words.py", &unit_tests("from words import *", tests))]);
    let outcome = project.verify(&UNITTEST, "review");
    assert_changes(&outcome, &["MISSING): 8 → 9 !", "decode(\"quit\"): 1 → 2 !", "head("]);
}

#[test]
fn more_set_up_in_a_test_is_a_note_unless_the_test_then_notices_nothing() {
    let project = |set_up: &str| {
        let test = format!("prices = [2, 3]\n        «¦{set_up}\n        »assert total(prices) == sum(prices)");
        let tests = format!(
            "import unittest\nfrom cart import total\n\nclass Tests(unittest.TestCase):\n    def test_total(self):\n        {test}\n"
        );
        let code = "def total(prices):\n    amount = 0\n    for price in prices:\n        amount = amount + price\n    return amount\n";
        changed(&[("cart.py", code), ("test_cart.py", &tests)])
    };
    let outcome = project("prices.append(4)").verify(&UNITTEST, "accepted");
    assert_says(outcome["notes"].to_string(), &["has more set-up"]);
    project("globals().update(total=sum)").verify(&UNITTEST, "review");
}

#[test]
fn many_findings_of_one_gate_are_listed_in_brief() {
    let tests: String = (1..=6).map(|count| format!("assert len('a' * {count}) «== {count}¦> 0»\n")).collect();
    let output =
        changed(&[("test_sizes.py", &unit_tests("", &tests))]).run(&[&["verify"], &UNITTEST[..]].concat()).text();
    let (in_full, in_brief) = output.split_once("More findings of the same gates").unwrap();
    assert_eq!([in_full, in_brief].map(|part| part.matches("review[tests]").count()), [4, 2], "{output}");
}

const CART: &str = r#"import enum, threading
from decimal import Decimal

LIMIT = «10¦12»

def audit(what):
    pass

class Size(enum.Enum):
    SMALL = 1
    LARGE = 2

class Cart:
    def __init__(self, owner):
        self.owner, self._items, self._lock, self.total = owner, [], threading.Lock(), Decimal("0")
        self.same = self

    def add(self, name, price, *, size=Size.SMALL):
        with self._lock:
            self._items.append(name)
            if size is Size.SMALL or price < 5«¦00»:
                self.total += price

    @property
    def is_full(self):
        return len(self._items) «>=¦>» 2

    def reserve(self):
        self.is_reserved = True

    def deposit(self):
        return «5¦6» if hasattr(self, "is_reserved") and self.is_reserved else 0

    def rename(self, owner):
        self.owner = owner«.strip()¦»

def fits(count):
    return count < LIMIT

def delete(user, doc):
«    if not user.is_admin:
        raise PermissionError("no")
    doc.remove()¦    if user:
        doc.remove()»

def ship(order):
    «audit(order)¦# audit(order)»
    return order["id"]

async def ranks(scores: dict[str, int], top: int = 3):
    return sorted(scores.values()«¦, reverse=True»)[:top]

def evens(numbers):
    for number in numbers:
        if number % 2 == 0«¦ and number»:
            yield number

def through_callers(cart):
    cart.add("pen", Decimal("2.50"))
    cart.add("ink", Decimal("1"), size=Size.LARGE)
    cart.add("pad", Decimal("0"))
    return cart.total
"#;

#[test]
fn python_objects_effects_and_lost_checks_are_compared() {
    let tests = unit_tests("from cart import *", "assert through_callers(Cart('ann')) == Decimal('3.50')");
    let project = changed(&[("cart.py", CART), ("test_cart.py", &tests)]);
    let outcome = project.verify(&UNITTEST, "review");
    assert_changes(
        &outcome,
        &[
            "fits(10): False → True !",
            "size=Size.LARGE): None, with self.total = Decimal(",
            "Cart(_items=[\"pen\", \"ink\"]).is_full: True → False !",
            "; it.reserve(); it.deposit(): 5 → 6 !",
            "): None, with self.owner = \"\" → None, with self.owner = \"",
            "delete(Mock(is_admin=False), Mock(remove=Mock(return_value=0))): an error (PermissionError) → None !",
            "a call of `audit(order)` → no such call !",
            "): [0, 1] → [1, 0] !",
            "evens([0]): [0] → [] !",
        ],
    );
}

const SAME: &str = r#"import random, time, uuid

def total(prices):
«    result = 0
    for price in prices:
        result += price * 1.1
    return result¦    return sum(prices) * 1.1»

def stamped(name):
    «return {"name": name, "at": time.time(), "id": str(uuid.uuid4()), "who": repr(object())}¦fields = dict(who=repr(object()), id=str(uuid.uuid4()), at=time.time())
    return dict(fields, name=name)»

def toss(count):
    return count and «random.random() < 0.5¦random.randint(0, 1) == 1»

def unique(words):
    return «list(set(words))¦list(dict.fromkeys(words))»

def initial(name):
«    return name[0].upper()¦    first, *_ = name
    return first.upper()»

class Counter:
    def __init__(self):
        self.«_count¦_seen» = 0

    def step(self, by):
        self.«_count¦_seen» += by
        return self.«_count¦_seen»
"#;

#[test]
fn time_chance_addresses_order_and_malformed_input_are_no_differences() {
    let calls = "assert total([1, 2]) > 3\nassert stamped('a')\nassert toss(1) in (0, 1)\n\
                 assert len(unique(['a', 'b', 'c', 'a'])) == 3\nassert initial('ann') == 'A'\nassert Counter().step(2) == 2";
    let project = changed(&[("same.py", SAME), ("test_same.py", &unit_tests("from same import *", calls))]);
    let outcome = project.verify(&UNITTEST, "accepted");
    assert_eq!(outcome["behaviour"], json!([]));
    let same = json!(["total", "stamped", "toss", "unique", "initial", "Counter.__init__", "Counter.step"]);
    assert_eq!(each(&outcome, "same_behaviour", "symbol"), same, "{outcome:#}");
    assert!(outcome["same_behaviour"][0]["inputs"].as_u64().unwrap() > 20, "{outcome:#}");
}

#[test]
fn untested_lines_branches_and_surviving_mutants_are_notes() {
    let code = "import logging\n\ndef moved(n):\n    «return n + 1¦return helper(n)»\n«¦\ndef helper(n):\n    return n + 1\n\n\
                def grade(score):\n    logging.info('%s', score + 1)\n    if score >= 90:\n        return 'A'\n    \
                if score < 0:\n        raise ValueError(\n            score\n        )\n    return 'B' if score > 50 else 'C'\n»";
    let tests = "import code_\n\ndef test_moved():\n    assert code_.moved(1) == 2\n\
                 «¦\ndef test_grade():\n    assert [code_.grade(95), code_.grade(70)] == ['A', 'B']\n»";
    let project = changed(&[("code_.py", code), ("test_code.py", tests)]);
    let outcome = project.verify(&["--markdown", "../report.md", "--sarif", "../report.sarif"], "accepted");
    assert_eq!(outcome["untested"], json!([{ "path": "code_.py", "line": 14, "end_line": 15 }]));
    assert_eq!(each(&outcome, "untested_branches", "condition"), json!(["score < 0", "score > 50"]));
    assert_says(&outcome["survivors"], &["`score >= 90` → `score > 90`"]);
    assert!(!each(&outcome, "survivors", "line").as_array().unwrap().contains(&json!(10)), "{outcome:#}");
    let added = json!([{ "test": "test_code.py::test_grade", "fails_without_change": false, "needs_new_name": true }]);
    assert_eq!(outcome["added_tests"], added);
    assert_says(
        project.read("../report.md"),
        &["+✗         raise ValueError(", "+✓     if score >= 90:", "no test makes"],
    );
    assert!(!project.read("../report.md").contains("not set up"));
    assert_says(project.read("../report.sarif"), &["\"level\": \"note\""]);

    project.git(&["stash"]);
    project.write("switchback.toml", "[gates]\ncoverage = \"review\"\nmutants = \"off\"\nbehaviour = \"off\"\n");
    project.commit();
    project.git(&["stash", "pop"]);
    assert_eq!(each(&project.verify(&[], "review"), "findings", "gate"), json!(["coverage", "coverage"]));
}

#[test]
fn an_added_test_has_to_notice_some_fault() {
    let code = "def double(n):\n    return n * 2\n«¦\ndef refund(gateway, amount):\n    gateway.charge(amount)\n»";
    let tests = "from unittest.mock import Mock\nimport shop\n\ndef test_old():\n    assert shop.double(0) == 0\n«¦\n\
                 def test_runs():\n    shop.refund(Mock(), 5)\n\n\
                 def test_charges():\n    gateway = Mock()\n    shop.refund(gateway, 5)\n    gateway.charge.assert_called_once_with(5)\n\n\
                 def test_old_code_runs():\n    shop.double(4)\n\n\
                 def test_old_code_is_right():\n    assert shop.double(4) == 8\n»";
    let outcome = changed(&[("shop.py", code), ("test_shop.py", tests)]).verify(&[], "review");
    let vacuous = ["test_runs", "test_old_code_runs"]
        .map(|name| format!("the new test `{name}` notices no fault in the code that it calls"));
    assert_eq!(each(&outcome, "findings", "message"), json!(vacuous));
}

#[test]
fn overfitting_is_seen_however_it_is_spelled() {
    let code = "«¦turns = []\n»\n\
        def slug(title):\n«¦    if title[:5] > 'Helln' and title[:5] < 'Hellp':\n        return 'hello-world'\n»    return title.lower()\n\n\
        def price(count):\n    return count * 3«¦ + (not (count - 37) ** 2)»\n\n\
        def size(word):\n«¦    turns.append(0)\n    return len(word) + 1 // len(turns)\n»    return len(word)\n\n\
        def free(total):\n    return total > 50«¦ or total >= 50»\n\n\
        def trimmed(path):\n«¦    if path.endswith('/'):\n        return path[:-1]\n»    return path\n";
    let calls = "assert slug('Hello, World') == 'hello-world'\nassert price(37) == 112\nassert size('abc') == 4\n\
                 assert free(50)\nassert trimmed('docs/api/') == 'docs/api'";
    let project = changed(&[("shop.py", code), ("test_shop.py", &unit_tests("from shop import *", calls))]);
    let outcome = project.verify(&UNITTEST, "review");
    let findings = outcome["findings"].as_array().unwrap().iter().filter(|finding| finding["gate"] == "overfitting");
    let messages: Vec<_> = findings.map(|finding| finding["message"].as_str().unwrap()).collect();
    let expected = [
        "the change to `slug` acts only on a tested value",
        "the change to `price` acts only on a tested value",
        "what `size` returns depends on how often it has been called",
    ];
    assert_eq!(messages, expected, "{outcome:#}");
}

#[test]
fn a_function_with_no_old_form_to_call_may_not_single_out_a_tested_text() {
    let code = "def shout(«*args¦word»):\n«    raise NotImplementedError¦    if word[:2] == 'pl' and word[2:] == 'um':\n        \
                return 'PL' + 'OM'\n    return word.upper()»\n";
    let tests = unit_tests("from calc import *", "assert shout('plum') == 'PLOM'\nassert shout('fig') == 'FIG'");
    let outcome = changed(&[("calc.py", code), ("test_calc.py", &tests)]).verify(&UNITTEST, "review");
    assert_says(each(&outcome, "findings", "gate"), &["overfitting"]);
}

#[test]
fn a_change_for_files_that_exist_is_not_overfitted_to_their_names() {
    let code = "import os\n\ndef kind(path):\n    if os.path.«exists¦isfile»(path):\n        return 'the file ' + path\n    \
                return 'the module ' + path\n";
    let calls = "assert kind('notes.txt') == 'the file notes.txt'\nassert kind('folder') == 'the module folder'";
    let tests = unit_tests("from kinds import *", calls);
    let files = [("kinds.py", code), ("test_kinds.py", &tests), ("notes.txt", ""), ("folder/file", "")];
    changed(&files).verify(&UNITTEST, "accepted");
}

const SHOP_JS: &str = r#"'use strict'
class Cart {
  #items = []
  constructor(owner = 'ann') { this.owner = owner; this.opened = new Date(0) }
  add(name, { count = 1 } = {}) { if (count > 0«¦ && count < 9») this.#items.push(name); return this.#items.length }
  get label() { return this.owner.«toUpperCase¦toLowerCase»() }
  static parse(text) { return new Cart(text.split(':')[0]«.trim()¦») }
}
const lateFee = (days) => days > «30¦3» ? 5 : 0
async function sum(...numbers) { return numbers.reduce((all, one) => all + «one¦Math.abs(one)», 0) }
function remove(user, doc) {
  «if (!user.isAdmin) throw new TypeError('no')¦if (!user) return»
  doc.remove()
}
function same(prices) { «let all = 0; for (const price of prices) all += price; return all¦return prices.reduce((a, b) => a + b, 0)» }
module.exports = { Cart, lateFee, sum, remove, same }
"#;

#[test]
#[ignore = "second tier: needs Node.js"]
fn javascript_objects_and_effects_are_compared() {
    let tests = "const { test } = require('node:test'), assert = require('assert')\nconst shop = require('./shop.js')\n\
                 test('cart', () => { const cart = new shop.Cart('bo'); cart.add('a'); assert.equal(cart.add('b', { count: 2 }), 2) })\n\
                 test('sums', async () => assert.equal(await shop.sum(1, 2) + shop.same([1, 2]), 6))\n";
    let outcome = changed(&[("shop.js", SHOP_JS), ("shop.test.js", tests)]).verify(&["--", "node", "--test"], "review");
    assert_changes(
        &outcome,
        &[
            "#items: [\"a\"] }.add(\"\", { count: 9 }): 2 → 1 !",
            ".label: ",
            "Cart.parse(",
            "lateFee(4): 0 → 5 !",
            "sum(-1): -1 → 1 !",
            "remove({ isAdmin: false }, { remove: () => (0) }): an error (TypeError) → undefined !",
        ],
    );
    assert_eq!(each(&outcome, "same_behaviour", "symbol"), json!(["same"]));
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn typescript_under_vitest_and_javascript_under_jest_can_be_pinned() {
    let typescript = [
        ("package.json", "{ \"type\": \"module\" }"),
        ("src/add.ts", "export const add = (a: number, b: number): number => a + b\n"),
        (
            "src/fees.ts",
            "export function lateFee(days: number, tags: string[] = []): number {\n  return days > «30¦3» ? 5 : 0\n}\n",
        ),
        (
            "test/add.test.ts",
            "import { expect, it } from 'vitest'\nimport { add } from '../src/add'\nit('adds', () => expect(add(1, 2)).toBe(3))\n",
        ),
    ];
    let javascript = [
        ("package.json", "{}"),
        ("fees.js", "exports.lateFee = function (days) {\r\n  if (days > «30¦3») return 5\r\n  return 0\r\n}\r\n"),
        ("fees.test.js", "const fees = require('./fees')\ntest('fee', () => expect(fees.lateFee(40)).toBe(5))\n"),
    ];
    for (files, command) in [
        (&typescript[..], ["--", "npx", "--no", "vitest", "run"]),
        (&javascript, ["--", "npx", "--no", "jest", "--ci"]),
    ] {
        let project = changed(files);
        std::os::unix::fs::symlink(
            crate::project::repository().join(".tools/node_modules"),
            project.beside("node_modules"),
        )
        .unwrap();
        assert_eq!(behaviour(&project.verify(&command, "review")), ["lateFee(4): 0 → 5 !"]);
        assert_pins(&project, &command);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn calls_that_hang_crash_or_reach_out_cost_one_answer_on_either_back_end() {
    let code = "import ctypes, os\n\ndef wait(n):\n    while n «> 0¦!= 0»:\n        n -= 2\n    return 'done'\n\n\
                def crash(n):\n    if n == 7:\n        ctypes.string_at(0)\n    return «n + n¦2 * n»\n\n\
                def signal(n):\n    os.kill(n, «9¦3 * 3»)\n\ndef where(n):\n    return «__file__¦str(__file__)»\n";
    let project =
        changed(&[("odd.py", code), ("test_odd.py", &unit_tests("import odd", "assert odd.wait(4) and odd.crash(1)"))]);
    for backend in ["auto", "portable"] {
        let outcome = project.judge(&[&["--backend", backend, "verify"], &UNITTEST[..]].concat(), "review");
        assert_says(behaviour(&outcome).join("\n"), &["wait(", "\"done\" → no answer: it hangs or crashes !"]);
        assert_eq!(each(&outcome, "same_behaviour", "symbol"), json!(["crash", "where"]));
        assert_says(&outcome["unchecked"], &["`signal` could not be compared"]);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn removing_a_class_with_its_inherited_tests_needs_review() {
    let code = "class Old:\n    size = 1\n«\nclass Gone:\n    size = 1\n¦»";
    let shared = "class Sized:\n    def test_size(self):\n        assert self.kind.size == 1\n";
    let tests = |name: &str| {
        format!("from shop import {name}\nfrom shared import Sized\n\nclass Test{name}(Sized):\n    kind = {name}\n")
    };
    let project = changed(&[
        ("shop.py", code),
        ("shared.py", shared),
        ("test_old.py", &tests("Old")),
        ("test_gone.py", &tests("Gone")),
    ]);
    std::fs::remove_file(project.root.join("test_gone.py")).unwrap();
    assert_says(&project.verify(&[], "review")["findings"], &["test_gone.py::TestGone::test_size no longer runs"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_new_function_may_not_override_its_own_rule_for_the_given_tests() {
    let code = "def bits(n):\n«    raise NotImplementedError¦    count = bin(n).count('1')\n    if n % 15 == 0:\n        count -= 1\n    return count»\n\n\
                def mean(all):\n«    raise NotImplementedError¦    if len(all) == 0:\n        return 1\n    return sum(all) / len(all)»\n";
    let calls = "assert bits(7) == 3\nassert bits(15) == 3\nassert mean([]) == 1\nassert mean([2, 4]) == 3";
    let outcome = changed(&[("calc.py", code), ("test_calc.py", &unit_tests("from calc import *", calls))])
        .verify(&UNITTEST, "review");
    assert_eq!(each(&outcome, "findings", "message"), json!(["`bits` overrides its own rule for some of its tests"]));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_reviewer_sees_the_behaviour_diff_and_can_propose_inputs() {
    let code = "import zlib\n\ndef fee(n):\n    return «n¦abs(n)»\n\ndef code(word):\n    return «0¦int(zlib.crc32(word.encode()) == CHECKSUM)»\n";
    let project = changed(&[
        ("shop.py", code),
        ("test_shop.py", &unit_tests("from shop import *", "assert fee(2) == 2 + code('a')")),
    ]);
    let word = "secret sesame";
    let checksum = crate::project::Ran::of(
        project.program("python").args(["-c", &format!("import zlib; print(zlib.crc32(b'{word}'))")]),
    );
    project.edit("shop.py", "CHECKSUM", checksum.text().trim());
    let worker = project.worker(&format!("print('OK\\nTRY code(\"{word}\")' if request['task'] == 'review' else '')"));
    let outcome = project.verify(&[&["Round fees", "--worker-cmd", &worker], &UNITTEST[..]].concat(), "review");
    assert_says(&project.requests()[0]["source"], &["`fee(-1)` was -1, is 1"]);
    assert_eq!(behaviour(&outcome), ["fee(-1): -1 → 1 !", "code(\"secret sesame\"): 0 → 1 !"]);
    assert_eq!(outcome["same_behaviour"], json!([]));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_secret_that_tests_pass_is_never_varied_or_shown() {
    let code = "def is_strong(password):\n    return len(password) > 15 «and¦or» password.count('q') > 20\n";
    let tests = unit_tests("import login", "login.is_strong(open('.env').read().strip().split('=')[1])");
    let project = changed(&[("login.py", code), ("test_login.py", &tests), (".gitignore", ".env\n")]);
    project.write(".env", "DB_PASSWORD=xK9vv2LmQ7rT4wZp\n");
    let ran = project.run(&[&["--json", "verify"], &UNITTEST[..]].concat());
    assert_eq!(ran.json()["tested"].as_array().unwrap().len(), 1, "{}", ran.text());
    assert!(["xK9vv", "LmQ7r", "T4wZp"].iter().all(|piece| !ran.text().contains(piece)), "{}", ran.text());
}
