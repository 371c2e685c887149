#include "instruction_set.h"

#include "call.h"

namespace tfbert {
namespace {

constexpr const InstructionSet* kAll[] = {&kPlain, &kAvx2, &kAvxVnni, &kAvx512Vnni};
const InstructionSet* chosen = &kAvx2;

}  // namespace

const InstructionSet& instruction_set() { return *chosen; }

// The caller has checked that the processor has it.
EXPORTED void tfbert_use_instruction_set(const char* name) {
    for (const InstructionSet* each : kAll) {
        if (strcmp(each->name, name) == 0) chosen = each;
    }
}

}  // namespace tfbert
