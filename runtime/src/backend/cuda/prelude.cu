// What the generated code calls. It includes no header, since NVRTC may come without any.

#define KW_INLINE __device__ __forceinline__

typedef unsigned long long kw_Size;

template <int N> struct kw_Words {
    unsigned word[N];
    KW_INLINE unsigned& operator[](int index) { return word[index]; }
};

typedef kw_Words<KW_TOTAL_WORDS> kw_TotalWords;

// One tensor of the list.
struct kw_Row {
    kw_Size len;
    kw_Size tensor;
    // Where the totals of its chunks go.
    kw_Size first_total;
    kw_Size address[KW_STREAMS];
};

struct kw_Launch {
    // Each row's first block, and then the rows. A list of one is in `only` instead.
    const kw_Size* table;
    kw_Size rows;
    kw_Size rounds;
    // The chunks of the whole reduction, or 0 if each tensor has a result of its own.
    kw_Size all_chunks;
    unsigned* chunk_totals;
    // For each result, the chunks that are done. The last one sets it back to 0.
    unsigned* arrivals;
    kw_TotalWords* results;
    kw_Row only;
    unsigned arguments[KW_ARGUMENT_WORDS];
};

// Telling the compiler that an address is global memory gives it cheaper instructions.
template <class T> KW_INLINE T* kw_global(kw_Size address) {
    return static_cast<T*>(__cvta_global_to_generic(address));
}

KW_INLINE unsigned kw_argument(kw_Launch launch, unsigned at) { return launch.arguments[at]; }

// A word of the value whose address is among the arguments.
KW_INLINE unsigned kw_fetch(kw_Launch launch, unsigned at, unsigned word) {
    const kw_Size address = launch.arguments[at] | kw_Size(launch.arguments[at + 1]) << 32;
    return kw_global<unsigned>(address)[word];
}

KW_INLINE unsigned kw_index(kw_Row, kw_Size at) { return unsigned(at); }

// Moves BYTES between memory and the low end of some words, in one access where it can.
template <int BYTES> struct kw_Access {
    struct alignas(BYTES % 16 == 0 ? 16 : BYTES % 8 == 0 ? 8 : 4) Memory { kw_Words<BYTES / 4> words; };
    static KW_INLINE kw_Words<BYTES / 4> load(kw_Size address) {
        const Memory memory = *kw_global<Memory>(address);
        return memory.words;
    }
    static KW_INLINE void store(kw_Size address, kw_Words<BYTES / 4> words) {
        *kw_global<Memory>(address) = Memory{words};
    }
};

template <class Memory> struct kw_NarrowAccess {
    static KW_INLINE kw_Words<1> load(kw_Size address) { return {{*kw_global<Memory>(address)}}; }
    static KW_INLINE void store(kw_Size address, kw_Words<1> words) { *kw_global<Memory>(address) = words[0]; }
};

template <> struct kw_Access<1> : kw_NarrowAccess<unsigned char> {};
template <> struct kw_Access<2> : kw_NarrowAccess<unsigned short> {};

KW_INLINE unsigned kw_bits(unsigned word, unsigned shift, unsigned bits) {
    return word >> shift & 0xffffffffu >> (32 - bits);
}

KW_INLINE unsigned kw_with_bits(unsigned word, unsigned value, unsigned shift, unsigned bits) {
    const unsigned mask = 0xffffffffu >> (32 - bits) << shift;
    return (word & ~mask) | (value << shift & mask);
}

KW_INLINE float kw_decode_f32(unsigned bits) { return __uint_as_float(bits); }
KW_INLINE float kw_decode_bf16(unsigned bits) { return __uint_as_float(bits << 16); }
KW_INLINE unsigned kw_decode_u32(unsigned bits) { return bits; }
KW_INLINE unsigned kw_decode_u16(unsigned bits) { return bits; }
KW_INLINE unsigned kw_decode_u8(unsigned bits) { return bits; }
KW_INLINE int kw_decode_i32(unsigned bits) { return int(bits); }
KW_INLINE int kw_decode_i16(unsigned bits) { return short(bits); }
KW_INLINE int kw_decode_i8(unsigned bits) { return (signed char)bits; }
KW_INLINE bool kw_decode_bool(unsigned bits) { return bits != 0; }

KW_INLINE float kw_decode_f16(unsigned bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return value;
}

KW_INLINE unsigned kw_encode_f32(float value) { return __float_as_uint(value); }
KW_INLINE unsigned kw_encode_u32(unsigned value) { return value; }
KW_INLINE unsigned kw_encode_u16(unsigned value) { return value; }
KW_INLINE unsigned kw_encode_u8(unsigned value) { return value; }
KW_INLINE unsigned kw_encode_i32(int value) { return unsigned(value); }
KW_INLINE unsigned kw_encode_i16(int value) { return unsigned(value); }
KW_INLINE unsigned kw_encode_i8(int value) { return unsigned(value); }
KW_INLINE unsigned kw_encode_bool(bool value) { return value; }

KW_INLINE unsigned kw_encode_f16(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

KW_INLINE unsigned kw_encode_bf16(float value) {
    const unsigned bits = __float_as_uint(value);
    return isnan(value) ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

KW_INLINE float kw_sum_f32(float a, float b) { return a + b; }
KW_INLINE unsigned kw_sum_u32(unsigned a, unsigned b) { return a + b; }
KW_INLINE int kw_sum_i32(int a, int b) { return int(unsigned(a) + unsigned(b)); }
KW_INLINE float kw_greatest_f32(float a, float b) { return a > b || isnan(a) ? a : b; }
KW_INLINE unsigned kw_greatest_u32(unsigned a, unsigned b) { return max(a, b); }
KW_INLINE int kw_greatest_i32(int a, int b) { return max(a, b); }
KW_INLINE bool kw_greatest_bool(bool a, bool b) { return a || b; }
KW_INLINE float kw_least_f32(float a, float b) { return a < b || isnan(a) ? a : b; }
KW_INLINE unsigned kw_least_u32(unsigned a, unsigned b) { return min(a, b); }
KW_INLINE int kw_least_i32(int a, int b) { return min(a, b); }
KW_INLINE bool kw_least_bool(bool a, bool b) { return a && b; }

