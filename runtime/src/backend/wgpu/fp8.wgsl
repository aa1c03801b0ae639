// The 8-bit floats, as in `base/fp8.rs`.

fn kw_decode_f8e5m2(bits: u32) -> f32 { return kw_widen_f16(bits << 8u); }

fn kw_decode_f8e4m3(bits: u32) -> f32 {
    let size = bits & 0x7fu;
    let wide = select((size << 20u) + (120u << 23u), bitcast<u32>(f32(size) * 0x1p-9f), size < 8u);
    return bitcast<f32>(select(wide, 0x7fc00000u, size == 0x7fu) | ((bits & 0x80u) << 24u));
}

// WGSL's addition may round either way, so subnormals are rounded with integers too.
fn kw_encode_fp8(value: f32, mantissa_bits: u32, rebias: u32, greatest: u32) -> u32 {
    let size = bitcast<u32>(value) & 0x7fffffffu;
    let dropped = 23u - mantissa_bits;
    let normal = min(kw_round_off(size - (rebias << 23u), dropped), greatest);
    let subnormal = kw_round_off((size & 0x7fffffu) | 0x800000u, clamp(rebias + 1u + dropped - (size >> 23u), 1u, 25u));
    let narrow = select(select(normal, subnormal, (size >> 23u) <= rebias), 0x7fu, kw_holds_nan(value));
    return narrow | ((bitcast<u32>(value) >> 24u) & 0x80u);
}

fn kw_encode_f8e4m3(value: f32) -> u32 { return kw_encode_fp8(value, 3u, 120u, 0x7eu); }

fn kw_encode_f8e5m2(value: f32) -> u32 { return kw_encode_fp8(value, 2u, 112u, 0x7cu); }

