#pragma once

#include "ir/tensor_ops.h"

namespace sterling::testing {

// A program with the inputs to run it on.
struct Sample {
  ir::Program program;
  std::vector<Literal> inputs;
};

class SampleBuilder {
 public:
  ir::Builder& builder() { return builder_; }

  ir::Tensor input(Literal value) {
    return builder_.input(inputs_.emplace_back(std::move(value)).type());
  }

  Sample finish(const ir::Tensors& outputs) const { return {builder_.finish(outputs), inputs_}; }

 private:
  ir::Builder builder_;
  std::vector<Literal> inputs_;
};

}  // namespace sterling::testing
