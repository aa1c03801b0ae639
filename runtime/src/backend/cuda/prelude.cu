// What the generated code calls. It includes no header, since NVRTC may come without any.

#define KW_INLINE __device__ __forceinline__

typedef unsigned long long kw_Size;

template <int N> struct kw_Words {
    unsigned word[N];
    KW_INLINE unsigned& operator[](int index) { return word[index]; }
};

typedef kw_Words<KW_TOTAL_WORDS> kw_TotalWords;

$records$// Telling the compiler that an address is global memory gives it cheaper instructions.
template <class T> KW_INLINE T* kw_global(kw_Size address) {
    return static_cast<T*>(__cvta_global_to_generic(address));
}

KW_INLINE unsigned kw_argument(kw_Launch launch, unsigned at) { return launch.arguments[at]; }

// A word of one of the values, each of `words`, whose address is among the arguments.
KW_INLINE unsigned kw_fetch(kw_Launch launch, unsigned at, unsigned value, unsigned words, unsigned word) {
    const kw_Size address = launch.arguments[at] | kw_Size(launch.arguments[at + 1]) << 32;
    return kw_global<unsigned>(address + kw_Size(value) * (4 * words))[word];
}

KW_INLINE unsigned kw_index32(kw_Row, kw_Size at) { return unsigned(at); }
KW_INLINE kw_Size kw_index64(kw_Row, kw_Size at) { return at; }

// Moves BYTES between memory and the low end of some words, in one access where it can.
template <int BYTES> struct kw_Access {
    struct alignas(BYTES % 16 == 0 ? 16 : BYTES % 8 == 0 ? 8 : 4) Memory { kw_Words<BYTES / 4> words; };
    static KW_INLINE kw_Words<BYTES / 4> load(kw_Size address) {
        const Memory memory = *kw_global<Memory>(address);
        return memory.words;
    }
    static KW_INLINE void store(kw_Size address, kw_Words<BYTES / 4> words) {
        // Left to itself, the compiler splits the store if a branch lies between the words, as in a square root.
        if constexpr (BYTES == 16) {
            asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                         ::"l"(address), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
        } else {
            *kw_global<Memory>(address) = Memory{words};
        }
    }
};

template <class Memory> struct kw_NarrowAccess {
    static KW_INLINE kw_Words<1> load(kw_Size address) { return {{*kw_global<Memory>(address)}}; }
    static KW_INLINE void store(kw_Size address, kw_Words<1> words) { *kw_global<Memory>(address) = words[0]; }
};

template <> struct kw_Access<1> : kw_NarrowAccess<unsigned char> {};
template <> struct kw_Access<2> : kw_NarrowAccess<unsigned short> {};

// A byte moves in one instruction, which the compiler does not find from shifts and masks.
KW_INLINE unsigned kw_bits(unsigned word, unsigned shift, unsigned bits) {
    if (bits == 8) return __byte_perm(word, 0, 0x4440 + shift / 8);
    return word >> shift & 0xffffffffu >> (32 - bits);
}

KW_INLINE unsigned kw_with_bits(unsigned word, unsigned value, unsigned shift, unsigned bits) {
    if (bits == 8) return __byte_perm(word, value, 0x3210 + ((4 - shift / 8) << shift / 2));
    const unsigned mask = 0xffffffffu >> (32 - bits) << shift;
    return (word & ~mask) | (value << shift & mask);
}

KW_INLINE float kw_decode_f32(unsigned bits) { return __uint_as_float(bits); }
KW_INLINE float kw_decode_bf16(unsigned bits) { return __uint_as_float(bits << 16); }
KW_INLINE unsigned kw_decode_u32(unsigned bits) { return bits; }
KW_INLINE int kw_decode_i32(unsigned bits) { return int(bits); }
KW_INLINE int kw_decode_i16(unsigned bits) { return short(bits); }
KW_INLINE int kw_decode_i8(unsigned bits) { return (signed char)bits; }
KW_INLINE bool kw_decode_bool(unsigned bits) { return bits != 0; }
KW_INLINE kw_Size kw_decode_u64(unsigned low, unsigned high) { return low | kw_Size(high) << 32; }
KW_INLINE long long kw_decode_i64(unsigned low, unsigned high) { return kw_decode_u64(low, high); }
KW_INLINE double kw_decode_f64(unsigned low, unsigned high) { return __hiloint2double(high, low); }

KW_INLINE float kw_decode_f16(unsigned bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return value;
}

KW_INLINE unsigned kw_encode_f32(float value) { return __float_as_uint(value); }
KW_INLINE unsigned kw_encode_u32(unsigned value) { return value; }
KW_INLINE unsigned kw_encode_i32(int value) { return unsigned(value); }
KW_INLINE unsigned kw_encode_bool(bool value) { return value; }
KW_INLINE unsigned kw_encode_u64(kw_Size value) { return value; }
KW_INLINE unsigned kw_encode_i64(long long value) { return value; }
KW_INLINE unsigned kw_encode_f64(double value) { return __double2loint(value); }
KW_INLINE unsigned kw_encode_high_u64(kw_Size value) { return value >> 32; }
KW_INLINE unsigned kw_encode_high_i64(long long value) { return value >> 32; }
KW_INLINE unsigned kw_encode_high_f64(double value) { return __double2hiint(value); }

KW_INLINE unsigned kw_encode_f16(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

KW_INLINE unsigned kw_encode_bf16(float value) {
    const unsigned bits = __float_as_uint(value);
    return isnan(value) ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

#if __CUDA_ARCH__ >= 800
#define KW_ENCODE_TWO(name)                                                                  \
    KW_INLINE unsigned kw_encode_two_##name(float low, float high) {                         \
        unsigned word;                                                                       \
        asm("cvt.rn." #name "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));        \
        return word;                                                                         \
    }
#else
#define KW_ENCODE_TWO(name)                                                                  \
    KW_INLINE unsigned kw_encode_two_##name(float low, float high) {                         \
        return kw_encode_##name(low) | kw_encode_##name(high) << 16;                         \
    }
#endif

KW_ENCODE_TWO(f16)
KW_ENCODE_TWO(bf16)

KW_INLINE float kw_decode_bf16truncated(unsigned bits) { return kw_decode_bf16(bits); }
KW_INLINE unsigned kw_encode_bf16truncated(float value) { return __float_as_uint(value) >> 16; }
KW_INLINE unsigned kw_encode_two_bf16truncated(float low, float high) {
    return __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
}

// Sums are taken in `Sum`, which for integers is unsigned, so that they wrap. Only a NaN differs
// from itself.
#define KW_REDUCTIONS(name, T, Sum)                                                 \
    KW_INLINE T kw_sum_##name(T a, T b) { return (Sum)a + (Sum)b; }                 \
    KW_INLINE T kw_greatest_##name(T a, T b) { return a > b || a != a ? a : b; }    \
    KW_INLINE T kw_least_##name(T a, T b) { return a < b || a != a ? a : b; }

KW_REDUCTIONS(f32, float, float)
KW_REDUCTIONS(f64, double, double)
KW_REDUCTIONS(u32, unsigned, unsigned)
KW_REDUCTIONS(i32, int, unsigned)
KW_REDUCTIONS(u64, kw_Size, kw_Size)
KW_REDUCTIONS(i64, long long, kw_Size)
KW_REDUCTIONS(bool, bool, unsigned)

