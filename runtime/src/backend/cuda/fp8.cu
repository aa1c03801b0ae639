// The 8-bit floats, as in `base/fp8.rs`. Each is read as an f16, which has room for all its values.

KW_INLINE float kw_decode_f8e5m2(unsigned bits) { return kw_decode_f16(bits << 8); }

KW_INLINE float kw_decode_f8e4m3(unsigned bits) {
    const unsigned size = bits & 0x7f;
    return kw_decode_f16((bits & 0x80) << 8 | (size == 0x7f ? 0x7e00 : size << 7)) * 256.0f;
}

KW_INLINE unsigned kw_encode_fp8(float value, unsigned mantissa_bits, unsigned rebias, unsigned greatest) {
    const unsigned size = __float_as_uint(fabsf(value)), dropped = 23 - mantissa_bits;
    const unsigned rounded = size + (1u << (dropped - 1)) - 1 + (size >> dropped & 1);
    const unsigned normal = min((rounded - (rebias << 23)) >> dropped, greatest);
    const unsigned base = (rebias + 1 + dropped) << 23;
    const unsigned subnormal = __float_as_uint(fabsf(value) + __uint_as_float(base)) - base;
    return (isnan(value) ? 0x7f : size >> 23 <= rebias ? subnormal : normal) | (__float_as_uint(value) >> 24 & 0x80);
}

KW_INLINE unsigned kw_encode_f8e4m3(float value) { return kw_encode_fp8(value, 3, 120, 0x7e); }
KW_INLINE unsigned kw_encode_f8e5m2(float value) { return kw_encode_fp8(value, 2, 112, 0x7c); }

