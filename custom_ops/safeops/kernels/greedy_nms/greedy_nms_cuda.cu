// Greedy NMS in rounds of 1024 candidates. In each round the whole GPU compares the candidates with
// the boxes kept so far and with each other, and then one block per list decides among them. So
// memory grows linearly with the boxes, and a list that is closed costs nothing more.
#include "safeops/kernels/greedy_nms/greedy_nms_cuda.h"

#include "safeops/cuda/block.cuh"

namespace safeops::cuda {
namespace {

constexpr int kRound = 1024, kWords = kRound / kWarpSize;
// A comparing block takes this many candidates, one per thread, and this many other boxes.
constexpr int kCompareThreads = 256, kOthers = 128;

// The bits of an IoU, in a type that atomicMax takes. They order as the values do, from 0 up.
template <class T>
using IouBits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;

template <class T>
struct State {
  NmsProblem<T> problem;
  NmsResult<T> kept;
  T* thresholds;      // [lists], as eta has left them
  int width;          // the most candidates in a round, so that short lists take little memory
  IouBits<T>* worst;  // [lists, width]: each candidate's highest IoU with an earlier round's box
  uint32_t* suppressors;  // [lists, words, width]: earlier candidates that would suppress it

  SAFEOPS_HD int64_t words() const { return ceil_div(width, kWarpSize); }

