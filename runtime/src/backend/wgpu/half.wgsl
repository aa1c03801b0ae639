// The 16-bit floats.

fn kw_holds_nan(value: f32) -> bool { return (bitcast<u32>(value) & 0x7fffffffu) > 0x7f800000u; }

// Drops the low `shift` bits, rounding to nearest and ties to even.
fn kw_round_off(bits: u32, shift: u32) -> u32 {
    return (bits + (1u << (shift - 1u)) - 1u + ((bits >> shift) & 1u)) >> shift;
}

// The nearest bf16 is in the upper half of the result.
fn kw_round_to_bf16(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return select(bits + 0x7fffu + ((bits >> 16u) & 1u), 0x7fc00000u, kw_holds_nan(value));
}

fn kw_encode_bf16(value: f32) -> u32 { return kw_round_to_bf16(value) >> 16u; }

fn kw_encode_f16(value: f32) -> u32 {
    let size = bitcast<u32>(value) & 0x7fffffffu;
    let normal = min(kw_round_off(size - 0x38000000u, 13u), 0x7c00u);
    let subnormal = kw_round_off((size & 0x7fffffu) | 0x800000u, clamp(126u - (size >> 23u), 1u, 25u));
    let narrow = select(select(normal, subnormal, size < 0x38800000u), 0x7e00u, kw_holds_nan(value));
    return narrow | ((bitcast<u32>(value) >> 16u) & 0x8000u);
}

fn kw_widen_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let rebias = select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let wide = select((size << 13u) + rebias, bitcast<u32>(f32(size) * 0x1p-24f), size < 0x400u);
    return bitcast<f32>(wide | ((bits & 0x8000u) << 16u));
}

// WGSL lets its own conversions flush subnormals, round either way and mishandle overflow. They are
// used only where a probe has found them equal to those above.
fn kw_decode_f16(bits: u32) -> f32 {
    if KW_CONVERTS_F16 { return unpack2x16float(bits).x; }
    return kw_widen_f16(bits);
}

fn kw_encode_two_f16(low: f32, high: f32) -> u32 {
    if KW_CONVERTS_F16 { return pack2x16float(vec2(low, high)); }
    return kw_encode_f16(low) | (kw_encode_f16(high) << 16u);
}

fn kw_decode_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }

fn kw_encode_two_bf16(low: f32, high: f32) -> u32 {
    return kw_encode_bf16(low) | (kw_round_to_bf16(high) & 0xffff0000u);
}

fn kw_decode_bf16truncated(bits: u32) -> f32 { return kw_decode_bf16(bits); }

fn kw_encode_bf16truncated(value: f32) -> u32 { return bitcast<u32>(value) >> 16u; }

fn kw_encode_two_bf16truncated(low: f32, high: f32) -> u32 {
    return (bitcast<u32>(low) >> 16u) | (bitcast<u32>(high) & 0xffff0000u);
}
