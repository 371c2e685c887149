// AVX2, in tiles of 16 columns.
#include <immintrin.h>

#include "tiles.h"

namespace tfbert {
namespace {

// Keeps the compiler from regrouping additions or repeating loads.
inline __m256i settled(__m256i values) {
    asm volatile("" : "+x"(values));
    return values;
}

struct Int16 : NarrowRegisters {
    static constexpr bool kHasOffsets = false;

    static Ints add(Ints sums, Ints left, Ints right) {
        // Spelled out, since the tile takes every register and compilers would spill some.
        Ints pairs;
        asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                     : "+x"(sums), "=&x"(pairs)
                     : "x"(left), "x"(right));
        return sums;
    }
};

// Widening each word's result to 32 bits would make int8 no faster than int16.
struct Int8 : NarrowRegisters {
    static constexpr bool kHasOffsets = true;

    template <int kRows>
    ALWAYS_INLINE static void add_words(const RoundedRow* rows, const uint32_t* const* columns,
                                        int64_t first, Ints (&tile)[kRows][kVectors]) {
        __m256i narrow[kRows][kVectors];
        UNROLLED for (int i = 0; i < kWordsAtOnce; i++) {
            const int64_t word = first + i;
            __m256i right[kVectors];
            UNROLLED for (int v = 0; v < kVectors; v++) {
                right[v] = settled(load<__m256i>(columns[v] + word * kLanes));
            }
            UNROLLED for (int r = 0; r < kRows; r++) {
                const __m256i left = _mm256_set1_epi32(static_cast<int>(rows[r].words[word]));
                UNROLLED for (int v = 0; v < kVectors; v++) {
                    const __m256i pairs = _mm256_maddubs_epi16(left, right[v]);
                    narrow[r][v] = settled(i == 0 ? pairs : _mm256_add_epi16(narrow[r][v], pairs));
                }
            }
        }
        UNROLLED for (int r = 0; r < kRows; r++) {
            UNROLLED for (int v = 0; v < kVectors; v++) {
                tile[r][v] += Ints(_mm256_madd_epi16(narrow[r][v], _mm256_set1_epi16(1)));
            }
        }
    }
};

}  // namespace

const InstructionSet kInstructionSet = {
    .int16 = {multiply_integers<WordByWord<Int16>>, 6},
    .int8 = {multiply_integers<Int8>, 3},
    .float32 = float_tiles<NarrowRegisters::Floats>,
    .has_narrow_int8_sums = true,
};

}  // namespace tfbert
