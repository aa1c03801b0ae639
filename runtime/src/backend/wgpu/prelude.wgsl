// What the generated code calls.

alias kw_Size = u32;
alias kw_TotalWords = array<u32, KW_TOTAL_WORDS>;

// A place in memory: the index of a window, and a byte offset in it.
alias kw_Place = vec2<u32>;

// The header, then each row's first workgroup, then the rows.
@group(0) @binding(0) var<storage, read> kw_table: array<u32>;

$records$fn kw_place(at: u32) -> vec2<u32> { return vec2(kw_table[at], kw_table[at + 1u]); }

fn kw_argument(launch: kw_Launch, at: u32) -> u32 { return kw_table[KW_FIRST_ARGUMENT + at]; }

// A word of one of the values, each of `words`, whose place is among the arguments.
fn kw_fetch(launch: kw_Launch, at: u32, value: u32, words: u32, word: u32) -> u32 {
    let place = kw_place(KW_FIRST_ARGUMENT + at);
    return kw_read_value(place.x, place.y / 4u + value * words + word);
}

fn kw_store_value(place: kw_Place, at: u32, word: u32) { kw_write_value(place.x, place.y / 4u + at, word); }

fn kw_index32(row: kw_Row, at: u32) -> u32 { return row.first_index.x + at; }
fn kw_index64(row: kw_Row, at: u32) -> vec2<u32> { return kw_sum_u64(row.first_index, vec2(at, 0u)); }

fn kw_load_word(place: kw_Place, offset: u32) -> u32 { return kw_read(place.x, (place.y + offset) / 4u); }

fn kw_store_word(place: kw_Place, offset: u32, word: u32) { kw_write(place.x, (place.y + offset) / 4u, word); }

fn kw_load_four(place: kw_Place, offset: u32) -> vec4<u32> { return kw_read_four(place.x, (place.y + offset) / 4u); }

fn kw_store_four(place: kw_Place, offset: u32, words: vec4<u32>) { kw_write_four(place.x, (place.y + offset) / 4u, words); }

// For an element narrower than a word. The bits above it are a neighbour's.
fn kw_load_narrow(place: kw_Place, offset: u32) -> u32 {
    return kw_load_word(place, offset) >> ((place.y + offset) % 4u * 8u);
}

fn kw_store_narrow(place: kw_Place, offset: u32, value: u32, bits: u32) {
    let shift = (place.y + offset) % 4u * 8u;
    let mask = ((1u << bits) - 1u) << shift;
    kw_write_masked(place.x, (place.y + offset) / 4u, (value << shift) & mask, mask);
}

fn kw_bits(word: u32, shift: u32, bits: u32) -> u32 { return (word >> shift) & (0xffffffffu >> (32u - bits)); }

fn kw_with_bits(word: u32, value: u32, shift: u32, bits: u32) -> u32 {
    let mask = (0xffffffffu >> (32u - bits)) << shift;
    return (word & ~mask) | ((value << shift) & mask);
}

fn kw_decode_f32(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn kw_decode_u32(bits: u32) -> u32 { return bits; }
fn kw_decode_i32(bits: u32) -> i32 { return i32(bits); }
fn kw_decode_i16(bits: u32) -> i32 { return i32(bits << 16u) >> 16u; }
fn kw_decode_i8(bits: u32) -> i32 { return i32(bits << 24u) >> 24u; }
fn kw_decode_bool(bits: u32) -> bool { return bits != 0u; }

fn kw_encode_f32(value: f32) -> u32 { return bitcast<u32>(value); }
fn kw_encode_u32(value: u32) -> u32 { return value; }
fn kw_encode_i32(value: i32) -> u32 { return u32(value); }
fn kw_encode_bool(value: bool) -> u32 { return u32(value); }

// Selects between bits, which a driver cannot turn into a `max` that drops the NaN.
fn kw_prefer(a: f32, b: f32, a_wins: bool) -> f32 {
    let keeps_a = kw_holds_nan(a) | (a_wins & !kw_holds_nan(b));
    return bitcast<f32>(select(bitcast<u32>(b), bitcast<u32>(a), keeps_a));
}

fn kw_sum_f32(a: f32, b: f32) -> f32 { return a + b; }
fn kw_sum_u32(a: u32, b: u32) -> u32 { return a + b; }
fn kw_sum_i32(a: i32, b: i32) -> i32 { return a + b; }
fn kw_greatest_f32(a: f32, b: f32) -> f32 { return kw_prefer(a, b, a > b); }
fn kw_greatest_u32(a: u32, b: u32) -> u32 { return max(a, b); }
fn kw_greatest_i32(a: i32, b: i32) -> i32 { return max(a, b); }
fn kw_greatest_bool(a: bool, b: bool) -> bool { return a || b; }
fn kw_least_f32(a: f32, b: f32) -> f32 { return kw_prefer(a, b, a < b); }
fn kw_least_u32(a: u32, b: u32) -> u32 { return min(a, b); }
fn kw_least_i32(a: i32, b: i32) -> i32 { return min(a, b); }
fn kw_least_bool(a: bool, b: bool) -> bool { return a && b; }

// A `usize` is two words, the low one first.
fn kw_decode_u64(low: u32, high: u32) -> vec2<u32> { return vec2(low, high); }
fn kw_encode_u64(value: vec2<u32>) -> u32 { return value.x; }
fn kw_encode_high_u64(value: vec2<u32>) -> u32 { return value.y; }
fn kw_below(a: vec2<u32>, b: vec2<u32>) -> bool { return select(a.y, a.x, a.y == b.y) < select(b.y, b.x, a.y == b.y); }
fn kw_sum_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a + b + vec2(0u, u32(a.x + b.x < a.x)); }
fn kw_greatest_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, kw_below(a, b)); }
fn kw_least_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(b, a, kw_below(a, b)); }

