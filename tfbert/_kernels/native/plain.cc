// The reference that tests compare each instruction set with: one number at a time.
#include "instruction_set.h"

namespace tfbert {
namespace {

template <class Left, class Right>
int32_t dot(uint32_t left_word, uint32_t right_word) {
    constexpr int kBits = 8 * sizeof(Left);
    int32_t sum = 0;
    for (int shift = 0; shift < 32; shift += kBits) {
        sum += static_cast<Left>(left_word >> shift) * static_cast<Right>(right_word >> shift);
    }
    return sum;
}

// The sums are signed, so that the undefined-behaviour sanitizer would report an overflow.
template <class Left, class Right>
void integer_matmul(const IntegerMatmul& job) {
    for (int64_t r = 0; r < job.row_count; r++) {
        const RoundedRow& row = job.rows[r];
        for (int64_t column = 0; column < kPanelColumns; column++) {
            const auto* words = words_of<const uint32_t>(job.panel, job.words, column);
            int32_t total = 0;
            for (int64_t word = 0; word < job.words; word++) {
                total += dot<Left, Right>(row.words[word], words[word * kStripColumns]);
            }
            float& sum = job.sums[r * kPanelColumns + column];
            sum += static_cast<float>(total) * (job.panel->steps[column] * row.step);
            if (row.offset != 0) sum += job.panel->sums[column] * row.offset;
        }
    }
}

void float_matmul(const FloatMatmul& job) {
    for (int64_t row = 0; row < job.rows; row++) {
        for (int64_t column = 0; column < job.columns; column++) {
            float sum = 0;
            for (int64_t k = 0; k < job.depth; k++) {
                sum += job.left[row * job.left_row_stride + k * job.left_depth_stride] *
                       job.right[k * job.right_stride + column];
            }
            float& result = job.result[row * job.result_stride + column];
            result = job.adds ? result + sum : sum;
        }
    }
}

}  // namespace

const InstructionSet kPlain = {
    .name = "plain",
    .int16 = integer_matmul<int16_t, int16_t>,
    .int8 = integer_matmul<uint8_t, int8_t>,
    .float32 = float_matmul,
    .has_narrow_int8_sums = false,
};

}  // namespace tfbert
