#include "copy.h"

namespace tfbert {
namespace {

// A square of sixteen would not fit AVX2's registers.
constexpr int64_t kSide = 8;
using Eight = float __attribute__((vector_size(32)));

ALWAYS_INLINE inline void transpose(Eight (&square)[kSide]) {
    Eight pairs[kSide];
    for (int i = 0; i < kSide; i += 2) {
        pairs[i] = __builtin_shufflevector(square[i], square[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] =
            __builtin_shufflevector(square[i], square[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    Eight fours[kSide];
    for (int i = 0; i < kSide; i += 2) {
        const int first = i / 4 * 4 + i % 4 / 2;
        const Eight a = pairs[first];
        const Eight b = pairs[first + 2];
        fours[i] = __builtin_shufflevector(a, b, 0, 1, 8, 9, 4, 5, 12, 13);
        fours[i + 1] = __builtin_shufflevector(a, b, 2, 3, 10, 11, 6, 7, 14, 15);
    }
    for (int i = 0; i < kSide / 2; i++) {
        square[i] = __builtin_shufflevector(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        square[i + 4] = __builtin_shufflevector(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

}  // namespace

void copy(const Block& source, float* target, int64_t stride) {
    const Block from = source;
    for (int64_t row = 0; row < from.rows; row++) {
        for_each_vector(from.columns, [&](int64_t column, int64_t count) ALWAYS_INLINE {
            store(target + row * stride + column, load(from.row(row) + column, count));
        });
    }
}

void copy_transposed(const Block& source, float* target, int64_t stride) {
    const Block from = source;
    for_each_vector<kSide>(from.rows, [&](int64_t row, int64_t rows) ALWAYS_INLINE {
        for_each_vector<kSide>(from.columns, [&](int64_t column, int64_t columns) ALWAYS_INLINE {
            Eight square[kSide] = {};
            for (int64_t i = 0; i < rows; i++) {
                square[i] = load<Eight>(from.row(row + i) + column, columns);
            }
            transpose(square);
            for (int64_t i = 0; i < columns; i++) {
                store(target + (column + i) * stride + row, square[i]);
            }
        });
    });
}

}  // namespace tfbert
