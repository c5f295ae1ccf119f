// Prepares a gather or scatter. A lone mask goes to the device as it is. Otherwise each mask
// becomes integer arrays of coordinates, as in NumPy, and all arrays are broadcast to one shape.
#include "safeops/ops/indexing/advanced_index.h"

#include <functional>

#include "safeops/ops/indexing/subscript.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/repeats.h"

namespace safeops {
namespace {

bool is_mask(const Selection::Term& term) { return term.array.dtype == DType::kBool; }

}  // namespace

void IndexArray::fail_at(Device& device, int64_t entry) const {
  const char* address = positions.data;
  for (int i = positions.rank() - 1; i >= 0; entry /= positions.shape[i--]) {
    address += entry % positions.shape[i] * positions.byte_stride(i);
  }
  char bytes[8];
  device.read(address, bytes, positions.width());
  fail_out_of_range(positions.width() == 4 ? load<int32_t>(bytes) : load<int64_t>(bytes), axis,
                    along.size);
}

AdvancedIndex::AdvancedIndex(Device& device, const View& x, const Selection& selection,
                             const ScatterReduction& reduction)
    : device_(device),
      x_(x),
      selection_(selection),
      reduction_(reduction),
      index_shape_(selection.flags_shape) {
  const auto& terms = selection.terms;
  const bool reduces = reduction.op != ScatterOp::kAssign;
  if (terms.size() == 1 && is_mask(terms[0]) && !index_shape_.contains(0) && !reduces) {
    offsets_ = mask_offsets(terms[0]);
    index_shape_ = {offsets_ ? kUnknown : 0};
    selection.result_shape(index_shape_);  // checks the rank
    return;
  }
  for (const Selection::Term& term : terms) {
    is_mask(term) ? add_mask_coordinates(term) : add_positions(term.array, term.axis);
  }
  element_count(shape());  // checks the rank and the size
  if (index_shape_.contains(0)) return;
  for (IndexArray& array : arrays_) array.positions = broadcast(array.positions, index_shape_);
}

IndexOffsets& AdvancedIndex::offsets() {
  if (!offsets_) offsets_ = device_.index_offsets(std::move(arrays_), element_count(index_shape_));
  return *offsets_;
}

// Narrows each axis of the index along which no position changes to its last entry, since only that
// write counts. Without this a broadcast index could ask for any number of writes.
void AdvancedIndex::drop_repeats(View* values) {
  for (int axis = 0; !offsets_ && axis < index_shape_.size(); ++axis) {
    const auto varies = [&](const IndexArray& array) { return array.positions.strides[axis] != 0; };
    if (std::any_of(arrays_.begin(), arrays_.end(), varies)) continue;
    if (values) keep_last(*values, selection_.outer_rank + axis);
    for (IndexArray& array : arrays_) keep_last(array.positions, axis);
    index_shape_[axis] = 1;
  }
}

std::unique_ptr<IndexOffsets> AdvancedIndex::mask_offsets(const Selection::Term& term) {
  if (term.array.empty()) return nullptr;
  const View masked = x_.axes(term.axis, term.axis + term.array.rank());
  return device_.index_offsets(term.array, walk_over(masked));
}

// Beside other arrays, a mask stands for the coordinates of its set elements.
void AdvancedIndex::add_mask_coordinates(const Selection::Term& term) {
  const std::unique_ptr<IndexOffsets> offsets = mask_offsets(term);
  const Dims shape{offsets ? offsets->count() : 0};
  index_shape_ = common_shape(index_shape_, shape, "the arrays in index");
  const int rank = term.array.rank();
  if (shape[0] == 0 || rank == 0) return;
  const View rows = device_.scratch(DType::kInt64, {shape[0], rank});
  device_.nonzero_static(term.array, 0, rows);
  for (int i = 0; i < rank; ++i) add_positions(rows.at({shape, {rank}, i}), term.axis + i, true);
}

void AdvancedIndex::add_positions(const View& positions, int axis, bool is_in_range) {
  index_shape_ = common_shape(index_shape_, positions.shape, "the arrays in index");
  if (positions.empty()) return;
  if (!positions.data) return add_element_coordinates(positions.shape, axis);
  require_few_repeats(without_repeats(positions));
  const DType dtype = positions.dtype == DType::kInt32 ? DType::kInt32 : DType::kInt64;
  // A write to x must not change the positions that it has still to read.
  const bool usable =
      positions.dtype == dtype && positions.is_aligned() && !may_share_memory(positions, x_);
  const int64_t size = x_.shape[axis];
  const std::optional<Extent> known = device_.known_range(positions);
  arrays_.push_back({usable ? positions : device_.staged(positions, dtype),
                     {size, x_.byte_stride(axis)},
                     axis,
                     is_in_range || (known && known->lowest >= -size && known->highest < size)});
}

// All such terms have the index's rank, and share one implicit array.
void AdvancedIndex::add_element_coordinates(const Dims& shape, int axis) {
  const auto along = std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n > 1; });
  if (along == shape.end()) return;
  auto array = std::find_if(arrays_.begin(), arrays_.end(), std::mem_fn(&IndexArray::is_implicit));
  if (array == arrays_.end()) {
    const int rank = shape.size();
    const View none{nullptr, DType::kUInt8, Dims::filled(rank, 1), Dims::filled(rank, 0)};
    array = arrays_.insert(array, {none, {}, axis, true});
  }
  const auto index_axis = static_cast<int>(along - shape.begin());
  array->positions.shape[index_axis] = *along;
  array->positions.strides[index_axis] = x_.byte_stride(axis);
}

