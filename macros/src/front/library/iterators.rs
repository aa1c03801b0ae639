//! `Iterator`'s methods. See `iterator` for the two forms that an adapter can take.

use super::Definitions;

/// The adapters of a counted iterator that give another.
pub const COUNTED_ADAPTERS: Definitions = definitions! {
    fn enumerate(self) { counted(self.any, self.last, |i| (i.position(), (self.item)(i))) }
    fn map(self, f) { counted(self.any, self.last, |i| f((self.item)(i))) }
    fn rev(self) { counted(self.any, self.last, |i| (self.item)(self.last - i)) }

    fn skip(self, n: usize) {
        counted(self.any && self.last.position() >= n, self.last - n as _, |i| (self.item)(i + n as _))
    }
    fn step_by(self, step: usize) {
        let step = step.max(1);
        counted(self.any, self.last.strides(step), |i| (self.item)(i * step as _))
    }
    fn take(self, n: usize) { counted(self.any && n > 0, self.last.at_most(n - 1), self.item) }
    fn zip(self, other) {
        let last = self.last.at_most(other.last.position());
        counted(self.any && other.any, last, |i| ((self.item)(i), (other.item)(i.position() as _)))
    }
};

/// The adapters of any iterator. Each sets up its state and returns its step, which may be run
/// again from the top by a `continue` in the `pull` that it begins with.
pub const ADAPTERS: Definitions = definitions! {
    fn chain(mut self, mut other) {
        let mut is_first = true;
        || {
            if is_first {
                if let Some(item) = self.next() { return item; }
                is_first = false;
            }
            pull(other)
        }
    }
    fn cycle(self) {
        let (items, mut turn) = (repeatable(|| self), zero());
        || {
            if !items.any { break; }
            same_type(turn, items.last);
            let at = turn;
            turn = if at == items.last { 0 } else { at + 1 };
            (items.item)(at)
        }
    }
    fn enumerate(mut self) {
        let mut count = 0_usize;
        || { let item = pull(self); count += 1; (count - 1, item) }
    }
    fn filter(mut self, f) { || { let item = pull(self); if !f(&item) { continue; } item } }
    fn filter_map(mut self, f) { || { let Some(item) = f(pull(self)) else { continue }; item } }
    // The inner iterator cannot be stored, so it is made again for each of its items.
    fn flat_map(mut self, f) {
        let (mut outer, mut turn, mut more) = (zero(), zero(), false);
        || {
            if !more { outer = pull(self); turn = 0; }
            let inner = repeatable(|| f(outer));
            let at = turn;
            more = inner.any && at != inner.last;
            turn += 1;
            if !inner.any { continue; }
            (inner.item)(at)
        }
    }
    fn flatten(self) { let mut items = self.flat_map(|item| item); || pull(items) }
    fn inspect(mut self, f) { || { let item = pull(self); f(&item); item } }
    fn map(mut self, f) { || f(pull(self)) }
    fn map_while(mut self, f) { || { let Some(item) = f(pull(self)) else { break }; item } }
    fn scan(mut self, mut state, f) {
        || { let Some(item) = f(&mut state, pull(self)) else { break }; item }
    }
    fn skip(mut self, mut n: usize) { || { let item = pull(self); if n > 0 { n -= 1; continue; } item } }
    fn skip_while(mut self, f) {
        let mut skips = true;
        || {
            let item = pull(self);
            if skips && f(&item) { continue; }
            skips = false;
            item
        }
    }
    fn step_by(mut self, step: usize) {
        let mut gap = 0_usize;
        || {
            let item = pull(self);
            if gap > 0 { gap -= 1; continue; }
            gap = step.max(1) - 1;
            item
        }
    }
    fn take(mut self, mut n: usize) {
        || {
            if n == 0 { break; }
            let item = pull(self);
            n -= 1;
            item
        }
    }
    fn take_while(mut self, f) {
        let mut is_over = false;
        || {
            if is_over { break; }
            let item = pull(self);
            if !f(&item) { is_over = true; break; }
            item
        }
    }
    fn zip(mut self, mut other) { || (pull(self), pull_alone(other)) }
};

pub const CONSUMERS: Definitions = definitions! {
    fn for_each(self, f) { for item in self { f(item); } }
    fn fold(self, mut total, f) { for item in self { total = f(total, item); } total }
    fn fold_unordered(self, mut total, f) {
        for mut item in self { if combines(total, item) { total = f(total, item); } }
        total
    }
    fn reduce(self, f) {
        let mut total = None;
        for item in self {
            same_type(total, Some(item));
            total = Some(if total.is_some { f(total.value, item) } else { item });
        }
        total
    }
    fn sum(self) { let mut sum = zero().empty_sum(); for item in self { sum += item; } sum }
    fn product(self) { let mut all = zero().empty_product(); for item in self { all *= item; } all }
    fn count(self) { let mut count = 0_usize; for _ in self { count += 1; } count }
    fn last(self) { let mut last = None; for item in self { last = Some(item); } last }
    fn len(&self) { if self.any { self.last.position() + 1 } else { 0 } }

    fn max(self) { extremum(self, |a, b| a.max(b)) }
    fn min(self) { extremum(self, |a, b| a.min(b)) }
    fn max_by(self, f) { self.reduce(|a, b| if f(&a, &b).is_gt() { a } else { b }) }
    fn min_by(self, f) { self.reduce(|a, b| if f(&a, &b).is_gt() { b } else { a }) }
    fn max_by_key(self, f) { self.map(|it| (f(&it), it)).max_by(|a, b| a.0.cmp(&b.0)).map(|it| it.1) }
    fn min_by_key(self, f) { self.map(|it| (f(&it), it)).min_by(|a, b| a.0.cmp(&b.0)).map(|it| it.1) }

    fn any(&mut self, f) {
        let mut any = false;
        for item in self { if f(item) { any = true; break; } }
        any
    }
    fn all(&mut self, f) { !self.any(|item| !f(item)) }
    fn next(&mut self) { let mut first = None; for item in self { first = Some(item); break; } first }
    fn next_back(&mut self) { self.rev().next() }
    fn nth(&mut self, n: usize) { self.skip(n).next() }
    fn find(&mut self, f) { self.filter(f).next() }
    fn rfind(&mut self, f) { self.rev().find(f) }
    fn find_map(&mut self, f) { self.filter_map(f).next() }
    fn position(&mut self, f) { self.enumerate().find_map(|(at, item)| f(item).then_some(at)) }
    fn rposition(&mut self, f) { self.enumerate().rev().find_map(|(at, item)| f(item).then_some(at)) }
};
