#include "safeops/ops/indexing/advanced_index.h"

#include "safeops/ops/indexing/subscript.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/repeats.h"

namespace safeops {
namespace {

bool is_mask(const Selection::Term& term) { return term.array.dtype == DType::kBool; }

}  // namespace

void IndexArray::fail_at(Device& device, int64_t pick) const {
  const char* address = positions.data;
  for (int i = positions.rank() - 1; i >= 0; pick /= positions.shape[i--]) {
    address += pick % positions.shape[i] * positions.byte_stride(i);
  }
  char bytes[8];
  device.read(address, bytes, positions.width());
  fail_out_of_range(positions.width() == 4 ? load<int32_t>(bytes) : load<int64_t>(bytes), axis,
                    along.size);
}

AdvancedIndex::AdvancedIndex(Device& device, const View& x, const Selection& selection)
    : device_(device), x_(x), selection_(selection), picked_(selection.flags_shape) {
  const auto& terms = selection.terms;
  if (terms.size() == 1 && is_mask(terms[0]) && !picked_.contains(0)) {
    picks_ = pick_mask(terms[0]);
    picked_ = {picks_ ? kUnknown : 0};
    selection.result_shape(picked_);  // checks the rank
    return;
  }
  for (const Selection::Term& term : terms) {
    is_mask(term) ? add_mask_lookups(term) : add_lookup(term.array, term.axis);
  }
  element_count(shape());  // checks the rank and the size
  if (picked_.contains(0)) return;
  for (IndexArray& lookup : lookups_) lookup.positions = broadcast(lookup.positions, picked_);
}

IndexOffsets& AdvancedIndex::picks() {
  if (!picks_) picks_ = device_.pick(std::move(lookups_), element_count(picked_));
  return *picks_;
}

// Along a picked axis on which no position changes, only the last write counts. Without this a
// broadcast index could ask for any number of writes.
void AdvancedIndex::drop_repeats(View* listed) {
  for (int axis = 0; !picks_ && axis < picked_.size(); ++axis) {
    const auto varies = [&](const IndexArray& lookup) {
      return lookup.positions.strides[axis] != 0;
    };
    if (std::any_of(lookups_.begin(), lookups_.end(), varies)) continue;
    if (listed) keep_last(*listed, selection_.outer_rank + axis);
    for (IndexArray& lookup : lookups_) keep_last(lookup.positions, axis);
    picked_[axis] = 1;
  }
}

std::unique_ptr<IndexOffsets> AdvancedIndex::pick_mask(const Selection::Term& term) {
  if (term.array.empty()) return nullptr;
  const View masked = x_.axes(term.axis, term.axis + term.array.rank());
  return device_.pick(term.array, walk_over(masked));
}

// Beside other arrays, a mask stands for the coordinates of its set elements.
void AdvancedIndex::add_mask_lookups(const Selection::Term& term) {
  const std::unique_ptr<IndexOffsets> picks = pick_mask(term);
  const Dims shape{picks ? picks->count() : 0};
  picked_ = common_shape(picked_, shape, "the arrays in index");
  const int rank = term.array.rank();
  if (shape[0] == 0 || rank == 0) return;
  const View rows = device_.scratch(DType::kInt64, {shape[0], rank});
  device_.nonzero_static(term.array, 0, rows);
  for (int i = 0; i < rank; ++i) add_lookup(rows.at({shape, {rank}, i}), term.axis + i);
}

void AdvancedIndex::add_lookup(const View& positions, int axis) {
  picked_ = common_shape(picked_, positions.shape, "the arrays in index");
  if (positions.empty()) return;
  require_few_repeats(without_repeats(positions));
  const DType dtype = positions.dtype == DType::kInt32 ? DType::kInt32 : DType::kInt64;
  // A write to x must not change the positions that it has still to read.
  const bool usable =
      positions.dtype == dtype && positions.is_aligned() && !may_share_memory(positions, x_);
  lookups_.push_back({usable ? positions : device_.staged(positions, dtype),
                      {x_.shape[axis], x_.byte_stride(axis)},
                      axis});
}

Dims AdvancedIndex::shape() {
  if (picked_.contains(kUnknown)) picked_ = {picks_->count()};
  return selection_.result_shape(picked_);
}

// The elements of the first pick.
View AdvancedIndex::block_of(const View& listed) const {
  View block{listed.data, listed.dtype, selection_.rest.shape, selection_.rest.shape};
  for (int axis = 0; axis < block.rank(); ++axis) {
    block.strides[axis] =
        listed.strides[axis < selection_.outer_rank ? axis : axis + picked_.size()];
  }
  return block;
}

void AdvancedIndex::move(Move move, View listed) {
  if (picked_.contains(0)) return;
  if (x_.empty() || listed.empty()) {
    // Where the check is deferred, positions on an empty axis read as zeros.
    if (move == Move::kGather) device_.zeroed(listed);
    return picks().check();
  }
  if (move == Move::kScatter) drop_repeats(&listed);
  const int first = selection_.outer_rank, end = first + picked_.size();
  const Walk<1> along_picks = walk_over(listed.axes(first, end));
  if (along_picks.rank <= 1) return run(move, block_of(listed), along_picks.innermost().step[0]);

  // Kernels take one step per pick, so a value that repeats on only some picked axes is spelled
  // out.
  View compact = without_repeats(listed);
  for (int axis = first; axis < end; ++axis) compact.shape[axis] = listed.shape[axis];
  this->move(move, broadcast(device_.scratch_copy(compact), listed.shape));
}

void AdvancedIndex::fill(const View& element) {
  if (picked_.contains(0)) return;
  drop_repeats(nullptr);
  run(Move::kScatter, broadcast(element, selection_.rest.shape), 0);
}

void AdvancedIndex::run(Move move, const View& block, int64_t listed_step) {
  if (x_.empty() || block.empty()) return picks().check();
  GatherScatterPlan plan{move, x_.at(selection_.rest), block, selection_.outer_rank, listed_step,
                         false};
  if (move == Move::kScatter) {
    keep_last_of_repeats(plan.listed, plan.indexed);
    require_few_repeats(plan.indexed);
    plan.blocks_overlap = x_.layout().may_overlap_itself();
  } else if (move == Move::kAdd && is_complex(x_.dtype)) {
    plan.indexed = as_parts(plan.indexed);
    plan.listed = as_parts(plan.listed);
  }
  picks().move(plan);
}

void AdvancedIndex::clear_overwritten(const View& listed) {
  if (listed.empty()) return;
  uint8_t* const flags = picks().overwritten();
  if (!flags) return;
  Index index;
  for (int axis = 0; axis < selection_.outer_rank; ++axis) index.add_slice({}, {}, {});
  index.add_array(View::dense(flags, DType::kBool, picked_));
  setitem(device_, listed, index, device_.zeroed(device_.scratch(listed.dtype, {})));
}

}  // namespace safeops
