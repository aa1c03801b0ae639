//! `Option`'s methods. Its fields are `is_some` and `value`.

use super::Definitions;

pub const OPTIONS: Definitions = definitions! {
    fn is_some(&self) { self.is_some }
    fn is_none(&self) { !self.is_some }
    fn is_some_and(self, f) { self.is_some && f(self.value) }
    fn is_none_or(self, f) { !self.is_some || f(self.value) }

    fn unwrap(self) { if !self.is_some { panic() } self.value }
    fn expect(self, _) { self.unwrap() }
    fn unwrap_or(self, other) { if self.is_some { self.value } else { other } }
    fn unwrap_or_else(self, f) { if self.is_some { self.value } else { f() } }
    fn unwrap_or_default(self) { self.unwrap_or(default()) }

    fn map(self, f) { if self.is_some { Some(f(self.value)) } else { None } }
    fn map_or(self, other, f) { if self.is_some { f(self.value) } else { other } }
    fn map_or_else(self, other, f) { if self.is_some { f(self.value) } else { other() } }
    fn inspect(self, f) { if self.is_some { f(self.value); } self }
    fn filter(self, f) { option(self.is_some && f(self.value), self.value) }
    fn flatten(self) { self.unwrap_or(None) }

    fn and(self, other) { if self.is_some { other } else { None } }
    fn and_then(self, f) { if self.is_some { f(self.value) } else { None } }
    fn or(self, other) { if self.is_some { self } else { other } }
    fn or_else(self, f) { if self.is_some { self } else { f() } }
    fn xor(self, other) { option(self.is_some != other.is_some, self.or(other).value) }
    fn zip(self, other) { option(self.is_some && other.is_some, (self.value, other.value)) }
    fn unzip(self) { (option(self.is_some, self.value.0), option(self.is_some, self.value.1)) }

    // Those of the `Result` that `try_from` gives.
    fn ok(self) { self }
    fn is_ok(&self) { self.is_some }
    fn is_err(&self) { !self.is_some }
    fn is_ok_and(self, f) { self.is_some_and(f) }

    // Shared references are erased.
    fn as_ref(&self) { self }
    fn cloned(self) { self }
    fn copied(self) { self }
    fn iter(&self) { counted(self.is_some, 0_u32, |_| self.value) }

    fn take(&mut self) { let old = *self; *self = None; old }
    fn replace(&mut self, value) { let old = *self; *self = Some(value); old }
    fn insert(&mut self, value) { *self = Some(value); &mut self.value }
    fn get_or_insert(&mut self, value) { self.get_or_insert_with(|| value) }
    fn get_or_insert_with(&mut self, f) { if !self.is_some { *self = Some(f()); } &mut self.value }
};
