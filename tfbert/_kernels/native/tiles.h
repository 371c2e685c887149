// The loops that the instruction sets share. A tile is as many sums as the registers hold.
#pragma once

#include "instruction_set.h"

namespace tfbert {

constexpr int kMostTileRows = 6;

// One register's types, and how many registers a tile's row has.
template <class IntRegister, class FloatRegister, int kCount>
struct Registers {
    using Ints = IntRegister;
    using Floats = FloatRegister;
    static constexpr int kVectors = kCount;

    // The value that a register of sums starts from.
    static Ints start(const RoundedRow&, const Panel&, int64_t) { return Ints{}; }
};

using NarrowInts = int32_t __attribute__((vector_size(32)));
using NarrowFloats = float __attribute__((vector_size(32)));
using NarrowRegisters = Registers<NarrowInts, NarrowFloats, 2>;
using WideRegisters = Registers<Ints, Floats, 4>;

template <int kValue>
struct Constant {
    static constexpr int value = kValue;
};

// Calls `visit(Constant<rows>)`, so that a few rows do only their own work.
template <class Visit>
ALWAYS_INLINE inline void with_constant_rows(int64_t rows, const Visit& visit) {
    switch (rows) {
        case 1: return visit(Constant<1>{});
        case 2: return visit(Constant<2>{});
        case 3: return visit(Constant<3>{});
        case 4: return visit(Constant<4>{});
        case 5: return visit(Constant<5>{});
        default: return visit(Constant<kMostTileRows>{});
    }
}

// The address need not be valid.
inline void fetch_to_second_level(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// A `Loop` has the members of the registers above, `kHasOffsets` to say whether rows have offsets,
// and `add_words`, which adds kWordsAtOnce words' products to a tile.
template <class Loop, int kRows, bool kFetches>
__attribute__((noinline)) void integer_tile(const IntegerTile& shared, int64_t first_column) {
    const IntegerTile job = shared;  // a copy of its own stays in registers
    using Vector = typename Loop::Floats;
    constexpr int64_t kWidth = sizeof(Vector) / sizeof(float);
    const uint32_t* columns[Loop::kVectors];
    UNROLLED for (int v = 0; v < Loop::kVectors; v++) {
        columns[v] = job.panel->column(first_column + v * kWidth, job.words);
    }
    typename Loop::Ints tile[kRows][Loop::kVectors];
    UNROLLED for (int r = 0; r < kRows; r++) {
        UNROLLED for (int v = 0; v < Loop::kVectors; v++) {
            tile[r][v] = Loop::start(job.rows[r], *job.panel, first_column + v * kWidth);
        }
    }
    int64_t word = 0;
    do {
        if (kFetches) {
            const uintptr_t later_rows = job.later_rows + word * IntegerTile::kRowBytesFetched;
            fetch_to_second_level(later_rows);
            fetch_to_second_level(later_rows + 64);
            fetch_to_second_level(job.later_panel + word * IntegerTile::kPanelBytesFetched);
        }
        Loop::add_words(job.rows, columns, word, tile);
        word += kWordsAtOnce;
    } while (word < job.words);

    UNROLLED for (int r = 0; r < kRows; r++) {
        const float step = job.rows[r].step;
        UNROLLED for (int v = 0; v < Loop::kVectors; v++) {
            const int64_t column = first_column + v * kWidth;
            float* sum = job.sums + r * kPanelColumns + column;
            const Vector steps = load<Vector>(job.panel->steps + column) * step;
            Vector total = job.adds ? load<Vector>(sum) : Vector{};
            total += __builtin_convertvector(tile[r][v], Vector) * steps;
            if (Loop::kHasOffsets)
                total += load<Vector>(job.panel->sums + column) * job.rows[r].offset;
            store(sum, total);
        }
    }
}

template <class Loop>
void multiply_integers(const IntegerTile& job) {
    constexpr int64_t kColumns = Loop::kVectors * sizeof(typename Loop::Floats) / sizeof(float);
    with_constant_rows(job.row_count, [&](auto rows) {
        constexpr int kRows = decltype(rows)::value;
        integer_tile<Loop, kRows, true>(job, 0);
        for (int64_t column = kColumns; column < kPanelColumns; column += kColumns) {
            integer_tile<Loop, kRows, false>(job, column);
        }
    });
}

// The `Loop` of a `Dot`, whose `add(sums, left, right)` multiplies one word in each lane.
template <class Dot>
struct WordByWord : Dot {
    using Ints = typename Dot::Ints;

    template <int kRows>
    ALWAYS_INLINE static void add_words(const RoundedRow* rows, const uint32_t* const* columns,
                                        int64_t first, Ints (&tile)[kRows][Dot::kVectors]) {
        UNROLLED for (int i = 0; i < kWordsAtOnce; i++) {
            Ints right[Dot::kVectors];
            UNROLLED for (int v = 0; v < Dot::kVectors; v++) {
                right[v] = load<Ints>(columns[v] + (first + i) * kLanes);
            }
            UNROLLED for (int r = 0; r < kRows; r++) {
                const Ints left = static_cast<int32_t>(rows[r].words[first + i]) + Ints{};
                UNROLLED for (int v = 0; v < Dot::kVectors; v++) {
                    tile[r][v] = Dot::add(tile[r][v], left, right[v]);
                }
            }
        }
    }
};

template <class Vector, int kRows, int kVectors>
void float_tile(const FloatMatmul& job, int64_t first_row, int64_t first_column) {
    constexpr int64_t kWidth = sizeof(Vector) / sizeof(float);
    const float* left = job.left + first_row * job.left_row_stride;
    const float* right = job.right + first_column;
    Vector tile[kRows][kVectors] = {};
    for (int64_t k = 0; k < job.depth; k++) {
        UNROLLED for (int r = 0; r < kRows; r++) {
            const float factor = left[r * job.left_row_stride + k * job.left_depth_stride];
            UNROLLED for (int v = 0; v < kVectors; v++) {
                tile[r][v] += factor * load<Vector>(right + k * job.right_stride + v * kWidth);
            }
        }
    }
    const bool adds = job.adds;
    const int64_t stride = job.result_stride;
    float* result = job.result + first_row * stride + first_column;
    UNROLLED for (int r = 0; r < kRows; r++) {
        UNROLLED for (int v = 0; v < kVectors; v++) {
            float* target = result + r * stride + v * kWidth;
            store(target, adds ? load<Vector>(target) + tile[r][v] : tile[r][v]);
        }
    }
}

// Tiles are two registers wide, or one where no more columns are left.
template <class Vector>
void float_tiles(const FloatMatmul& job) {
    constexpr int64_t kColumns = 2 * sizeof(Vector) / sizeof(float);
    for (int64_t column = 0; column < job.columns; column += kColumns) {
        for (int64_t row = 0; row < job.rows; row += kMostTileRows) {
            with_constant_rows(job.rows - row, [&](auto rows) {
                constexpr int kRows = decltype(rows)::value;
                if (column + kColumns <= job.columns) {
                    float_tile<Vector, kRows, 2>(job, row, column);
                } else {
                    float_tile<Vector, kRows, 1>(job, row, column);
                }
            });
        }
    }
}

}  // namespace tfbert
