// From float32 to the formats of formats.h.
#pragma once

#include "copy.h"
#include "formats.h"

namespace tfbert {

// One run of up to kPanelColumns lines of an operand.
struct Lines {
    Block block;
    bool are_rows;  // of `block`, and not its columns
    bool applies_gelu;
    int64_t bits;
};

// In int8 the lines must be rows.
void round_to_rows(const Lines& lines, RoundedRow* rows);

void round_to_panel(const Lines& lines, Panel& panel);

}  // namespace tfbert
