// The inner loops. Each instruction set defines them in a file of its own, which is built with all
// the other files into that instruction set's library.
#pragma once

#include "formats.h"

namespace tfbert {

// Sets `sums`, which is [row_count, kPanelColumns], to `rows @ panel`, or adds that to it.
struct IntegerTile {
    const RoundedRow* rows;
    int64_t row_count;  // at most `Tiles::rows`
    const Panel* panel;
    int64_t words;  // in each line
    float* sums;
    bool adds;
    // Memory that later tiles will read. It is fetched meanwhile, at these bytes for each word.
    uintptr_t later_rows;
    uintptr_t later_panel;
    static constexpr int64_t kRowBytesFetched = 32;
    static constexpr int64_t kPanelBytesFetched = 16;
};

// Sets `result` to `left @ right`, or adds that to it. `columns` is a multiple of kLanes.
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

struct Tiles {
    void (*multiply)(const IntegerTile&);
    int64_t rows;  // as many as the registers hold, up to 6
};

struct InstructionSet {
    Tiles int16;
    Tiles int8;
    void (*float32)(const FloatMatmul&);
    float largest_int16 = 32767;
    // Whether `int8` adds in 16 bits, for which the weights must be rounded more coarsely.
    bool has_narrow_int8_sums = false;
    // Where `int16` needs each line's `excess`, these compute it from the line's words.
    void (*set_row_excess)(RoundedRow& row, int64_t words) = nullptr;
    void (*set_strip_excesses)(Panel& panel, int64_t column, int64_t words) = nullptr;
};

extern const InstructionSet kInstructionSet;

// The inner loops take this many words at a time. A narrow sum is over the same half of each.
constexpr int64_t kWordsAtOnce = 4;

}  // namespace tfbert
