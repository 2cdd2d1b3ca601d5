#include "conformance/engines.h"

#include "engine/host/host_engine.h"
#include "engine/vulkan/vulkan_engine.h"

namespace sterling::testing {
namespace {

using ir::Prim;

bool nothing(const ir::Program& /*program*/, const ir::Node& /*node*/) { return false; }

bool hard_float64_math(const ir::Program& /*program*/, const ir::Node& node) {
  return node.type.dtype == DType::f64 &&
         (node.prim == Prim::sin || node.prim == Prim::cos || node.prim == Prim::pow ||
          node.prim == Prim::erf || node.prim == Prim::erfc);
}

}  // namespace

const std::vector<EngineUnderTest>& engines_under_test() {
  static const std::vector<EngineUnderTest> kEngines = {
      {"host", host::open_engine, nothing},
      {"vulkan", [] { return vulkan::open_engine(true); }, hard_float64_math},
  };
  return kEngines;
}

}  // namespace sterling::testing
