#include "rounding.h"

#include "instruction_set.h"

namespace tfbert {
namespace {

constexpr float kLargestInt16 = 32767;
// Rounding lengthens a run by under 10, and 46,310 squared fits int32. By Cauchy-Schwarz, so does
// every sum of two such runs' terms.
constexpr float kLongestInt16Line = 46300;
constexpr float kLargestInt8 = 127;
constexpr float kLargestUint8 = 255;
// Weights of one sign may add up to 128 in a narrow sum, since 128 * 255 fits int16. Rounding can
// add a half to each of eight.
constexpr float kLargestNarrowWeights = 124;
constexpr float kLeastPeak = 1e-30F;  // keeps the scale of a line of zeros finite

// Several sums at once, since each addition must wait for the one before it.
constexpr int kChains = kRunMultiple / kLanes;

// Folds `count` vectors that are `stride` apart into one, starting from zeros.
template <class Take, class Join>
ALWAYS_INLINE inline Floats fold(const float* values, int64_t stride, int64_t count,
                                 const Take& take, const Join& join) {
    Floats chains[kChains] = {};
    for (int64_t i = 0; i < count; i += kChains) {
        for (int chain = 0; chain < kChains; chain++) {
            chains[chain] = take(chains[chain], load(values + (i + chain) * stride));
        }
    }
    return join(join(chains[0], chains[1]), join(chains[2], chains[3]));
}

constexpr auto kAdd = [](Floats a, Floats b) { return a + b; };
constexpr auto kMax = [](Floats a, Floats b) { return max(a, b); };
constexpr auto kMin = [](Floats a, Floats b) { return min(a, b); };

Floats peaks_of(const float* values, int64_t stride, int64_t count) {
    const auto take = [](Floats peaks, Floats each) { return max(peaks, abs(each)); };
    return max(fold(values, stride, count, take, kMax), splat(kLeastPeak));
}

// Squares of values over their peak, which neither overflow nor vanish. NaN if any is not finite.
Floats squares_of(const float* values, int64_t stride, int64_t count, Floats peaks) {
    // The inverse of the largest floats would be subnormal.
    const Floats inverse = 2 / peaks * 2;
    const auto take = [&](Floats sums, Floats each) {
        const Floats scaled = each * inverse;
        return sums + scaled * scaled;
    };
    return fold(values, stride, count, take, kAdd) / 16;
}

// NaN where `squares` is, which makes NaN of every result that the line has a part in.
Floats int16_steps(Floats peaks, Floats squares) {
    return peaks * max(splat(1 / kLargestInt16), sqrt(squares) / kLongestInt16Line);
}

// Zero, or NaN where any value is not finite.
Floats faults_of(const float* values, int64_t stride, int64_t count) {
    const auto take = [](Floats sums, Floats each) { return sums + each * 0; };
    return fold(values, stride, count, take, kAdd);
}

// Rounds the vectors at `values`, `values + stride` and so on into the parts of one word.
template <int kBits>
ALWAYS_INLINE inline Words rounded_words(const float* values, int64_t stride, Floats scales,
                                         Floats offsets = Floats{}) {
    Words words = {};
    for (int part = 0; part < 32 / kBits; part++) {
        const Words integers =
            bits_of((load(values + part * stride) - offsets) * scales + kRounder);
        words |= (integers & ((1U << kBits) - 1)) << (part * kBits);
    }
    return words;
}

template <int kBits>
void write_row(const float* values, int64_t length, Floats steps, Floats offsets, RoundedRow& row) {
    constexpr int64_t kParts = 32 / kBits;
    const Floats scales = 1 / steps;
    for (int64_t word = 0; word < length / kParts; word += kLanes) {
        store(row.words + word,
              rounded_words<kBits>(values + word * kParts, kLanes, scales, offsets));
    }
    row.step = steps[0];
    row.offset = offsets[0];
}

// The place in its run of the first value of a word.
constexpr int64_t first_place(int64_t word, int64_t parts) {
    return word / kLanes * kLanes * parts + word % kLanes;
}

template <int kBits>
void write_columns(const float* values, int64_t stride, int64_t length, Floats steps, Panel& panel,
                   int64_t column) {
    constexpr int64_t kParts = 32 / kBits;
    const int64_t words = length / kParts;
    const Floats scales = 1 / steps;
    auto* target = words_of<uint32_t>(&panel, words, column);
    for (int64_t word = 0; word < words; word++) {
        const float* first = values + first_place(word, kParts) * stride;
        store(target + word * kStripColumns, rounded_words<kBits>(first, kLanes * stride, scales));
    }
    store(panel.steps + column, steps);
}

// The most that the weights of one sign add up to in any narrow sum.
Floats largest_narrow_sums(const float* values, int64_t stride, int64_t length) {
    Floats largest = {};
    for (int64_t word = 0; word < length / 4; word += kWordsInNarrowSum) {
        for (int64_t half = 0; half < 2; half++) {
            const float* first = values + (first_place(word, 4) + 2 * half * kLanes) * stride;
            Floats positive = {};
            Floats negative = {};
            for (int64_t i = 0; i < 2 * kWordsInNarrowSum; i++) {
                const Floats each = load(first + (i / 2 + i % 2 * kLanes) * stride);
                positive += max(each, Floats{});
                negative -= min(each, Floats{});
            }
            largest = max(largest, max(positive, negative));
        }
    }
    return largest;
}

}  // namespace

void round_row_to_int16(const float* values, int64_t length, RoundedRow& row) {
    const int64_t vectors = length / kLanes;
    const Floats peak = max_of_lanes(peaks_of(values, kLanes, vectors));
    const Floats squares = sum_of_lanes(squares_of(values, kLanes, vectors, peak));
    write_row<16>(values, length, int16_steps(peak, squares), Floats{}, row);
}

void round_row_to_int8(const float* values, int64_t length, RoundedRow& row) {
    const int64_t vectors = length / kLanes;
    const Floats highest = max_of_lanes(fold(values, kLanes, vectors, kMax, kMax));
    const Floats lowest = across_lanes(fold(values, kLanes, vectors, kMin, kMin), kMin);
    const Floats range = max(highest - lowest, splat(kLeastPeak));
    const Floats step = range / kLargestUint8 + sum_of_lanes(faults_of(values, kLanes, vectors));
    write_row<8>(values, length, step, lowest, row);
}

void round_panel_to_int16(const float* values, int64_t stride, int64_t length, Panel& panel) {
    for (int64_t column = 0; column < kPanelColumns; column += kLanes) {
        const float* first = values + column;
        const Floats peaks = peaks_of(first, stride, length);
        const Floats steps = int16_steps(peaks, squares_of(first, stride, length, peaks));
        write_columns<16>(first, stride, length, steps, panel, column);
    }
}

void round_panel_to_int8(const float* values, int64_t stride, int64_t length, Panel& panel) {
    for (int64_t column = 0; column < kPanelColumns; column += kLanes) {
        const float* first = values + column;
        Floats steps = peaks_of(first, stride, length) / kLargestInt8;
        if (instruction_set().has_narrow_int8_sums) {
            steps = max(steps, largest_narrow_sums(first, stride, length) / kLargestNarrowWeights);
        }
        steps += faults_of(first, stride, length);
        write_columns<8>(first, stride, length, steps, panel, column);
        const Floats scales = 1 / steps;
        const auto take = [&](Floats sums, Floats each) {
            return sums + ((each * scales + kRounder) - kRounder);
        };
        store(panel.sums + column, fold(first, stride, length, take, kAdd) * steps);
    }
}

}  // namespace tfbert
