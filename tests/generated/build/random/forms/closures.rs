//! Particular uses of closures and nested `fn`s. `function` makes the ones with random bodies.

use super::Form;

pub const FORMS: &[Form] = &[
    ("T", "(`fn() -> T`)()"),
    ("Option<T>", "(`fn() -> Option<T>`)()"),
    (
        "T",
        "{ let (x0, x1) = (`T`, `T`); let own = || x0; let x0 = x1;
        if `bool` { own() } else { x0 } }",
    ),
    (
        "T",
        "{ let mut x0 = `T`; let own = move || x0; x0 = `known T`;
        if `bool` { own() } else { x0 } }",
    ),
    (
        "T",
        "{ let mut x0 = `T`; let mut own = |new| mem::replace(&mut x0, new); own(`T`); own(`T`) }",
    ),
    (
        "T",
        "{ let (mut x0, is_set) = (`T`, `bool`);
        let own = |it: &mut T, new| if is_set { *it = new }; own(&mut x0, `T`); x0 }",
    ),
    (
        "T",
        "{ fn call(mut f: impl FnMut(T) -> T, x: T) -> T { let x = f(x);
        f(x) } call(`fn(T) -> T`, `T`) }",
    ),
    (
        "T",
        "{ let own = middle(&`ref [T; 3]`[1..]);
        fn middle(items: &[T]) -> T { items[items.len() / 2] } own }",
    ),
    (
        "Int",
        "{ let mut x0 = `Int`; let mut own = move || { x0 = x0 * 3 + 1; x0 }; own();
        let mut copy = own; own() + own() * 5 + copy() * 7 + x0 }",
    ),
    ("Int", "{ let add = |by: Int| move |it: Int| it * 3 + by; add(`Int`)(`Int`) }"),
    ("Int", "{ let own = Int::`wrapping_sub|min`; own(`known Int`, `known Int`) }"),
    (
        "Int",
        "{ let find = |limit: Int| { for it in 0..5 { if it * it > limit { return it; } } limit };
        find(`Int` % 20) * 7 + find(`Int`) }",
    ),
];
