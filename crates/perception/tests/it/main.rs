//! Names are resolved by scope. In a fixture, a line that ends in `<- a.py:f` uses that definition, and no other
//! line does; `<-? a.py:f` is a guess.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_events::Edit;
use switchback_perception::CodeIndex;
use switchback_state::{Base, Project, State};
use tempfile::TempDir;

fn pin(dir: &TempDir) -> State {
    let project = Project::at(&dir.path().join("project")).unwrap();
    State::of(Arc::new(Base::pin(project, &dir.path().join("pins"), &Cancel::default()).unwrap()))
}

fn users(index: &CodeIndex, state: &State, symbol: &str) -> BTreeSet<String> {
    let graph = index.graph(state);
    let found = index.found(&graph, *graph.look_up(symbol).first().expect(symbol)).unwrap();
    let place = |site: &switchback_perception::NameSite| {
        let line = index.source(state, &site.path).unwrap().line_of(site.range.start);
        format!("{}:{line}{}", site.path, if site.is_guess { "?" } else { "" })
    };
    index.references(state, &found).value.iter().map(place).collect()
}

#[track_caller]
fn check(fixture: &str) -> TempDir {
    let dir = TempDir::new().unwrap();
    let mut expected = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, text) in fixture.split("\n=== ").skip(1).map(|part| part.split_once('\n').unwrap_or((part, ""))) {
        let mut code = String::new();
        for (number, mut parts) in (1..).zip(text.lines().map(|line| line.split(" <-"))) {
            code += &format!("{}\r\n", parts.next().unwrap());
            for (doubt, symbol) in parts.map(|part| part.split_once(' ').unwrap()) {
                expected.entry(symbol).or_default().insert(format!("{path}:{number}{doubt}"));
            }
        }
        let place = dir.path().join("project").join(path);
        std::fs::create_dir_all(place.parent().unwrap()).unwrap();
        std::fs::write(place, code).unwrap();
    }
    // The second index reads what the first has cached.
    for _ in 0..2 {
        let state = pin(&dir);
        let index = CodeIndex::default();
        let found: BTreeMap<_, _> = expected.keys().map(|key| (*key, users(&index, &state, key))).collect();
        assert_eq!(found, expected);
    }
    dir
}

#[test]
fn python() {
    check(
        "
=== src/shop/__init__.py
from .core.price import total as amount <- price.py:total
from .core.kinds import *
=== src/shop/core/price.py
def total(x): return x
def subtotal(total):
    'total(1)' # total(2)
    return [total for _ in total(dict(total=1))]
def outer():
    def total(): pass
    return total()
def other():
    global total
    total = 1
    return total <- price.py:total
=== src/shop/core/kinds.py
from . import price
class Base:
    def save(self): return price.total(1) <- price.py:total
class Cart(Base): <- kinds.py:Base
    def put(self): return self.save() <- kinds.py:Base.save
class Box(Cart):
    def save(self): return super().save() <- kinds.py:Base.save
shared = Cart()
=== src/shop/other.py
def total(): pass
total()
=== app.py
import shop.core.price as p
import shop.core.price, json
from shop import amount as sum_up, Cart, shared <- price.py:total
def f(cart: Cart, thing):
    sum_up(1) <- price.py:total
    p.total(1) <- price.py:total
    shop.core.price.total(f'{1}') <- price.py:total
    cart.save() <- kinds.py:Base.save
    shared.save() <- kinds.py:Base.save
    thing.save() <-? kinds.py:Base.save
    json.save(json.total)
",
    );
}

#[test]
fn rust() {
    check(
        "
=== Cargo.toml
[workspace]
=== core/Cargo.toml
[package]
name = \"shop-core\"
=== core/src/lib.rs
mod price;
#[path = \"elsewhere/kinds.rs\"]
pub mod kinds;
pub use price::{tax::*, total as amount}; <- price.rs:total
=== core/src/price.rs
pub mod tax;
pub fn total() -> u8 { 1 }
fn shadow(a: u8) {
    let total = total(); <- price.rs:total
    drop(total);
}
impl crate::kinds::Cart {
    pub fn put(&self) { self.save() } <- kinds.rs:Cart.save
}
#[cfg(test)]
mod tests {
    use super::*;
    fn t() { assert_eq!(total(), 1); } <- price.rs:total
}
=== core/src/price/tax.rs
pub fn rate() -> u8 { super::total() } <- price.rs:total
fn total() {}
=== core/src/elsewhere/kinds.rs
pub struct Cart;
pub trait Priced { fn cost(&self) {} }
impl Priced for Cart {} <- kinds.rs:Priced
impl Cart {
    pub fn new() -> Self { Self }
    pub fn save(&self) { self.cost() } <- kinds.rs:Priced.cost
}
=== app/Cargo.toml
[package]
name = \"app\"
=== app/src/main.rs
use shop_core::{self as shop, kinds::Cart};
fn main() {
    shop::amount(); <- price.rs:total
    shop_core::rate(); <- tax.rs:rate
    let cart = Cart::new();
    cart.put(); <- price.rs:Cart.put
    unknown().save(); <-? kinds.rs:Cart.save
}
",
    );
}

