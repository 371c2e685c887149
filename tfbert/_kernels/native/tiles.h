// The loops that the instruction sets share. A tile is as many sums as the registers hold.
#pragma once

#include "instruction_set.h"

#define UNROLLED _Pragma("GCC unroll 8")

namespace tfbert {

constexpr int kTileRows = 6;

template <int kValue>
struct Constant {
    static constexpr int value = kValue;
};

// Calls `visit(first_row, Constant<rows>)` for each tile, so that few rows do only their own work.
template <class Visit>
static inline void for_each_tile(int64_t rows, const Visit& visit) {
    int64_t row = 0;
    for (; row + kTileRows <= rows; row += kTileRows) visit(row, Constant<kTileRows>{});
    switch (rows - row) {
        case 1: return visit(row, Constant<1>{});
        case 2: return visit(row, Constant<2>{});
        case 3: return visit(row, Constant<3>{});
        case 4: return visit(row, Constant<4>{});
        case 5: return visit(row, Constant<5>{});
        default: return;
    }
}

// A `Loop` has the types `Ints` and `Floats` of one register, the number of registers in a tile's
// row as `kVectors`, whether rows have offsets as `kHasOffsets`, and `multiply`, which fills a
// tile.
template <class Loop, int kRows>
__attribute__((noinline)) static void integer_tile(const IntegerMatmul& job, int64_t first_row,
                                                   int64_t first_column) {
    using Vector = typename Loop::Floats;
    constexpr int64_t kWidth = sizeof(Vector) / sizeof(float);
    const RoundedRow* rows = job.rows + first_row;
    const Panel* panel = job.panel;
    float* sums = job.sums + first_row * kPanelColumns;

    const uint32_t* columns[Loop::kVectors];
    const uint32_t* first = words_of<const uint32_t>(panel, job.words, first_column);
    UNROLLED for (int v = 0; v < Loop::kVectors; v++) {
        const int64_t strip = v * kWidth / kStripColumns;
        columns[v] = first + strip * job.words * kStripColumns + v * kWidth % kStripColumns;
    }
    typename Loop::Ints tile[kRows][Loop::kVectors] = {};
    Loop::multiply(rows, columns, job.words, tile);

    UNROLLED for (int r = 0; r < kRows; r++) {
        UNROLLED for (int v = 0; v < Loop::kVectors; v++) {
            const int64_t column = first_column + v * kWidth;
            float* sum = sums + r * kPanelColumns + column;
            const Vector steps = load<Vector>(panel->steps + column) * rows[r].step;
            Vector total = load<Vector>(sum) + __builtin_convertvector(tile[r][v], Vector) * steps;
            if (Loop::kHasOffsets) total += load<Vector>(panel->sums + column) * rows[r].offset;
            store(sum, total);
        }
    }
}

template <class Loop>
static void integer_matmul(const IntegerMatmul& job) {
    constexpr int64_t kColumns = Loop::kVectors * sizeof(typename Loop::Floats) / sizeof(float);
    for (int64_t column = 0; column < kPanelColumns; column += kColumns) {
        for_each_tile(job.row_count, [&](int64_t row, auto rows) {
            integer_tile<Loop, decltype(rows)::value>(job, row, column);
        });
    }
}

// The `Loop` of a `Dot`, whose `add(sums, left, right)` multiplies one word in each lane.
template <class Dot>
struct WordByWord : Dot {
    using Ints = typename Dot::Ints;

    template <int kRows>
    ALWAYS_INLINE static void multiply(const RoundedRow* rows, const uint32_t* const* columns,
                                       int64_t words, Ints (&tile)[kRows][Dot::kVectors]) {
        _Pragma("GCC unroll 2") for (int64_t word = 0; word < words; word++) {
            Ints right[Dot::kVectors];
            UNROLLED for (int v = 0; v < Dot::kVectors; v++) {
                right[v] = load<Ints>(columns[v] + word * kStripColumns);
            }
            UNROLLED for (int r = 0; r < kRows; r++) {
                const Ints left = static_cast<int32_t>(rows[r].words[word]) + Ints{};
                UNROLLED for (int v = 0; v < Dot::kVectors; v++) {
                    tile[r][v] = Dot::add(tile[r][v], left, right[v]);
                }
            }
        }
    }
};

template <class Vector, int kRows, int kVectors>
static void float_tile(const FloatMatmul& job, int64_t first_row, int64_t first_column) {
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
static void float_matmul(const FloatMatmul& job) {
    constexpr int64_t kColumns = 2 * sizeof(Vector) / sizeof(float);
    for (int64_t column = 0; column < job.columns; column += kColumns) {
        for_each_tile(job.rows, [&](int64_t row, auto rows) {
            constexpr int kRows = decltype(rows)::value;
            if (column + kColumns <= job.columns) {
                float_tile<Vector, kRows, 2>(job, row, column);
            } else {
                float_tile<Vector, kRows, 1>(job, row, column);
            }
        });
    }
}

}  // namespace tfbert
