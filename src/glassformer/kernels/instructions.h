/* The vector type, and the few operations that each instruction set spells in its own way.
 * Everything else is written once, and compiled for each set: see hatch_build.py. */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* A product's tile is TILE_ROWS by two vectors, which nearly fills the registers. */
#if defined(__AVX512BW__)
#define LANES 16
#define TILE_ROWS 8
#elif defined(__AVX2__)
#define LANES 8
#define TILE_ROWS 6
#else
#define LANES 4
#define TILE_ROWS 8
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

/* Each set defines:
 *   larger(a, b)           the larger in each lane, and NaN if b is
 *   nearest(v)             rounded to integers
 *   any_above(a, b)        whether a > b in any lane
 *   store_bytes(to, v)     each lane's lowest byte, of values from 0 to 255
 *   load_halves(from, left), store_halves(to, left, v)   in 16-bit floats; `left` is a multiple of 8
 *   narrowed(a, b)         the lanes of both, in 16 bits
 *   add_pairs(t, a, b)     t + in each lane, the sum of two products of 16-bit numbers
 *   add_fours(t, x, w)     the same for four of 8 bits. x is moved up by ZERO_POINT, and |w| ≤ LARGEST_WEIGHT */
#ifdef __x86_64__
#include <immintrin.h>

#if LANES == 16
#define X86(name) _mm512_##name
typedef __m512i Bits;
INLINE int any_above(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
INLINE Ints narrowed(Ints a, Ints b) {
    return (Ints)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_packs_epi32((Bits)a, (Bits)b));
}
INLINE void store_bytes(uint8_t *to, Ints v) { _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((Bits)v)); }
INLINE Floats load_halves(const uint16_t *from, int64_t left) {
    return _mm512_cvtph_ps(left >= 16 ? _mm256_loadu_si256((const void *)from) : _mm256_maskz_loadu_epi16(255, from));
}
INLINE void store_halves(uint16_t *to, int64_t left, Floats v) { _mm256_mask_storeu_epi16(to, left >= 16 ? 65535 : 255, _mm512_cvtps_ph(v, 0)); }
#else
#define X86(name) _mm256_##name
typedef __m256i Bits;
INLINE int any_above(Floats a, Floats b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)); }
INLINE Ints narrowed(Ints a, Ints b) { return (Ints)_mm256_permute4x64_epi64(_mm256_packs_epi32((Bits)a, (Bits)b), 0xD8); }
INLINE void store_bytes(uint8_t *to, Ints v) {
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((Bits)v), _mm256_extracti128_si256((Bits)v, 1));
    _mm_storel_epi64((void *)to, _mm_packus_epi16(words, words));
}
INLINE Floats load_halves(const uint16_t *from, int64_t left) { return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from)); }
INLINE void store_halves(uint16_t *to, int64_t left, Floats v) { _mm_storeu_si128((void *)to, _mm256_cvtps_ph(v, 0)); }
#endif

INLINE Floats larger(Floats a, Floats b) { return X86(max_ps)(a, b); }
INLINE Ints nearest(Floats v) { return (Ints)X86(cvtps_epi32)(v); }

/* From intrinsics, GCC copies each total from register to register at every turn of a loop. */
#define ZERO_POINT 128
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#if LANES == 16
#define VNNI(name) name " %2, %1, %0"
#else
#define VNNI(name) "%{vex%} " name " %2, %1, %0"
#endif
#define LARGEST_WEIGHT 127
INLINE Ints add_pairs(Ints total, Ints a, Ints b) {
    __asm__(VNNI("vpdpwssd") : "+v"(total) : "v"(a), "v"(b));
    return total;
}
INLINE Ints add_fours(Ints total, Ints x, Ints w) {
    __asm__(VNNI("vpdpbusd") : "+v"(total) : "v"(x), "v"(w));
    return total;
}
#else
#define LARGEST_WEIGHT 63 /* each pair of products is first added in 16 bits */
INLINE Ints add_pairs(Ints total, Ints a, Ints b) {
    __asm__("vpaddd %1, %0, %0" : "+v"(total) : "v"(X86(madd_epi16)((Bits)a, (Bits)b)));
    return total;
}
INLINE Ints add_fours(Ints total, Ints x, Ints w) {
    return add_pairs(total, (Ints)X86(maddubs_epi16)((Bits)x, (Bits)w), (Ints)X86(set1_epi16)(1));
}
#endif

#else
#include <arm_neon.h>

#define ZERO_POINT 0
#define LARGEST_WEIGHT 127
INLINE Floats larger(Floats a, Floats b) { return (Floats)vmaxq_f32((float32x4_t)a, (float32x4_t)b); }
INLINE Ints nearest(Floats v) { return (Ints)vcvtnq_s32_f32((float32x4_t)v); }
INLINE int any_above(Floats a, Floats b) { return vmaxvq_u32((uint32x4_t)(a > b)) != 0; }
INLINE Ints narrowed(Ints a, Ints b) { return (Ints)vuzp1q_s16((int16x8_t)a, (int16x8_t)b); }
INLINE void store_bytes(uint8_t *to, Ints v) {
    for (int i = 0; i < LANES; i++) to[i] = v[i];
}
INLINE Floats load_halves(const uint16_t *from, int64_t left) { return (Floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))); }
INLINE void store_halves(uint16_t *to, int64_t left, Floats v) { vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)v))); }
INLINE Ints add_pairs(Ints total, Ints a, Ints b) {
    int16x8_t left = (int16x8_t)a, right = (int16x8_t)b;
    return total + (Ints)vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
}
INLINE Ints add_fours(Ints total, Ints x, Ints w) { return (Ints)vdotq_s32((int32x4_t)total, (int8x16_t)x, (int8x16_t)w); }
#endif
