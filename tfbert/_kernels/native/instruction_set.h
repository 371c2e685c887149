// The inner loops, which each instruction set has in a file of its own.
#pragma once

#include "formats.h"

namespace tfbert {

// Adds `rows @ panel` to `sums`, which is [row_count, kPanelColumns].
struct IntegerMatmul {
    const RoundedRow* rows;
    int64_t row_count;
    const Panel* panel;
    int64_t words;  // in each line
    float* sums;
};

// Sets `result` to `left @ right`, or adds that to it. `columns` is a multiple of kStripColumns.
struct FloatMatmul {
    int64_t rows;
    int64_t depth;
    int64_t columns;
    const float* left;
    int64_t left_row_stride;
    int64_t left_depth_stride;
    const float* right;
    int64_t right_stride;
    float* result;
    int64_t result_stride;
    bool adds;
};

struct InstructionSet {
    const char* name;
    void (*int16)(const IntegerMatmul&);
    void (*int8)(const IntegerMatmul&);
    void (*float32)(const FloatMatmul&);
    // Whether `int8` adds in 16 bits, for which the weights must be rounded more coarsely.
    bool has_narrow_int8_sums;
};

// With narrow sums, the same half of this many words in a row is added up in 16 bits.
constexpr int64_t kWordsInNarrowSum = 4;

extern const InstructionSet kPlain, kAvx2, kAvxVnni, kAvx512Vnni;

const InstructionSet& instruction_set();

}  // namespace tfbert
