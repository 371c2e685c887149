#include "copy.h"

namespace tfbert {
namespace {

// A block's rows lie too far apart for the processor to foresee them.
constexpr int64_t kRowsAhead = 8;

void prefetch_ahead(const Block& source, int64_t row, int64_t column) {
    const int64_t later = min(row + kRowsAhead, source.rows - 1);
    __builtin_prefetch(source.data + later * source.stride + column);
}

ALWAYS_INLINE inline void transpose(Floats (&square)[kLanes]) {
    Floats pairs[kLanes];
    for (int i = 0; i < kLanes; i += 2) {
        pairs[i] = __builtin_shufflevector(square[i], square[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] =
            __builtin_shufflevector(square[i], square[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    Floats fours[kLanes];
    for (int i = 0; i < kLanes; i += 2) {
        const int first = i / 4 * 4 + i % 4 / 2;
        const Floats a = pairs[first];
        const Floats b = pairs[first + 2];
        fours[i] = __builtin_shufflevector(a, b, 0, 1, 8, 9, 4, 5, 12, 13);
        fours[i + 1] = __builtin_shufflevector(a, b, 2, 3, 10, 11, 6, 7, 14, 15);
    }
    for (int i = 0; i < kLanes / 2; i++) {
        square[i] = __builtin_shufflevector(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        square[i + 4] = __builtin_shufflevector(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

}  // namespace

void copy(const Block& source, float* target, int64_t stride, int64_t padded_columns) {
    const Block from = source;
    for (int64_t row = 0; row < from.rows; row++) {
        float* to = target + row * stride;
        for_each_vector(from.columns, [&](int64_t column, int64_t count) ALWAYS_INLINE {
            prefetch_ahead(from, row, column);
            store(to + column, load(from.data + row * from.stride + column, count));
        });
        const int64_t filled = round_up(from.columns, kLanes);
        if (filled < padded_columns) memset(to + filled, 0, (padded_columns - filled) * sizeof *to);
    }
}

void copy_transposed(const Block& source, float* target, int64_t stride) {
    const Block from = source;
    for_each_vector(from.rows, [&](int64_t row, int64_t rows) ALWAYS_INLINE {
        for_each_vector(from.columns, [&](int64_t column, int64_t columns) ALWAYS_INLINE {
            Floats square[kLanes] = {};
            for (int64_t i = 0; i < rows; i++) {
                prefetch_ahead(from, row + i, column);
                square[i] = load(from.data + (row + i) * from.stride + column, columns);
            }
            transpose(square);
            for (int64_t i = 0; i < columns; i++) {
                store(target + (column + i) * stride + row, square[i]);
            }
        });
    });
}

}  // namespace tfbert
