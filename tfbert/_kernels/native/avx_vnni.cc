// AVX-VNNI, in tiles of 6 by 16.
#include <immintrin.h>

#include "tiles.h"

namespace tfbert {
namespace {

struct Registers {
    using Ints = tfbert::Ints;
    using Floats = tfbert::Floats;
    static constexpr int kVectors = 2;
};

struct Int16 : Registers {
    static constexpr bool kHasOffsets = false;

    static Ints add(Ints sums, Ints left, Ints right) {
        return Ints(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(left), __m256i(right)));
    }
};

struct Int8 : Registers {
    static constexpr bool kHasOffsets = true;

    static Ints add(Ints sums, Ints left, Ints right) {
        return Ints(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(left), __m256i(right)));
    }
};

}  // namespace

const InstructionSet kAvxVnni = {
    .name = "avx_vnni",
    .int16 = integer_matmul<WordByWord<Int16>>,
    .int8 = integer_matmul<WordByWord<Int8>>,
    .float32 = float_matmul<Floats>,
    .has_narrow_int8_sums = false,
};

}  // namespace tfbert
