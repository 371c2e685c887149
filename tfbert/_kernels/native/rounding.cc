#include "rounding.h"

#include <float.h>

#include "gelu.h"
#include "instruction_set.h"

namespace tfbert {
namespace {

constexpr int64_t kStrips = kPanelColumns / kLanes;
constexpr int64_t kRowStride = sizeof(RoundedRow) / sizeof(uint32_t);
// A block's rows lie too far apart for the processor to foresee them.
constexpr int64_t kLongRowsAhead = 2;
constexpr int64_t kShortRowsAhead = 12;

// Rounding lengthens a run by under 10, and 46,310 squared fits int32. By Cauchy-Schwarz, so does
// every sum of two such runs' terms.
constexpr float kLongestInt16Line = 46300;
constexpr float kOutliersShareOfSquares = 0.5F;
constexpr float kLargestInt8 = 127;
constexpr float kLargestUint8 = 255;
// Weights of one sign may add up to 128 in a narrow sum, since 128 * 255 fits int16. Rounding can
// add a half to each of eight.
constexpr float kLargestNarrowWeights = 124;
constexpr float kLeastStep = 1e-35F;  // keeps the scale of a line of zeros finite

// What decides the step of a line, in each lane.
struct Extent {
    Floats highest = {};
    Floats lowest = {};
    Floats squares = {};  // NaN if any value is

    void take(Floats values) {
        highest = max(highest, values);
        lowest = min(lowest, values);
        squares += values * values;
    }

    // For one line that lies across the lanes.
    Extent joined() const {
        return {max_of_lanes(highest), -max_of_lanes(-lowest), sum_of_lanes(squares)};
    }

    Floats peaks() const { return max(highest, -lowest); }

    // A step that is not finite spoils every result that its line has a part in, as it must.
    Floats usable(Floats steps) const {
        return squares == squares ? max(splat(kLeastStep), steps) : squares;
    }

