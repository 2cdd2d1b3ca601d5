#include "conformance/engines.h"

#include "engine/host/host_engine.h"

namespace sterling::testing {
namespace {

using ir::Prim;

bool nothing(const ir::Program& /*program*/, const ir::Node& /*node*/) { return false; }

[[maybe_unused]] bool hard_float64_math(const ir::Program& /*program*/, const ir::Node& node) {
  return node.type.dtype == DType::f64 &&
         (node.prim == Prim::sin || node.prim == Prim::cos || node.prim == Prim::pow ||
          node.prim == Prim::erf || node.prim == Prim::erfc);
}

}  // namespace

const std::vector<EngineUnderTest>& engines_under_test() {
  static const std::vector<EngineUnderTest> kEngines = {
      {"host", host::open_engine, nothing},
  };
  return kEngines;
}

}  // namespace sterling::testing