  // `first` is the round's first slot. Before the first round nothing has been written, so these
  // give the initial values themselves.
  __device__ bool closed(int64_t list, int64_t first) const {
    return first > 0 && kept.closed[list];
  }
  __device__ int count(int64_t list, int64_t first) const {
    return first > 0 ? kept.counts[list] : 0;
  }
  __device__ T threshold(int64_t list, int64_t first) const {
    return first > 0 ? thresholds[list] : problem.rule.threshold;
  }
};

template <class T>
__device__ T iou(const Box<T>& a, const Box<T>& b, T pixel) {
  return intersection_over_union(a, area(a, pixel), b, area(b, pixel), pixel);
}

// The first kernel of a round, which fills `suppressors` and `worst`. Each list has `tiles` tiles
// of other boxes to compare with: first this round's candidates, and then the boxes already kept.
template <class T>
__global__ void __launch_bounds__(kCompareThreads)
    compare(State<T> state, int64_t first, int64_t tiles, int64_t tasks) {
  constexpr int kGroups = kRound / kCompareThreads, kRoundTiles = kRound / kOthers;
  __shared__ Box<T> others[kOthers];
  __shared__ int64_t other_labels[kOthers];
  const NmsProblem<T>& problem = state.problem;
  const int candidates = static_cast<int>(min_of<int64_t>(problem.slots - first, kRound));

  SAFEOPS_FOR_TASKS(task, tasks) {
    const int group = static_cast<int>(task % kGroups) * kCompareThreads;
    const int64_t tile = task / kGroups % tiles, list = task / kGroups / tiles;
    const int kept = state.count(list, first);
    const bool in_round = tile < kRoundTiles;
    const int64_t first_other = (in_round ? tile : tile - kRoundTiles) * kOthers;
    const int64_t end_other = in_round ? min_of(candidates, group + kCompareThreads) : kept;
    if (state.closed(list, first) || group >= candidates || first_other >= end_other) continue;

    const Box<T>* const round = problem.boxes + list * problem.slots + first;
    const Box<T>* const source = in_round ? round : state.kept.boxes + list * problem.limit;
    const int count = static_cast<int>(min_of<int64_t>(end_other - first_other, kOthers));
    __syncthreads();  // the previous task's boxes have been read
    if (static_cast<int>(threadIdx.x) < count) {
      const int64_t other = first_other + threadIdx.x;
      others[threadIdx.x] = source[other];
      if (problem.labels) {
        const int64_t slot =
            in_round ? first + other : state.kept.slots[list * problem.limit + other];
        other_labels[threadIdx.x] = problem.labels[list * problem.slots + slot];
      }
    }
    __syncthreads();

    const int candidate = group + threadIdx.x;
    if (candidate >= candidates || !problem.usable[list * problem.slots + first + candidate])
      continue;
    const Box<T> box = round[candidate];
    const T threshold = state.threshold(list, first), pixel = problem.rule.pixel;
    const bool labelled = problem.labels != nullptr;
    const int64_t label = labelled ? problem.labels[list * problem.slots + first + candidate] : 0;
    if (in_round) {
      const int earlier = min_of(count, candidate - static_cast<int>(first_other));
      // Writes every word up to the candidate's own, even where that one has no earlier candidate.
      for (int base = 0; base <= earlier && base < kOthers; base += 32) {
        uint32_t word = 0;
        for (int i = base; i < min_of(base + 32, earlier); ++i) {
          if (labelled && other_labels[i] != label) continue;
          word |= uint32_t{iou(box, others[i], pixel) > threshold} << (i - base);
        }
        const int64_t row = list * state.words() + (first_other + base) / 32;
        state.suppressors[row * state.width + candidate] = word;
      }
    } else {
      T worst = min_of(threshold, T{0});
      for (int i = 0; i < count; ++i) {
        if (labelled && other_labels[i] != label) continue;
        worst = max_of(worst, iou(box, others[i], pixel));
      }
      // A `worst` of 0 means that nothing suppresses the candidate, yet an IoU of 0 is above a
      // negative threshold. So any IoU above the threshold is stored as 1.
      if (worst > threshold) worst = 1;
      if (worst > 0) {
        atomicMax(&state.worst[list * state.width + candidate], bit_cast<IouBits<T>>(worst));
      }
    }
  }
}

// With a fixed threshold the warps decide in turn, each by bit operations alone. Returns whether
// this thread's candidate is kept.
__device__ bool decide_by_bits(bool alive, const uint32_t* suppressors, int width, int candidates) {
  __shared__ uint32_t kept_words[kWords];
  uint32_t word = alive ? suppressors[0] : 0;
  for (int turn = 0; turn * kWarpSize < candidates; ++turn) {
    // Loaded a turn ahead, to hide its latency.
    const uint32_t next_word = alive && turn < warp_index() ? suppressors[(turn + 1) * width] : 0;
    if (turn == warp_index()) {
      // Lane i is right after i passes at the latest, and chains of overlaps are short.
      uint32_t kept = 0, previous;
      do {
        previous = kept;
        kept = __ballot_sync(kAllLanes, alive && (word & previous) == 0);
      } while (kept != previous);
      if (lane_index() == 0) kept_words[turn] = kept;
    }
    __syncthreads();
    alive = alive && (word & kept_words[turn]) == 0;
    word = next_word;
  }
  return alive;
}

// While eta lowers the threshold after every box, boxes are kept one at a time.
template <class T>
__device__ bool decide_one_by_one(bool alive, T worst, const Box<T>* round,
                                  const NmsProblem<T>& problem, int64_t room, T& threshold) {
  __shared__ uint32_t alive_words[2][kWords];  // in turns, which saves a barrier per box
  const Box<T> box = alive ? round[threadIdx.x] : Box<T>{};
  bool kept = false;
  for (int64_t turn = 0; turn < room; ++turn) {
    uint32_t* const words = alive_words[turn % 2];
    const uint32_t own_word = __ballot_sync(kAllLanes, alive);
    if (lane_index() == 0) words[warp_index()] = own_word;
    __syncthreads();
    const uint32_t warps = __ballot_sync(kAllLanes, words[lane_index()] != 0);
    if (warps == 0) break;
    const int warp = __ffs(warps) - 1;
    const unsigned winner = warp * kWarpSize + __ffs(words[warp]) - 1;

    threshold = problem.rule.adapt(threshold);
    kept |= threadIdx.x == winner;
    if (alive) worst = max_of(worst, iou(box, round[winner], problem.rule.pixel));
    alive = alive && threadIdx.x != winner && !(worst > threshold);
  }
  return kept;
}

// The second kernel of a round: one block per list decides which candidates stay, and appends them
// to the result.
template <class T>
__global__ void __launch_bounds__(kRound) decide(State<T> state, int64_t first) {
  const NmsProblem<T>& problem = state.problem;
  const int candidates = static_cast<int>(min_of<int64_t>(problem.slots - first, kRound));
  SAFEOPS_FOR_TASKS(list, problem.lists) {
    if (state.closed(list, first)) continue;
    const int count = state.count(list, first);
    T threshold = state.threshold(list, first);
    const int64_t round = list * problem.slots + first;
    bool kept = static_cast<int>(threadIdx.x) < candidates && problem.usable[round + threadIdx.x];

    if (state.suppressors) {
      const int own = min_of<int>(threadIdx.x, state.width - 1);
      T worst = 0;
      if (problem.slots > kRound) {
        IouBits<T>& worst_bits = state.worst[list * state.width + own];
        if (first > 0) worst = bit_cast<T>(worst_bits);
        worst_bits = 0;  // for the next round
      }
      const bool alive = kept && !(worst > max_of(threshold, T{0}));
      kept =
          problem.rule.adapt(threshold) == threshold
              ? decide_by_bits(alive, state.suppressors + list * state.words() * state.width + own,
                               state.width, candidates)
              : decide_one_by_one(alive, worst, problem.boxes + round, problem,
                                  problem.limit - count, threshold);
    }

    // Its barrier comes after every thread has read the list's state.
    const Prefix<int> prefix = block_prefix_sum<kRound>(int{kept});
    const int64_t place = int64_t{count} + prefix.before;
    if (kept && place < problem.limit) {
      state.kept.slots[list * problem.limit + place] = static_cast<int32_t>(first + threadIdx.x);
      state.kept.boxes[list * problem.limit + place] = problem.boxes[round + threadIdx.x];
    }
    if (threadIdx.x == 0) {
      state.kept.counts[list] =
          static_cast<int32_t>(min_of(int64_t{count} + prefix.total, problem.limit));
      state.kept.closed[list] = int64_t{count} + prefix.total >= problem.limit;
      state.thresholds[list] = threshold;
    }
  }
}

}  // namespace

template <class T>
NmsResult<T> greedy_nms(CudaDevice& device, const NmsProblem<T>& problem,
                        BetweenRounds<T> between_rounds) {
  const int64_t lists = problem.lists;
  const bool compares = problem.rule.compares();
  const int width = static_cast<int>(min_of<int64_t>(problem.slots, kRound));
  const State<T> state{
      problem,
      {device.scratch<int32_t>(lists), device.scratch<int32_t>(lists * problem.limit),
       device.scratch<Box<T>>(lists * problem.limit), device.scratch<uint8_t>(lists)},
      device.scratch<T>(lists),
      width,
      compares ? device.scratch<IouBits<T>>(lists * width) : nullptr,
      compares ? device.scratch<uint32_t>(lists * ceil_div(width, kWarpSize) * width) : nullptr};

  for (int64_t first = 0; first < problem.slots; first += kRound) {
    if (first > 0) between_rounds(state.kept, first);
    if (compares) {
      const int64_t tiles = ceil_div(kRound + min_of(first, problem.limit), kOthers);
      const int64_t tasks = lists * tiles * (kRound / kCompareThreads);
      device.stream().launch(compare<T>, tasks, kCompareThreads, state, first, tiles, tasks);
    }
    device.stream().launch(decide<T>, lists, kRound, state, first);
  }
  return state.kept;
}

template NmsResult<float> greedy_nms(CudaDevice&, const NmsProblem<float>&, BetweenRounds<float>);
template NmsResult<double> greedy_nms(CudaDevice&, const NmsProblem<double>&,
                                      BetweenRounds<double>);

}  // namespace safeops::cuda
