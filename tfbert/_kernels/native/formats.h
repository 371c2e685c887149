// How a matrix multiplication's operands lie in memory once rounded. See docs/int16.md.
//
// The summed axis is cut into runs, and each line of each run has a scale of its own. A word holds
// two int16 or four int8. They come from places that are `kLanes` apart, which both operands agree
// on, so rounding needs no shuffle. Every instruction set reads the same layout.
#pragma once

#include "vectors.h"

namespace tfbert {

constexpr int64_t kLongestRun = 384;
constexpr int64_t kRunMultiple = 32;  // a run is filled up with zeros to a multiple of this
constexpr int64_t kPanelColumns = 64;
constexpr int64_t kStripColumns = 16;

// One run of one row of the left operand. A value is `offset + step * integer`.
struct RoundedRow {
    uint32_t words[kLongestRun / 2];
    float step;
    float offset;  // zero in int16; int8 rows are unsigned
    float unused[6];
};

// One run of 64 columns of the right operand. A value is `step * integer`.
// The words follow this header, as four strips of [words, kStripColumns].
struct Panel {
    float steps[kPanelColumns];
    float sums[kPanelColumns];  // of each column's values
};

template <class Word, class Header>
static inline Word* words_of(Header* panel, int64_t words, int64_t column) {
    const int64_t strip = column / kStripColumns;
    Word* first = reinterpret_cast<Word*>(panel + 1);
    return first + strip * words * kStripColumns + column % kStripColumns;
}

}  // namespace tfbert
