// How a matrix multiplication's operands lie in memory once rounded. See docs/int16.md.
//
// The summed axis is cut into runs, and each line of each run has a scale of its own. A word holds
// two int16 or four int8. They come from places that are `kLanes` apart, which both operands agree
// on, so rounding needs no shuffle.
#pragma once

#include "vectors.h"

namespace tfbert {

constexpr int64_t kMostWords = 192;  // in a run: 384 int16, or 768 int8
constexpr int64_t kPanelColumns = 64;

// A run is filled up with zeros to whole vectors of words.
inline int64_t padded_length(int64_t length, int64_t bits) {
    return round_up(length, kLanes * 32 / bits);
}

inline int64_t words_in(int64_t length, int64_t bits) {
    return padded_length(length, bits) * bits / 32;
}

// One run of one row of the left operand. A value is `offset + step * integer`.
struct RoundedRow {
    uint32_t words[kMostWords];
    float step;
    float offset;     // zero in int16; int8 rows are unsigned
    uint32_t excess;  // see avx512_zen.cc
    // A value that would coarsen all the others is kept apart, and is zero in `words`.
    float outlier;  // zero if there is none
    int32_t outlier_place;
    float unused[kLanes - 5];  // the next row starts on a cache line
};

// One run of 64 columns of the right operand. A value is `step * integer`.
// The words follow this header, as four strips of [words, kLanes].
struct Panel {
    float steps[kPanelColumns];
    float sums[kPanelColumns];  // of each column's values, in int8
    uint32_t excesses[kPanelColumns];

    // Returns the first word of a column.
    const uint32_t* column(int64_t index, int64_t words) const {
        const auto* first = reinterpret_cast<const uint32_t*>(this + 1);
        return first + index / kLanes * words * kLanes + index % kLanes;
    }

    uint32_t* column(int64_t index, int64_t words) {
        return const_cast<uint32_t*>(static_cast<const Panel*>(this)->column(index, words));
    }
};

}  // namespace tfbert
