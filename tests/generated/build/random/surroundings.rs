//! Surroundings in which a name's spelling misleads: macros, shadowing items, globs and traits.
//!
//! A kernel in them is written by a `macro_rules`, in a module of its own. Its locals and labels come
//! partly from the macro and partly from the call, with the same spelling.

use super::form::Form;
use super::{Generator, Ty};

/// Locals that the macro's caller names.
pub const PASSED_NAMES: [&str; 4] = ["$x", "$y", "$t", "$turn"];
/// The labels of the two outermost loops or blocks.
pub const LABELS: [&str; 2] = ["'a", "$a"];

const MATCHER: &str = "$x:ident $y:ident $t:ident $turn:ident $own:ident $a:lifetime $b:lifetime, $int:ty, \
    $float:ty, $few:pat, $sum:expr, $gain:expr, $count:expr";
const ARGUMENTS: &str = "x y t turn own 'a 'b, i32, f32, 0 | 7 | 2..=5, own + 1, ORIGIN.size - 2.0";
const COUNTS: [&str; 3] = ["LIMIT - 9", "1 + LIMIT / 6", "LIMIT & 2 | 1"];

/// Namesakes that Rust passes over, so that a kernel must still compile beside them.
const DECOYS: &str = "
mod decoys { pub fn weigh(_: &super::Record) -> i32 { 0 } pub type Outcome = u8; }
use decoys::*;
use super::{Outcome, weigh};
trait Decoy { fn floor(&self) -> f32 { 7.0 } fn round(&self) -> f32 { 7.0 } fn max(&self, _: f32) -> f32 { 7.0 } }
impl Decoy for f32 {}
";

/// Expressions that a kernel must get right.
const FORMS: &[Form] = &[
    ("i32", "($count * 2) as $int"),
    ("i32", "($count * 2 > 5) as $int + 2 * -$count"),
    ("i32", "PRIMES[($count * 2) as usize % 5] as $int"),
    ("i32", "{ const OWN: $int = $count * 3; OWN }"),
    ("i32", "{ let mut own = 0i32; for _ in 0..$count * 2 { own += 1 } own }"),
    ("i32", "{ let $own: $int = `i32`; let own = 5; $sum * own }"),
    ("i32", "{ let own = 9; match `i32` { own @ $few => own, _ => own } }"),
    (
        "i32",
        "{ let mut own = 0i32; $b: for _ in 0..2 { 'b: for _ in 0..3 { own += 1; break $b } } own }",
    ),
    ("i32", "{ let `unique` = `i32`; `unique` ^ { const `unique`: i32 = 5; `unique` } }"),
    ("i32", "{ const `unique`: i32 = 5; match `i32` { `unique` => 1i32, _ => 2 } }"),
    ("i32", "{ let N = `i32`; match `i32` { N => N } }"),
    (
        "i32",
        "{ let mut own = 0i32; match `i32` { 0..9 | 3..40 | _ if { own += 1; `pure bool` } => -own, _ => own } }",
    ),
    (
        "i32",
        "{ let mut own = (`i32`, 0i32); match own { (..5, _) if bump(1, &mut own.1) => 0, (_, later) => later } }",
    ),
    ("i32", "{ let (mut own, mut at) = (`[i32; 3]`, 0); own[at] += { at = 1; `i32` }; own[0] }"),
    ("i32", "{ let mut own = `i32`; *(&mut &own) = &3; own }"),
    ("i32", "{ let own = Level::L2; (own == Level::L1) as i32 + own as i32 }"),
    ("i32", "(`i32` as Word >> 3) as i32"),
    ("i32", "`[i32; 3]`.len() as i32"),
    ("i32", "Couple(`i32`, 2).0"),
    ("f32", "($gain * 2.0) as $float"),
    ("f32", "{ let own = 0.1; let single: $float = own.into(); single }"),
    ("f32", "(&`f32`).abs()"),
    ("f32", "`f32`.to_f32()"),
    ("f32", "f32::trunc(`f32`)"),
    ("f32", "f32::from_u32(`u32` & 255)"),
];

/// Code that changes what a spelling means, where the macro cannot see it.
pub struct Trap {
    pub name: &'static str,
    items: &'static str,
    /// An `i32` whose value it changes.
    form: &'static str,
}

const fn trap(name: &'static str, items: &'static str, form: &'static str) -> Trap {
    Trap { name, items, form }
}

pub const TRAPS: &[Trap] = &[
    trap("function", "fn limited<F>(x: F, _: F) -> F { x }", "limited(`f32`, 1.0) as i32"),
    trap(
        "constructor",
        "fn Couple(a: i32, b: i32) -> Couple { super::Couple(b, a) }",
        "Couple(`i32`, 2).0",
    ),
    trap("alias", "type Word = u32;", "((`i32` | i32::MIN) as Word >> 3) as i32"),
    trap(
        "module",
        "mod f32 { pub fn trunc(x: f32) -> f32 { x + 9.0 } }",
        "f32::trunc(`f32`) as i32",
    ),
    trap(
        "conversion",
        "trait Own: Sized { fn to_f32(self) -> f32 { 3.0 } fn from_u32(_: u32) -> f32 { 3.0 } } impl Own for f32 {}",
        "`f32`.to_f32() as i32",
    ),
    trap(
        "method",
        "trait Own { fn abs(&self) -> f32 { -3.0 } } impl Own for f32 {}",
        "(&`f32`).abs() as i32",
    ),
    trap(
        "length",
        "trait Own { fn len(&self) -> usize { 1 } } impl Own for [i32; 3] {}",
        "`[i32; 3]`.len() as i32",
    ),
    trap(
        "adapter",
        "trait Own: Sized { fn rev(self) -> Self { self } } impl Own for [i32; 3] {}",
        "{ let mut own = 0i32; for item in [1, 2, `i32`].rev() { own = item } own }",
    ),
    trap(
        "literal",
        "trait Own: Sized { fn abs(self) -> i32 { 9 } } impl Own for i32 {}",
        "`i32` ^ (-4).abs()",
    ),
    trap(
        "order",
        "",
        "{ let (mut own, mut at) = (`[i32; 3]`, 0); own[at] += { at = 1; &7 }; own[0] }",
    ),
    trap("deref", "", "{ let own = Level::L1; *own as i32 }"),
    trap("shift", "", "{ let own = `Mode`; 1i32 << own }"),
];

impl Generator {
    /// One of the forms, if there is any of this type.
    pub(super) fn misleading(&mut self, ty: Ty) -> Option<String> {
        let form = self.instance(FORMS, ty)?;
        Some(self.fill(&form))
    }

    /// An `i32` that may step into the trap. A kernel that does not is still beside it.
    pub(super) fn bait(&mut self, trap: &Trap) -> String {
        self.fuel = 2;
        if self.random.u8(..4) == 0 { "0".into() } else { format!("({})", self.fill(trap.form)) }
    }

    /// The contents of a module that defines `function`.
    pub(super) fn surround(&mut self, function: &str, trap: Option<&Trap>) -> String {
        let items = trap.map_or("", |trap| trap.items);
        let float = if items.contains("to_f32") { "" } else { "use kernwise::Float as _;" };
        let count = self.pick(&COUNTS);
        format!(
            "use super::*; {float} {DECOYS} {items}
            macro_rules! write_kernel {{ ({MATCHER}) => {{ {function} }} }}
            write_kernel!({ARGUMENTS}, {count});"
        )
    }
}
