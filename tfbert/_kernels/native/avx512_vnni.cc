// AVX-512 VNNI, in tiles of 6 by 64.
#include <immintrin.h>

#include "tiles.h"

namespace tfbert {
namespace {

struct Registers {
    using Ints = int32_t __attribute__((vector_size(64)));
    using Floats = float __attribute__((vector_size(64)));
    static constexpr int kVectors = 4;
};

struct Int16 : Registers {
    static constexpr bool kHasOffsets = false;

    static Ints add(Ints sums, Ints left, Ints right) {
        return Ints(_mm512_dpwssd_epi32(__m512i(sums), __m512i(left), __m512i(right)));
    }
};

struct Int8 : Registers {
    static constexpr bool kHasOffsets = true;

    static Ints add(Ints sums, Ints left, Ints right) {
        return Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(left), __m512i(right)));
    }
};

}  // namespace

const InstructionSet kAvx512Vnni = {
    .name = "avx512_vnni",
    .int16 = integer_matmul<WordByWord<Int16>>,
    .int8 = integer_matmul<WordByWord<Int8>>,
    .float32 = float_matmul<Registers::Floats>,
    .has_narrow_int8_sums = false,
};

}  // namespace tfbert
