// As much of Paddle's inference API as examples/server/serve.cc uses. The real header comes only
// with Paddle's C++ package, but a wheel's libpaddle.so exports the same classes.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace paddle {

// Far larger than the real one, and never destroyed.
class AnalysisConfig {
 public:
  AnalysisConfig(const std::string& model, const std::string& parameters);

 private:
  alignas(16) char opaque_[1 << 15];
};

}  // namespace paddle

namespace paddle_infer {

using Config = paddle::AnalysisConfig;

class Tensor {
 public:
  void Reshape(const std::vector<int>& shape);
  std::vector<int> shape() const;
  template <class T>
  void CopyFromCpu(const T* data);
  template <class T>
  void CopyToCpu(T* data) const;

  static void operator delete(void*) {}  // its size is not known here
};

class Predictor {
 public:
  std::vector<std::string> GetInputNames();
  std::vector<std::string> GetOutputNames();
  std::unique_ptr<Tensor> GetInputHandle(const std::string& name);
  std::unique_ptr<Tensor> GetOutputHandle(const std::string& name);
  bool Run();
};

std::shared_ptr<Predictor> CreatePredictor(const Config& config);

}  // namespace paddle_infer
