// The FPN ops on CUDA. distribute_fpn_proposals is a counting sort by level, and
// collect_fpn_proposals is a top-k that is then sorted by image. Neither kernel sequence waits for
// the device. fpn_cpu.cc is the CPU's version.
#include "safeops/ops/detection/fpn.h"

#include "safeops/cuda/upload.h"
#include "safeops/kernels/topk/topk_cuda.cuh"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;
static_assert(DistributeOptions::kMaxLevels <= kThreads, "one thread tallies each level");

// A row's level, and how many earlier rows of its tile share it.
struct LevelRank {
  uint8_t level, rank;
};

// Fills `tallies`, [levels, tiles], with the rows that each tile has on each level.
template <class T>
__global__ void __launch_bounds__(kThreads)
    assign_levels(Matrix rois, int64_t rows, Runs images, DistributeOptions options,
                  LevelRank* places, int64_t* tallies, int32_t* counts) {
  __shared__ int levels[kThreads];
  const int64_t tiles = ceil_div(rows, kThreads);
  const int thread = threadIdx.x;
  SAFEOPS_FOR_TASKS(tile, tiles) {
    const int64_t row = tile * kThreads + thread;
    const int level = row < rows ? options.level_of(rois.box_at<T>(row)) : -1;
    __syncthreads();  // the previous tile's levels have been read
    levels[thread] = level;
    __syncthreads();
    int rank = 0, tally = 0;
    for (int other = 0; other < kThreads; ++other) {
      rank += other < thread && levels[other] == level;
      tally += levels[other] == thread;
    }
    if (thread < options.levels()) tallies[thread * tiles + tile] = tally;
    if (row < rows) {
      places[row] = {static_cast<uint8_t>(level), static_cast<uint8_t>(rank)};
      atomicAdd(&counts[level * images.count + images.run_of(row)], 1);
    }
  }
}

// Writes each roi to its place among the joined levels. `ends` are the running totals of the
// tallies.
template <class T>
__global__ void __launch_bounds__(kThreads)
    move_to_levels(Matrix rois, int64_t rows, int levels, const LevelRank* places,
                   const int64_t* ends, int32_t* positions, Box<T>* joined, int32_t* bounds) {
  const int64_t tiles = ceil_div(rows, kThreads);
  SAFEOPS_FOR_TASKS(tile, tiles) {
    if (tile == 0 && static_cast<int>(threadIdx.x) < levels) {
      if (threadIdx.x == 0) bounds[0] = 0;
      bounds[threadIdx.x + 1] = static_cast<int32_t>(ends[(threadIdx.x + 1) * tiles - 1]);
    }
    const int64_t row = tile * kThreads + threadIdx.x;
    if (row >= rows) return;
    const LevelRank place = places[row];
    const int64_t tally = place.level * tiles + tile;
    const int64_t position = (tally > 0 ? ends[tally - 1] : 0) + place.rank;
    positions[row] = static_cast<int32_t>(position);
    joined[position] = rois.box_at<T>(row);
  }
}

template <class T>
T* data_of(const View& view) {
  return reinterpret_cast<T*>(view.data);
}

Runs uploaded(CudaDevice& device, const Runs& runs) {
  return {upload(device, runs.ends, runs.count), runs.count};
}

template <class T>
void distribute(CudaDevice& device, const DistributePlan& plan) {
  const int levels = plan.options.levels();
  const int64_t tiles = ceil_div(plan.rows, kThreads);
  LevelRank* const places = device.scratch<LevelRank>(plan.rows);
  int64_t* const tallies = device.scratch<int64_t>(levels * tiles);
  device.stream().launch(assign_levels<T>, tiles, kThreads, plan.rois, plan.rows,
                         uploaded(device, plan.images), plan.options, places, tallies,
                         data_of<int32_t>(plan.counts));
  inclusive_sum(device, tallies, levels * tiles);
  device.stream().launch(move_to_levels<T>, tiles, kThreads, plan.rois, plan.rows, levels, places,
                         tallies, data_of<int32_t>(plan.positions), data_of<Box<T>>(plan.joined),
                         data_of<int32_t>(plan.bounds));
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    assign_images(JoinedRois rois, ListEntry<T>* entries, int64_t count, int32_t* counts) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= count) return;
    const int64_t image = rois.image_of(entries[i].index);
    entries[i].list = static_cast<uint32_t>(image);
    atomicAdd(&counts[image], 1);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    gather_rois(JoinedRois rois, const ListEntry<T>* entries, int64_t count, Box<T>* best) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i < count) best[i] = rois.at<T>(entries[i].index);
  }
}

template <class T>
void collect(CudaDevice& device, const CollectPlan& plan) {
  JoinedRois rois = plan.rois;
  rois.levels = upload(device, rois.levels, rois.runs.count / rois.images);
  rois.runs = uploaded(device, rois.runs);

  // The scores are the op's own copy and cannot change, so no entry is padding.
  const int64_t wanted = plan.best.shape[0], tasks = ceil_div(wanted, kThreads);
  const OneList<T> list{data_of<T>(plan.scores), static_cast<uint32_t>(plan.scores.shape[0]),
                        static_cast<uint32_t>(wanted)};
  ListEntry<T>* const entries = top_k_unsorted<T>(device, list, 1, wanted);
  device.stream().launch(assign_images<T>, tasks, kThreads, rois, entries, wanted,
                         data_of<int32_t>(plan.counts));
  sort_entries(device, entries, wanted);
  device.stream().launch(gather_rois<T>, tasks, kThreads, rois, entries, wanted,
                         data_of<Box<T>>(plan.best));
}

}  // namespace

void CudaDevice::distribute_proposals(const DistributePlan& plan) {
  plan.joined.dtype == DType::kFloat32 ? distribute<float>(*this, plan)
                                       : distribute<double>(*this, plan);
}

void CudaDevice::collect_proposals(const CollectPlan& plan) {
  plan.best.dtype == DType::kFloat32 ? collect<float>(*this, plan) : collect<double>(*this, plan);
}

}  // namespace safeops::cuda