Dims AdvancedIndex::shape() {
  if (is_uncounted()) index_shape_ = {offsets_->count()};
  return selection_.result_shape(index_shape_);
}

// The size that a shape has on the axis of a lone mask's entries, when it is broadcast to x[index].
int64_t AdvancedIndex::entries_in(const Dims& values) const {
  const int axis = values.size() - 1 - (selection_.rest.rank() - selection_.outer_rank);
  return axis >= 0 ? values[axis] : 1;
}

void AdvancedIndex::expect_entries(int64_t most) {
  if (!is_uncounted()) return;
  index_shape_ = {offsets_->count_expecting(min_of(most, selection_.terms[0].array.count()))};
}

void AdvancedIndex::expect_value(const Dims& value) {
  const int64_t entries = entries_in(value);
  expect_entries(entries == 1 ? INT64_MAX : entries);
}

Dims AdvancedIndex::shape_to_write(const Dims& value) {
  if (!is_uncounted()) return shape();
  const Dims one_entry = selection_.result_shape({1});
  if (is_assignable(value, one_entry)) return one_entry;
  expect_value(value);
  return shape();
}

// The block of `values` that belongs to the first entry.
View AdvancedIndex::block_of(const View& values) const {
  View block{values.data, values.dtype, selection_.rest.shape, selection_.rest.shape};
  for (int axis = 0; axis < block.rank(); ++axis) {
    block.strides[axis] =
        values.strides[axis < selection_.outer_rank ? axis : axis + index_shape_.size()];
  }
  return block;
}

void AdvancedIndex::move(Direction direction, View values) {
  if (index_shape_.contains(0)) return;
  if (x_.empty() || values.empty()) {
    // Where the check is deferred, positions on an empty axis read as zeros.
    if (direction == Direction::kGather) device_.zeroed(values);
    return offsets().check();
  }
  if (direction == Direction::kScatter) drop_repeats(&values);
  const int first = selection_.outer_rank, end = first + index_shape_.size();
  const Walk<1> along_entries = walk_over(values.axes(first, end));
  if (along_entries.rank <= 1) {
    return run(direction, block_of(values), along_entries.innermost().step[0]);
  }

  // Kernels step through the values by a fixed distance per entry. Values without such a step, as
  // when they are broadcast along only some axes of the index, are copied out in full along those
  // axes.
  View compact = without_repeats(values);
  for (int axis = first; axis < end; ++axis) compact.shape[axis] = values.shape[axis];
  this->move(direction, broadcast(device_.scratch_copy(compact), values.shape));
}

void AdvancedIndex::fill(const View& element) {
  if (index_shape_.contains(0)) return;
  drop_repeats(nullptr);
  run(Direction::kScatter, broadcast(element, selection_.rest.shape), 0);
}

void AdvancedIndex::run(Direction direction, const View& block, int64_t values_step) {
  if (x_.empty() || block.empty()) return offsets().check();
  GatherScatterPlan plan{
      direction, x_.at(selection_.rest), block, selection_.outer_rank, values_step, false};
  plan.is_disposable = is_disposable_;
  if (direction == Direction::kScatter) {
    keep_last_of_repeats(plan.values, plan.indexed);
    require_few_repeats(plan.indexed);
    plan.blocks_overlap = x_.layout().may_overlap_itself();
  } else if (direction == Direction::kReduce) {
    plan.reduction = reduction_;
    if (reduction_.scales_places) plan.reduction.factors += plan.indexed.data - x_.data;
  }
  if ((direction == Direction::kAdd || plan.reduction.factors) && is_complex(x_.dtype)) {
    plan.indexed = as_parts(plan.indexed);
    plan.values = as_parts(plan.values);
  }
  offsets().gather_or_scatter(plan);
}

void AdvancedIndex::clear_overwritten(const View& values) {
  if (values.empty()) return;
  uint8_t* const flags = offsets().overwritten();
  if (!flags) return;
  const View zero = device_.zeroed(device_.scratch(values.dtype, {}));
  if (values.count() == element_count(index_shape_)) {
    const View mask = View::dense(flags, DType::kBool, values.shape);
    return device_.choose(mask, broadcast(zero, values.shape), values, values);
  }
  Index index;
  for (int axis = 0; axis < selection_.outer_rank; ++axis) index.add_slice({}, {}, {});
  index.add_array(View::dense(flags, DType::kBool, index_shape_));
  setitem(device_, values, index, zero);
}

}  // namespace safeops
