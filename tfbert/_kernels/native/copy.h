// Copies of a part of a matrix, as it stands or transposed.
#pragma once

#include "vectors.h"

namespace tfbert {

struct Block {
    const float* data;
    int64_t stride;
    int64_t rows;
    int64_t columns;
};

// The target's columns are filled up with zeros to `padded_columns`.
void copy(const Block& source, float* target, int64_t stride, int64_t padded_columns);

// The target's columns, which are the source's rows, are filled up with zeros to a whole vector.
void copy_transposed(const Block& source, float* target, int64_t stride);

}  // namespace tfbert
