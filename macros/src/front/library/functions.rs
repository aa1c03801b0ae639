//! Free functions.

use super::Definitions;

/// The module of each of the [`FUNCTIONS`].
const MODULES: [(&str, &[&str]); 4] = [
    ("mem", &["replace", "swap", "take"]),
    ("cmp", &["max", "min"]),
    ("array", &["from_fn"]),
    ("iter", &["once", "repeat", "successors", "zip"]),
];

/// The module and name of the standard function that `path` is spelled like.
pub fn standard_function(path: &syn::Path) -> Option<(&'static str, &'static str)> {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let (name, parent) = (names.next()?, names.next());
    let modules = MODULES.into_iter().filter(|(module, _)| parent.is_none_or(|it| it == module));
    modules
        .flat_map(|(module, all)| all.iter().map(move |it| (module, *it)))
        .find(|it| name == it.1)
}

pub const FUNCTIONS: Definitions = definitions! {
    fn replace(place, value) { let old = *place; *place = value; old }
    fn swap(a, b) { let old = *a; *a = *b; *b = old; }
    fn take(place) { let old = *place; *place = default(); old }

    fn max(a, b) { a.max(b) }
    fn min(a, b) { a.min(b) }

    fn from_fn(f) {
        let mut array: [_; _] = zero();
        for (index, item) in array.iter_mut().enumerate() { *item = f(index); }
        array
    }

    fn once(item) { counted(true, 0_u32, |_| item) }
    fn repeat(item) { counted(true, !0_usize, |_| item) }
    fn successors(mut next, f) {
        started(|| {
            let Some(item) = next else { break };
            next = f(&item);
            item
        })
    }
    fn zip(a, b) { a.into_iter().zip(b) }
};

/// What the other definitions call, and the lowering of some syntax.
pub const HELPERS: Definitions = definitions! {
    fn filled(mut array, item) { array.fill(item); array }
    fn copied(mut array, table: &[_]) {
        for (item, entry) in array.iter_mut().zip(table) { *item = entry; }
        array
    }
    fn equal(a, b) { a.iter().zip(b.iter()).all(|(a, b)| a == b) }

    fn subslice(slice, start: usize, end: usize) {
        if start > end || end > slice.len() { panic() }
        view(slice, start as u32, (end - start) as u32)
    }

    fn chunks(slice, size: usize) {
        if size == 0 { panic() }
        let size = size.min(slice.len()).max(1) as u32;
        let chunk = |at| view(slice, at * size, (slice.len - at * size).min(size));
        counted(slice.len > 0, (slice.len - 1) / size, chunk)
    }
    fn whole_chunks(slice, size: usize) {
        if size == 0 { panic() }
        let chunk = |at| view(slice, at * size as u32, size as u32);
        counted(size <= slice.len(), slice.len / size as u32 - 1, chunk)
    }

    // `try_into`, whose `Result` is held as an `Option`.
    fn fitted(number) {
        let converted = number as _;
        option(number == converted as _ && (number < 0) == (converted < 0), converted)
    }
    fn slice_to_array(slice) {
        let array: [_; _] = zero();
        option(array.len() == slice.len(), copied(array, slice))
    }

    // Equal items are alike in every way, so they can be compared in any order.
    fn extremum(items, f) {
        items.map(|item| Some(item)).fold_unordered(None, |a, b| {
            same_type(a, b);
            option(a.is_some | b.is_some, f(a.unwrap_or(b.value), b.unwrap_or(a.value)))
        })
    }

    fn unless_overflow((value, overflows)) { option(!overflows, value) }

    // Pulls in a loop of its own, so that an item which is filtered out repeats no earlier pull.
    fn pull_next(iterator) {
        let Some(item) = iterator.next() else { break };
        item
    }
};