#[test]
fn javascript_and_typescript() {
    check(
        "
=== tsconfig.base.json
{ \"compilerOptions\": { /* aliases */ \"baseUrl\": \".\", \"paths\": { \"@/*\": [\"app/src/*\"], } } }
=== app/tsconfig.json
{ \"extends\": \"../tsconfig.base\" }
=== lib/package.json
{ \"name\": \"@shop/lib\", \"main\": \"dist/index.js\" }
=== lib/src/index.ts
export { total as amount } from './price.js'; <- price.ts:total
export * from './kinds';
=== lib/src/price.ts
export function total(): number { return 1; }
export const twice = (total: number, { a = 1 }) => total * a;
const o = { total: 1 };
=== lib/src/kinds.ts
export class Base { save() {} }
export class Cart extends Base { <- kinds.ts:Base
  put() { this.save(); } <- kinds.ts:Base.save
}
=== app/src/view.tsx
export default function View() { return <b />; } <- view.tsx:View
=== app/src/main.tsx
import Page from '@/view'; <- view.tsx:View
import * as lib from '@shop/lib';
function f(cart: lib.Cart) {
  lib.amount(); <- price.ts:total
  cart?.save(); <- kinds.ts:Base.save
  return <Page />; <- view.tsx:View
}
=== old/util.js
function pad() {}
module.exports = { fill: pad }; <- util.js:pad
=== old/one.js
function only() {}
module.exports = only; <- one.js:only
=== old/main.js
const { fill: grow } = require('./util'); <- util.js:pad
const single = require('./one'); <- one.js:only
grow(); <- util.js:pad
single(); <- one.js:only
pad();
",
    );
}

#[test]
fn go() {
    check(
        "
=== go.mod
module example.org/shop/v2
=== price/total.go
package price
type Base struct{}
type Cart struct {
	*Base <- total.go:Base
}
func Total() int { return 1 }
func NewCart() *Cart { return nil }
=== price/save.go
package price
func (b *Base) Save() int { <- total.go:Base
	return Total() <- total.go:Total
}
func shadow(Total int) int { return Total }
=== main.go
package main
import p \"example.org/shop/v2/price\"
func Total() {}
func main() {
	Total()
	p.Total() <- total.go:Total
	cart := p.NewCart()
	cart.Save() <- save.go:Base.Save
}
",
    );
}

#[test]
fn java() {
    check(
        "
=== src/shop/Base.java
package shop;
public class Base {
    public static int total() { return 1; }
    public void save() {}
}
=== src/shop/Cart.java
package shop;
public class Cart extends Base {
    void put(int total) { save(); } <- Base.java:Base.save
}
=== src/app/Main.java
package app;
import static shop.Base.total; <- Base.java:Base.total
import shop.*;
class Main {
    private Cart kept;
    void run(Cart cart, Other other) {
        total(); <- Base.java:Base.total
        cart.save(); <- Base.java:Base.save
        this.kept.save(); <- Base.java:Base.save
        other.total();  <-? Base.java:Base.total
    }
}
",
    );
}

#[test]
fn a_state_sees_its_own_files_and_a_damaged_cache_is_read_anew() {
    let dir = check("\n=== a.py\nfrom b import *\ndef f(): pass\n=== b.py\nfrom a import *\nf(g) <- a.py:f");
    let base = pin(&dir);
    let index = CodeIndex::default();
    let edit = |path: &str, text: &str| Edit { path: path.into(), range: 0..0, text: text.into() };
    let state = base.edit(&[edit("b.py", "def f(): pass\n"), edit("c.py", "import a\na.f()\n")]).unwrap();
    assert_eq!(users(&index, &state, "a.py:f"), ["c.py:2".into()].into());
    assert_eq!(users(&index, &base, "a.py:f"), ["b.py:2".into()].into());

    let cache = base.base().cache_dir.read_dir().unwrap().flatten().find(|entry| entry.path().is_dir()).unwrap();
    for shard in cache.path().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = std::fs::read(&shard).unwrap();
        bytes[20] ^= 1;
        std::fs::write(shard, bytes).unwrap();
    }
    assert_eq!(users(&CodeIndex::default(), &base, "a.py:f"), ["b.py:2".into()].into());
}

#[test]
fn no_scrambled_file_makes_a_query_panic() {
    const PARTS: &str = "class|def|fn|func|function|impl|mod|use|import|from|export|package|self|super|this|A|f|é|.|::|:|=|,|;|(|)|{|}|*|'./a'|\n|\n  |as|extends";
    let parts = Vec::from_iter(PARTS.split('|'));
    let mut random = fastrand::Rng::with_seed(6);
    let dir = TempDir::new().unwrap();
    std::fs::create_dir(dir.path().join("project")).unwrap();
    for (number, extension) in (0..300).zip(["py", "rs", "ts", "js", "go", "java"].iter().cycle()) {
        let text: Vec<_> = (0..random.usize(..40)).map(|_| parts[random.usize(..parts.len())]).collect();
        std::fs::write(dir.path().join(format!("project/a{number}.{extension}")), text.join(" ")).unwrap();
    }
    let state = pin(&dir);
    let index = CodeIndex::default();
    let graph = index.graph(&state);
    for found in state
        .files()
        .filter_map(|path| index.source(&state, path))
        .flat_map(|source| switchback_perception::FoundNode::all(&source))
    {
        index.uses(&state, &found);
        let _ = index.rename(&state, &found, "g");
    }
    assert!(switchback_perception::map(&graph, &Default::default(), 9999, &|_| false).shown > 10);
}
