// Copies of a part of a matrix, as it stands or transposed.
#pragma once

#include "vectors.h"

namespace tfbert {

struct Block {
    const float* data;
    int64_t stride;
    int64_t rows;
    int64_t columns;

    const float* row(int64_t index) const { return data + index * stride; }
};

// The target's rows are filled up with zeros to whole vectors.
void copy(const Block& source, float* target, int64_t stride);

// The target's rows are filled up with zeros to a multiple of eight.
void copy_transposed(const Block& source, float* target, int64_t stride);

}  // namespace tfbert
