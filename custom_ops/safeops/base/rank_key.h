// Sort keys for top-k (kernels/topk/). A key is an unsigned integer made from a float score, so
// that sorting keys upwards puts the best score first and radix methods can work on its bits.
#pragma once

#include "safeops/base/portable.h"

namespace safeops {

template <class T>
using RankKey = Word<sizeof(T)>;

// The key of NaN, which sorts after every number.
template <class T>
inline constexpr RankKey<T> kNanKey = ~RankKey<T>{0};

// An integer that rises as the score falls. Equal scores, the two zeros included, get equal keys.
template <class T>
SAFEOPS_HD RankKey<T> rank_key(T score) {
  using Key = RankKey<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const Key bits = bit_cast<Key>(score);
  if (score != score) return kNanKey<T>;
  return bits > kSign ? bits : ~bits & ~kSign;
}

// The score that has this key.
template <class T>
SAFEOPS_HD T score_of_key(RankKey<T> key) {
  constexpr RankKey<T> kSign = RankKey<T>{1} << (8 * sizeof(T) - 1);
  return bit_cast<T>(key >= kSign ? key : ~key & ~kSign);
}

}  // namespace safeops