    // Squares may overflow or vanish. The peak then bounds the line's length in their place.
    Floats int16_steps(int64_t length) const {
        const auto count = static_cast<float>(length);
        const Floats by_squares = sqrt(squares + count * FLT_MIN) * (1 / kLongestInt16Line);
        const Floats by_peak = peaks() * (__builtin_sqrtf(count) / kLongestInt16Line);
        return usable(max(peaks() * (1 / kInstructionSet.largest_int16), min(by_peak, by_squares)));
    }
};

// Rounds `values[0]`, `values[stride]` and so on into the parts of one word.
template <int kBits>
ALWAYS_INLINE inline Words rounded_words(const Floats* values, int64_t stride, Floats scales,
                                         Floats offsets = Floats{}) {
    Words words = {};
    for (int part = 0; part < 32 / kBits; part++) {
        const Words integers = bits_of((values[part * stride] - offsets) * scales + kRounder);
        words |= (integers & ((1U << kBits) - 1)) << (part * kBits);
    }
    return words;
}

// Moves the peak from `values` to `row`, and returns the extent of the rest.
Extent take_outlier(Floats* values, int64_t vectors, float peak, RoundedRow& row) {
    Floats places = {};
    for (int64_t i = 0; i < vectors; i++) {
        const Ints here = kLaneNumbers + static_cast<int32_t>(i * kLanes);
        places = abs(values[i]) == peak ? __builtin_convertvector(here, Floats) : places;
    }
    const auto place = static_cast<int32_t>(max_of_lanes(places)[0]);
    Floats& holder = values[place / kLanes];
    row.outlier = holder[place % kLanes];
    row.outlier_place = place;
    holder = kLaneNumbers == static_cast<int32_t>(place % kLanes) ? Floats{} : holder;
    Extent rest;
    for (int64_t i = 0; i < vectors; i++) rest.take(values[i]);
    return rest.joined();
}

template <int kBits, bool kKeepsOutliers = false>
void round_rows(const Block block, bool applies_gelu, RoundedRow* rows) {
    constexpr int64_t kParts = 32 / kBits;
    const int64_t vectors = padded_length(block.columns, kBits) / kLanes;
    Floats staged[kMostWords * kParts / kLanes] = {};
    for (int64_t row = 0; row < block.rows; row++) {
        const float* source = block.row(row);
        const float* later = block.row(min(row + kLongRowsAhead, block.rows - 1));
        Extent extent;
        for_each_vector(block.columns, [&](int64_t i, int64_t count) ALWAYS_INLINE {
            __builtin_prefetch(later + i);
            const Floats values = load(source + i, count);
            staged[i / kLanes] = applies_gelu ? gelu(values) : values;
            extent.take(staged[i / kLanes]);
        });
        extent = extent.joined();
        rows[row].outlier = 0;
        const float peak = extent.peaks()[0];
        if (kKeepsOutliers && peak * peak > kOutliersShareOfSquares * extent.squares[0]) {
            extent = take_outlier(staged, vectors, peak, rows[row]);
        }
        const Floats offsets = kBits == 8 ? extent.lowest : Floats{};
        const Floats steps = kBits == 8
                                 ? extent.usable((extent.highest - offsets) * (1 / kLargestUint8))
                                 : extent.int16_steps(block.columns);
        const Floats scales = 1 / steps;
        for (int64_t i = 0; i < vectors / kParts; i++) {
            store(rows[row].words + i * kLanes,
                  rounded_words<kBits>(staged + i * kParts, 1, scales, offsets));
        }
        rows[row].step = steps[0];
        rows[row].offset = offsets[0];
        if (kBits == 16 && kInstructionSet.set_row_excess) {
            kInstructionSet.set_row_excess(rows[row], vectors / kParts * kLanes);
        }
    }
}

// The place in its run of the first value of a word.
constexpr int64_t first_place(int64_t word, int64_t parts) {
    return word / kLanes * kLanes * parts + word % kLanes;
}

// The most that the weights of one sign add up to in any narrow sum.
Floats largest_narrow_sums(const Floats* strip, int64_t words) {
    Floats largest = {};
    for (int64_t word = 0; word < words; word += kWordsAtOnce) {
        for (int64_t half = 0; half < 2; half++) {
            const Floats* first = strip + first_place(word, 4) + 2 * half * kLanes;
            Floats positive = {};
            Floats negative = {};
            for (int64_t i = 0; i < 2 * kWordsAtOnce; i++) {
                const Floats each = first[i / 2 + i % 2 * kLanes];
                positive += max(each, Floats{});
                negative -= min(each, Floats{});
            }
            largest = max(largest, max(positive, negative));
        }
    }
    return largest;
}

Floats int8_steps(const Extent& extent, const Floats* strip, int64_t words) {
    Floats steps = extent.peaks() / kLargestInt8;
    if (kInstructionSet.has_narrow_int8_sums) {
        steps = max(steps, largest_narrow_sums(strip, words) / kLargestNarrowWeights);
    }
    return extent.usable(steps);
}

Floats sums_once_rounded(const Floats* strip, int64_t length, Floats steps) {
    const Floats scales = 1 / steps;
    Floats sums = {};
    for (int64_t i = 0; i < length; i++) sums += (strip[i] * scales + kRounder) - kRounder;
    return sums * steps;
}

template <int kBits>
void round_columns(const Block block, bool applies_gelu, Panel& panel) {
    constexpr int64_t kParts = 32 / kBits;
    const int64_t words = words_in(block.rows, kBits);
    // With one vector of padding each, the strips fall into different cache sets.
    Floats staged[kStrips][kMostWords * kParts + 1];
    Extent extents[kStrips];
    for (int64_t row = 0; row < block.rows; row++) {
        const float* later = block.row(min(row + kShortRowsAhead, block.rows - 1));
        UNROLLED for (int64_t strip = 0; strip < kStrips; strip++) {
            const int64_t count = min(kLanes, block.columns - strip * kLanes);
            Floats values = {};
            if (count > 0) {
                __builtin_prefetch(later + strip * kLanes);
                values = load(block.row(row) + strip * kLanes, count);
            }
            staged[strip][row] = applies_gelu ? gelu(values) : values;
            extents[strip].take(staged[strip][row]);
        }
    }
    UNROLLED for (int64_t strip = 0; strip < kStrips; strip++) {
        Floats* values = staged[strip];
        for (int64_t row = block.rows; row < words * kParts; row++) values[row] = Floats{};
        const Floats steps = kBits == 8 ? int8_steps(extents[strip], values, words)
                                        : extents[strip].int16_steps(block.rows);
        const Floats scales = 1 / steps;
        uint32_t* target = panel.column(strip * kLanes, words);
        for (int64_t word = 0; word < words; word++) {
            store(target + word * kLanes,
                  rounded_words<kBits>(values + first_place(word, kParts), kLanes, scales));
        }
        store(panel.steps + strip * kLanes, steps);
        if (kBits == 8) {
            store(panel.sums + strip * kLanes, sums_once_rounded(values, block.rows, steps));
        } else if (kInstructionSet.set_strip_excesses) {
            kInstructionSet.set_strip_excesses(panel, strip * kLanes, words);
        }
    }
}

// Copies move bits, whatever they mean.
float* as_floats(uint32_t* words) { return reinterpret_cast<float*>(words); }

// Rounding comes before a transpose, which then moves half as much.
void round_int16_rows_to_panel(const Lines& lines, Panel& panel) {
    const int64_t words = words_in(lines.block.columns, 16);
    alignas(64) RoundedRow rows[kLanes];
    for (int64_t first = 0; first < kPanelColumns; first += kLanes) {
        Block part = lines.block;
        part.rows = min(kLanes, part.rows - first);
        if (part.rows < kLanes) memset(rows, 0, sizeof rows);
        if (part.rows > 0) {
            part.data = part.row(first);
            round_rows<16>(part, lines.applies_gelu, rows);
        }
        copy_transposed({as_floats(rows[0].words), kRowStride, kLanes, words},
                        as_floats(panel.column(first, words)), kLanes);
        for (int64_t i = 0; i < kLanes; i++) {
            panel.steps[first + i] = rows[i].step;
            panel.excesses[first + i] = rows[i].excess;
        }
    }
}

}  // namespace

void round_to_rows(const Lines& lines, RoundedRow* rows) {
    if (lines.bits == 8) return round_rows<8>(lines.block, lines.applies_gelu, rows);
    if (lines.are_rows) return round_rows<16, true>(lines.block, lines.applies_gelu, rows);
    struct alignas(64) {
        Panel panel;
        uint32_t words[kPanelColumns * kMostWords];
    } staged;
    round_columns<16>(lines.block, lines.applies_gelu, staged.panel);
    const int64_t words = words_in(lines.block.rows, 16);
    for_each_vector(lines.block.columns, [&](int64_t first, int64_t count) {
        copy_transposed({as_floats(staged.panel.column(first, words)), kLanes, words, count},
                        as_floats(rows[first].words), kRowStride);
    });
    for (int64_t i = 0; i < lines.block.columns; i++) {
        rows[i].step = staged.panel.steps[i];
        rows[i].outlier = 0;
        rows[i].excess = staged.panel.excesses[i];
    }
}

void round_to_panel(const Lines& lines, Panel& panel) {
    if (lines.bits == 16) {
        if (lines.are_rows) return round_int16_rows_to_panel(lines, panel);
        return round_columns<16>(lines.block, lines.applies_gelu, panel);
    }
    if (!lines.are_rows) return round_columns<8>(lines.block, lines.applies_gelu, panel);
    float columns[kMostWords * 4 * kPanelColumns];
    copy_transposed(lines.block, columns, kPanelColumns);
    const Block block = {columns, kPanelColumns, lines.block.columns, lines.block.rows};
    round_columns<8>(block, lines.applies_gelu, panel);
}

}  // namespace tfbert
