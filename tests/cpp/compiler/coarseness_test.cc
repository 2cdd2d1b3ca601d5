// Which functions may be computed coarsely. No device is needed.
#include "compiler/fusion/coarseness.h"

#include <gmock/gmock.h>

#include "ir/tensor_ops.h"

namespace sterling::compiler {
namespace {

using ir::Prim;
using ir::Tensor;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Coarseness : public ::testing::Test {
 protected:
  static Tensor halved(const Tensor& y) { return cast(y, DType::f16); }

  std::vector<Prim> coarse_in(const ir::Tensors& outputs) const {
    const ir::Program program = builder.finish(outputs);
    const std::vector<bool> is_coarse = find_coarse_nodes(program, /*is_attention=*/false);
    std::vector<Prim> found;
    for (ir::NodeId id = 0; id < program.size(); ++id) {
      if (is_coarse[id]) found.push_back(program[id].prim);
    }
    return found;
  }

  ir::Builder builder;
  Tensor x = builder.input({DType::f32, {4, 8}});
};

TEST_F(Coarseness, WhatIsOnlyRoundedToAHalfTypeIsCoarse) {
  const Tensor powers = exp(x);
  EXPECT_THAT(coarse_in({halved(1 / (1 + exp(-x)))}), ElementsAre(Prim::exp, Prim::div));
  EXPECT_THAT(coarse_in({halved(powers / reduce(ir::Combiner::sum, powers, {1}, true))}),
              ElementsAre(Prim::exp, Prim::div));
}

TEST_F(Coarseness, WhatCouldShowTheErrorIsNot) {
  const Tensor powers = exp(x);
  Tensor squared = powers;
  for (int i = 0; i < 6; ++i) squared = squared * squared;
  for (const Tensor& other : {powers, halved(powers - 1), halved(powers + x), halved(powers + -1),
                              powers < 2, halved(squared), halved(unary(Prim::log, powers))}) {
    EXPECT_THAT(coarse_in({halved(powers), other}), IsEmpty());
  }
  EXPECT_THAT(coarse_in({halved(x / 3)}), IsEmpty());
}

}  // namespace
}  // namespace sterling::compiler
