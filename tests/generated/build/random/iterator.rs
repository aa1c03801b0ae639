//! Iterator chains: a source of a few items, under a random stack of adapters.
//!
//! Whatever consumes a chain asks for the [`Properties`] that it needs, and gets only adapters that
//! keep them. A hole asks with the words in [`QUALIFIERS`], as in `pure sized iter i32`.

use super::types::WIDE;
use super::{Generator, Ty};

/// A set of the flags below.
type Properties = u8;

/// Both Rust and a kernel can apply `rev`.
const REVERSIBLE: Properties = 1;
/// Both know the length.
const SIZED: Properties = 2;
/// No closure has effects. Rust does not promise to run those for an item that is skipped.
const PURE: Properties = 4;
/// No `map` has a random closure, in which a kernel may see effects and so stop counting items.
const PLAIN: Properties = 8;
/// No item follows a `None`.
const FUSED: Properties = 16;
/// It borrows no temporary, so a `let` can hold it.
const OWNED: Properties = 32;

const COUNTED: Properties = REVERSIBLE | SIZED;
const ALL: Properties = COUNTED | PURE | PLAIN | FUSED | OWNED;

const QUALIFIERS: [(&str, Properties); 4] =
    [("reversible", REVERSIBLE), ("sized", SIZED), ("pure", PURE), ("stored", FUSED | OWNED)];

/// Each source's item, its text, and the properties that it lacks.
const SOURCES: &[(&str, &str, Properties)] = &[
    ("Int", "(`Int` % 3..`Int` % 7)", 0),
    ("Int", "(0..`Int` % 4 + 3)", 0),
    ("Int", "(`Int` % 3..=`Int` % 6)", SIZED),
    ("Int", "(Int::MAX - 3..=Int::MAX)", SIZED),
    ("Int", "(Int::MIN..Int::MIN + 4)", 0),
    ("Int", "(`Int`..`Int`).take(4)", 0),
    ("Int", "(`Int`..=`Int`).rev().take(4)", COUNTED),
    ("Int", "(`Int` % 9..).take(`usize` % 6)", COUNTED),
    ("Int", "(Int::MIN..=Int::MAX).`skip|rev().skip`(`usize`).take(3)", COUNTED),
    ("Int", "(Int::MIN..`Int`).step_by(`usize` | 1).take(4)", COUNTED),
    ("u8", "(250u8..=255)", 0),
    ("T", "`[T; 3]`.into_iter()", 0),
    ("T", "[`T`, `known T`, `known T`, `known T`].into_iter()", 0),
    ("T", "`ref [T; 3]`.iter().`copied|cloned`()", OWNED),
    ("&T", "`ref [T; 3]`.iter()", OWNED),
    ("&T", "`ref [T; 3]`[`pure usize` % 4..].iter()", OWNED),
    ("&T", "`ref [T; 3]`[..=`pure usize` % 3].iter()", OWNED),
    ("T", "`ref [T; 3]`.windows(`usize` % 4 + 1).map(|it| it[it.len() - 1])", OWNED | PLAIN),
    ("T", "`ref [T; 3]`.`chunks|chunks_exact`(`usize` % 4 + 1).map(|it| it[0])", OWNED | PLAIN),
    ("T", "`Option<T>`.into_iter()", 0),
    ("T", "iter::once(`T`)", 0),
    ("T", "iter::repeat(`T`).take(`usize` % 4)", COUNTED),
    ("T", "iter::successors(Some(`T`), `pure fn(&T) -> Option<T>`).take(4)", COUNTED),
    ("Int", "PRIMES.iter().map(|&it| it as Int)", PLAIN),
    ("&i16", "SQUARES.iter()", 0),
    ("i16", "SQUARES[`usize` % 3..`usize` % 4 + 3].iter().copied()", 0),
    ("&f32", "WEIGHTS[..`usize` % 6].iter()", 0),
    ("f32", "WEIGHTS.into_iter()", 0),
    ("&u8", "GRID[`usize` % 2].iter()", 0),
];

struct Adapter {
    /// `Item` is the type of the items that it gets, and `@` is another chain.
    text: &'static str,
    /// The type of the items that it gives. `Other` is that of the other chain's.
    item: &'static str,
    needs: Properties,
    loses: Properties,
    /// Without all of these, it loses [`COUNTED`] too.
    counts_if: Properties,
}

const fn adapter(text: &'static str, item: &'static str, loses: Properties) -> Adapter {
    Adapter { text, item, needs: 0, loses, counts_if: 0 }
}

/// An adapter that leaves items out by their position.
const fn positional(text: &'static str, needs: Properties) -> Adapter {
    Adapter { needs, counts_if: SIZED | PLAIN, ..adapter(text, "Item", 0) }
}

const MAP: Adapter = adapter(".map(`fn(Item) -> T`)", "T", PLAIN);
const REV: Adapter = Adapter { needs: REVERSIBLE, ..adapter(".rev()", "Item", 0) };

