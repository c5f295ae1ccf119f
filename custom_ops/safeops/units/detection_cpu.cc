// The CPU kernels of the detection ops.
#include "safeops/kernels/greedy_nms/greedy_nms_cpu.cc"
#include "safeops/kernels/topk/topk_cpu.cc"
#include "safeops/ops/detection/fpn_cpu.cc"
#include "safeops/ops/detection/generate_proposals_cpu.cc"
#include "safeops/ops/detection/multiclass_nms_cpu.cc"
#include "safeops/ops/detection/nms_cpu.cc"
#include "safeops/ops/roi/channel_blocks_cpu.cc"
#include "safeops/ops/roi/roi_cpu.cc"
