// Runs an exported model of one float32 input once, and prints its first result, which is float32.
//
//   serve MODEL PARAMETERS SIZE...
//
// The input has those sizes and holds 0, 1, 2 and so on. Built as it stands, this is a plain Paddle
// server, to be started with LD_PRELOAD. Built with -DWITH_SAFEOPS, it makes the one call itself.
#include <cstdio>
#include <functional>
#include <numeric>

#include "paddle_inference_api.h"

#ifdef WITH_SAFEOPS
#include "safeops/server.h"
#endif

namespace {

int count_of(const std::vector<int>& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<>());
}

void serve(const char* model, const char* parameters, const std::vector<int>& shape) {
  const paddle_infer::Config config(model, parameters);
  const auto predictor = paddle_infer::CreatePredictor(config);

  std::vector<float> values(count_of(shape));
  std::iota(values.begin(), values.end(), 0.0f);
  const auto input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
  input->Reshape(shape);
  input->CopyFromCpu(values.data());
  predictor->Run();

  const auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  values.resize(count_of(output->shape()));
  if (!values.empty()) output->CopyToCpu(values.data());
  for (const float value : values) std::printf("%g ", value);
  std::printf("\n");
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) return std::fprintf(stderr, "usage: serve MODEL PARAMETERS SIZE...\n"), 2;
#ifdef WITH_SAFEOPS
  if (const char* problem = safeops_patch()) return std::fprintf(stderr, "%s\n", problem), 1;
#endif
  try {
    std::vector<int> shape;
    for (int i = 3; i < count; ++i) shape.push_back(std::stoi(arguments[i]));
    serve(arguments[1], arguments[2], shape);
  } catch (const std::exception& error) {
    return std::fprintf(stderr, "%s\n", error.what()), 1;
  }
#ifdef WITH_SAFEOPS
  std::fputs(safeops_report(), stderr);
#endif
}