const ADAPTERS: &[Adapter] = &[
    MAP,
    REV,
    REV,
    adapter(".filter(`fn(&Item) -> bool`)", "Item", SIZED),
    adapter(".filter_map(`fn(Item) -> Option<T>`)", "T", SIZED),
    adapter(".inspect(`fn(&Item) -> ()`)", "Item", SIZED),
    adapter(".`skip_while|take_while`(`fn(&Item) -> bool`)", "Item", COUNTED),
    adapter(".map_while(`fn(Item) -> Option<T>`)", "T", COUNTED | FUSED),
    adapter(".scan(`Any`, `fn(&mut Any, Item) -> Option<T>`)", "T", COUNTED | FUSED),
    adapter(".chain(@)", "Item", SIZED | PLAIN),
    Adapter { counts_if: SIZED, ..adapter(".enumerate()", "(usize, Item)", 0) },
    Adapter { item: "(Item, Other)", ..positional(".zip(@)", PURE) },
    positional(".skip(`usize` `% 2|% 3|% 3|& !1`)", PURE),
    positional(".take(`usize` `% 5|% 5|^ 2`)", 0),
    positional(".step_by(`usize` % 3 + 1)", PURE | FUSED),
];

fn has(properties: Properties, wanted: Properties) -> bool {
    properties & wanted == wanted
}

struct Chain {
    text: String,
    /// The items' type, which may have references and tuples in it.
    item: String,
    properties: Properties,
}

impl Generator {
    /// A chain whose items are `item`s, and whose captures stay borrowed.
    pub(super) fn iterator(&mut self, qualifiers: &str, item: Ty) -> String {
        let asked = QUALIFIERS.iter().filter(|(word, _)| qualifiers.contains(word));
        self.chain_of(item, asked.fold(0, |all, (_, properties)| all | properties))
    }

    /// A `for` loop over a chain.
    pub(super) fn for_chain(&mut self) -> String {
        self.borrowing(|this| {
            let likely = this.element_type();
            let Chain { text, item, .. } = this.chain(likely, 0);
            this.labelled(true, None, |this, _| {
                this.scoped(&[], |this| {
                    let mut names = Vec::new();
                    let pattern = this.binding_pattern(&item, &mut names);
                    let trace = this.trace(&Self::digest(&this.named(&names)));
                    format!("for {pattern} in {text} {{ {trace}\n{}}}", this.statement())
                })
            })
        })
    }

    fn chain_of(&mut self, item: Ty, needs: Properties) -> String {
        let mut chain = self.chain(item, needs);
        if chain.item == format!("&{item}") {
            chain.text += ".copied()";
        } else if chain.item != item.to_string() {
            self.adapt(&mut chain, &MAP, item, needs);
        }
        chain.text
    }

    /// A chain whose items are often, but not always, of the type `likely`.
    fn chain(&mut self, likely: Ty, needs: Properties) -> Chain {
        let mut chain = self.source(likely, needs);
        for _ in 0..self.random.usize(..5).min(self.fuel / 2 + 1) {
            self.fuel = self.fuel.saturating_sub(1);
            let adapter = &ADAPTERS[self.random.usize(..ADAPTERS.len())];
            self.adapt(&mut chain, adapter, likely, needs);
        }
        chain
    }

    fn source(&mut self, likely: Ty, needs: Properties) -> Chain {
        loop {
            let ty = if self.random.u8(..3) == 0 { self.integer_type() } else { likely };
            let (arguments, (item, text, lacks)) = (self.type_arguments(ty), self.pick(SOURCES));
            // Ranges of 64-bit integers have no exact size.
            let properties = ALL & !lacks & if WIDE.contains(&ty) { !COUNTED } else { ALL };
            let item = arguments.apply(item);
            if has(properties, needs) && Ty::named(item.trim_start_matches('&')).is_some() {
                // Most of the fuel is kept for the adapters.
                let kept = self.fuel.saturating_sub(1);
                self.fuel -= kept;
                let text = self.fill_and_borrow(&arguments.apply(text));
                self.fuel += kept;
                return Chain { text, item, properties };
            }
        }
    }

    /// Applies the adapter, unless it does not suit the chain or would lose what is needed.
    fn adapt(&mut self, chain: &mut Chain, adapter: &Adapter, ty: Ty, needs: Properties) {
        let mut properties = chain.properties & !adapter.loses;
        if !has(chain.properties, adapter.counts_if) {
            properties &= !COUNTED;
        }
        let mut form = adapter.text.to_owned();
        if has(needs, PURE) || self.random.bool() {
            form = form.replace("`fn", "`pure fn");
        } else if form.contains("`fn") {
            properties &= !(PURE | PLAIN);
        }
        if !has(chain.properties, adapter.needs) || !has(properties, needs) {
            return;
        }

        let mut arguments = self.type_arguments(ty).with("Item", &chain.item);
        if form.contains('@') {
            // The other chain must have all the properties that are kept, so keep only some.
            properties &= needs | self.random.u8(..);
            let counts_if = if properties & COUNTED == 0 { 0 } else { adapter.counts_if };
            let needs = properties | adapter.needs | counts_if;
            let other = match Ty::named(&chain.item) {
                _ if self.fuel == 0 => return,
                _ if adapter.item.contains("Other") => {
                    let other = self.chain(ty, needs);
                    arguments = arguments.with("Other", other.item);
                    other.text
                }
                Some(item) => self.chain_of(item, needs),
                None => return,
            };
            chain.text += &form.replace('@', &other);
        } else {
            chain.text += &self.fill_and_borrow(&arguments.apply(&form));
        }
        (chain.item, chain.properties) = (arguments.apply(adapter.item), properties);
    }
}
