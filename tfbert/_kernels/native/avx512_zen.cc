// AVX-512 VNNI on AMD's processors, in tiles of 5 by 64.
//
// Only two of their four vector units multiply. Winograd's identity gives the others work:
//     a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
// The last two terms belong to one line each, so they are summed once, as its `excess`. The sums
// may wrap around on the way, but the true result fits int32, and so comes out exactly.
#include <immintrin.h>

#include "tiles.h"

namespace tfbert {
namespace {

struct Int16 : WideRegisters {
    static constexpr bool kHasOffsets = false;

    static Ints start(const RoundedRow& row, const Panel& panel, int64_t column) {
        return Ints(-(load<Words>(panel.excesses + column) + row.excess));
    }

    template <int kRows>
    ALWAYS_INLINE static void add_words(const RoundedRow* rows, const uint32_t* const* columns,
                                        int64_t first, Ints (&tile)[kRows][kVectors]) {
        UNROLLED for (int i = 0; i < kWordsAtOnce; i += 2) {
            const int64_t word = first + i;
            Words b0[kVectors];
            Words b1[kVectors];
            UNROLLED for (int v = 0; v < kVectors; v++) {
                b0[v] = load<Words>(columns[v] + word * kLanes);
                b1[v] = load<Words>(columns[v] + (word + 1) * kLanes);
            }
            UNROLLED for (int r = 0; r < kRows; r++) {
                const Words a0 = rows[r].words[word] + Words{};
                const Words a1 = rows[r].words[word + 1] + Words{};
                UNROLLED for (int v = 0; v < kVectors; v++) {
                    Words left;
                    Words right;
                    asm volatile("vpaddw %3, %4, %1; vpaddw %5, %6, %2; vpdpwssd %1, %2, %0"
                                 : "+v"(tile[r][v]), "=&v"(left), "=&v"(right)
                                 : "v"(a0), "v"(b1[v]), "v"(a1), "v"(b0[v]));
                }
            }
        }
    }
};

struct Int8 : WideRegisters {
    static constexpr bool kHasOffsets = true;

    static Ints add(Ints sums, Ints left, Ints right) {
        asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
        return sums;
    }
};

Words products(Words a, Words b) { return Words(_mm512_madd_epi16(__m512i(a), __m512i(b))); }

void set_row_excess(RoundedRow& row, int64_t words) {
    Words sums = {};
    for (int64_t word = 0; word < words; word += kLanes) {
        const auto pairs = load<__m512i>(row.words + word);
        sums += products(Words(pairs), Words(_mm512_srli_epi64(pairs, 32)));
    }
    const auto add = [](Floats a, Floats b) { return from_bits(bits_of(a) + bits_of(b)); };
    row.excess = bits_of(across_lanes(from_bits(sums), add))[0];
}

void set_strip_excesses(Panel& panel, int64_t column, int64_t words) {
    const uint32_t* strip = panel.column(column, words);
    Words sums = {};
    for (int64_t word = 0; word < words; word += 2) {
        sums +=
            products(load<Words>(strip + word * kLanes), load<Words>(strip + (word + 1) * kLanes));
    }
    store(panel.excesses + column, sums);
}

}  // namespace

const InstructionSet kInstructionSet = {
    .int16 = {multiply_integers<Int16>, 5},
    .int8 = {multiply_integers<WordByWord<Int8>>, 6},
    .float32 = float_tiles<WideRegisters::Floats>,
    .largest_int16 = 16383,  // two values are added in 16 bits
    .set_row_excess = set_row_excess,
    .set_strip_excesses = set_strip_excesses,
};

}  // namespace tfbert
