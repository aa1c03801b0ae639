//! The numbers' methods that take or give an `Option`, an `Ordering`, an array or a closure.
//!
//! An associated function gets a value of its type first, as `like`.

use super::Definitions;

pub const INTEGERS: Definitions = definitions! {
    fn checked_add(self, b) { unless_overflow(self.overflowing_add(b)) }
    fn checked_sub(self, b) { unless_overflow(self.overflowing_sub(b)) }
    fn checked_mul(self, b) { unless_overflow(self.overflowing_mul(b)) }
    fn checked_neg(self) { unless_overflow(self.overflowing_neg()) }
    fn checked_abs(self) { unless_overflow(self.overflowing_abs()) }
    fn checked_pow(self, b) { unless_overflow(self.overflowing_pow(b)) }
    fn checked_shl(self, b) { unless_overflow(self.overflowing_shl(b)) }
    fn checked_shr(self, b) { unless_overflow(self.overflowing_shr(b)) }
    fn checked_add_signed(self, b) { unless_overflow(self.overflowing_add_signed(b)) }
    fn checked_sub_signed(self, b) { unless_overflow(self.overflowing_sub_signed(b)) }
    fn checked_add_unsigned(self, b) { unless_overflow(self.overflowing_add_unsigned(b)) }
    fn checked_sub_unsigned(self, b) { unless_overflow(self.overflowing_sub_unsigned(b)) }
    fn checked_div(self, b) { unless_overflow(self.overflowing_div(b)).filter(|_| b != 0) }
    fn checked_rem(self, b) { unless_overflow(self.overflowing_rem(b)).filter(|_| b != 0) }
    fn checked_div_euclid(self, b) { self.checked_div(b).map(|_| self.div_euclid(b)) }
    fn checked_rem_euclid(self, b) { self.checked_rem(b).map(|_| self.rem_euclid(b)) }
    fn checked_isqrt(self) { option(self >= 0, self.isqrt()) }
    fn checked_ilog2(self) { option(self > 0, self.ilog2()) }
    fn checked_ilog10(self) { option(self > 0, self.ilog10()) }
    fn checked_ilog(self, base) { option(self > 0 && base > 1, self.ilog(base)) }
    fn checked_next_power_of_two(self) { let next = self.next_power_of_two(); option(next != 0, next) }
    fn checked_next_multiple_of(self, b) {
        let next = self.next_multiple_of(b);
        option(b != 0 && next >= self, next)
    }

    fn try_from(like, number) { let fitted = fitted(number); same_type(fitted.value, like); fitted }

    fn cmp(&self, other) { ordering((self > other) as i32 - (self < other) as i32) }
    fn partial_cmp(&self, other) { Some(self.cmp(other)) }

    fn to_le_bytes(self) {
        let mut bytes = bytes_of(self);
        for (at, byte) in bytes.iter_mut().enumerate() { *byte = (self >> 8 * at as u32) as u8; }
        bytes
    }
    fn to_ne_bytes(self) { self.to_le_bytes() }
    fn to_be_bytes(self) { self.swap_bytes().to_le_bytes() }
    fn from_le_bytes(like, bytes) {
        same_type(bytes, bytes_of(like));
        bytes.iter().rev().fold(like, |high, byte| high.unbounded_shl(8) | byte as _)
    }
    fn from_ne_bytes(like, bytes) { like.from_le_bytes(bytes) }
    fn from_be_bytes(like, bytes) { like.from_le_bytes(bytes).swap_bytes() }

    fn is_ascii(&self) { self < 0x80_u8 }
    fn is_ascii_digit(&self) { self - b'0' < 10 }
    fn is_ascii_lowercase(&self) { self - b'a' < 26 }
    fn is_ascii_uppercase(&self) { self - b'A' < 26 }
    fn is_ascii_alphabetic(&self) { self.is_ascii_lowercase() || self.is_ascii_uppercase() }
    fn is_ascii_alphanumeric(&self) { self.is_ascii_alphabetic() || self.is_ascii_digit() }
    fn is_ascii_hexdigit(&self) { self.is_ascii_digit() || (self | 0x20) - b'a' < 6 }
    fn is_ascii_whitespace(&self) { self == b' ' || (self - b'\t' < 5 && self != 0x0b) }
    fn to_ascii_lowercase(&self) { self | (self.is_ascii_uppercase() as u8) << 5 }
    fn to_ascii_uppercase(&self) { self ^ (self.is_ascii_lowercase() as u8) << 5 }
};

pub const FLOATS: Definitions = definitions! {
    fn partial_cmp(&self, other) {
        option(self <= other || self >= other, ordering((self > other) as i32 - (self < other) as i32))
    }
    fn total_cmp(&self, other) { same_type(self, other); self.total_order().cmp(other.total_order()) }

    fn to_le_bytes(self) { self.to_bits().to_le_bytes() }
    fn to_ne_bytes(self) { self.to_bits().to_ne_bytes() }
    fn to_be_bytes(self) { self.to_bits().to_be_bytes() }
    fn from_le_bytes(like, bytes) { like.with_bits(like.to_bits().from_le_bytes(bytes)) }
    fn from_ne_bytes(like, bytes) { like.with_bits(like.to_bits().from_ne_bytes(bytes)) }
    fn from_be_bytes(like, bytes) { like.with_bits(like.to_bits().from_be_bytes(bytes)) }
};

pub const BOOLS: Definitions = definitions! {
    fn then(self, f) { if self { Some(f()) } else { None } }
    fn then_some(self, value) { option(self, value) }
    fn cmp(&self, other) { ordering(self as i32 - other as i32) }
    fn partial_cmp(&self, other) { Some(self.cmp(other)) }
};

pub const ORDERINGS: Definitions = definitions! {
    fn is_eq(self) { self as i32 == 0 }
    fn is_ne(self) { self as i32 != 0 }
    fn is_lt(self) { (self as i32) < 0 }
    fn is_le(self) { self as i32 <= 0 }
    fn is_gt(self) { self as i32 > 0 }
    fn is_ge(self) { self as i32 >= 0 }
    fn reverse(self) { ordering(-(self as i32)) }
    fn then(self, other) { self.then_with(|| other) }
    fn then_with(self, f) { if self.is_eq() { f() } else { self } }
};
