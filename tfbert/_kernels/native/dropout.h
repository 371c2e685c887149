// The masks of tfbert/_models/dropout.py, bit for bit.
#pragma once

#include "call.h"
#include "vectors.h"

namespace tfbert {

class Dropout {
  public:
    explicit Dropout(const Call& call)
        : threshold_(static_cast<uint32_t>(call.number("dropout_rate") * 0x1p32)),
          gain_(static_cast<float>(1 / (1 - call.number("dropout_rate")))) {}

    static uint32_t row_key(uint32_t seed, uint32_t site) {
        uint32_t bits = seed ^ site;
        bits = (bits ^ (bits >> 16)) * kFirstMultiplier;
        bits = (bits ^ (bits >> 15)) * kSecondMultiplier;
        return bits ^ (bits >> 16);
    }

    Ints is_kept(uint32_t row_key, Words column_keys) const {
        const Words bits = (column_keys ^ row_key) * kFirstMultiplier;
        return (bits ^ (bits >> 15)) * kSecondMultiplier >= threshold_;
    }

    Floats apply(Floats values, Ints is_kept) const { return is_kept ? values * gain_ : Floats{}; }

  private:
    static constexpr uint32_t kFirstMultiplier = 0x7FEB352D;
    static constexpr uint32_t kSecondMultiplier = 0x846CA68B;
    uint32_t threshold_;
    float gain_;
};

}  // namespace tfbert
