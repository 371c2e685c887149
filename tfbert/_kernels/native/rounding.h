// From float32 to the formats of formats.h. `length` is a multiple of kRunMultiple.
#pragma once

#include "formats.h"

namespace tfbert {

void round_row_to_int16(const float* values, int64_t length, RoundedRow& row);
void round_row_to_int8(const float* values, int64_t length, RoundedRow& row);

// `values` is [length, kPanelColumns], with rows that are `stride` apart.
void round_panel_to_int16(const float* values, int64_t stride, int64_t length, Panel& panel);
void round_panel_to_int8(const float* values, int64_t stride, int64_t length, Panel& panel);

}  // namespace tfbert
