#include "ops/widened_forms.h"

#include <set>

#include "ops/lowering.h"

namespace sterling::ops {

bool is_widened(std::string_view op, DType dtype) {
  static const std::set<std::string_view> kBoth = {"ApproximateEqual",
                                                   "Erfinv",
                                                   "Igamma",
                                                   "Igammac",
                                                   "MatrixTriangularSolve",
                                                   "Mod",
                                                   "Ndtri",
                                                   "QuantizeAndDequantizeV2",
                                                   "QuantizeAndDequantizeV3",
                                                   "QuantizeAndDequantizeV4",
                                                   "QuantizeAndDequantizeV4Grad",
                                                   "Rint",
                                                   "TruncateMod"};
  static const std::set<std::string_view> kFloat16 = {
      "AdjustContrastv2", "AdjustHue", "AdjustSaturation",     "AvgPool3D",
      "AvgPool3DGrad",    "Cholesky",  "LogMatrixDeterminant", "MatrixDeterminant",
      "MatrixSolve",      "MaxPool3D", "MaxPool3DGrad"};
  static const std::set<std::string_view> kBfloat16 = {
      "BesselI0", "BesselI0e", "BesselI1", "BesselI1e", "Diag",
      "DiagPart", "Digamma",   "LRN",      "LRNGrad",   "Lgamma"};
  return is_half(dtype) &&
         (kBoth.contains(op) || (dtype == DType::f16 ? kFloat16 : kBfloat16).contains(op));
}

Tensors lower_widened(const Lowering& lowering, Context& context) {
  for (int i = 0; i < context.input_count(); ++i)
    context.replace_input(i, widened(context.input(i)));
  Tensors results = lowering.lower(context);
  for (Tensor& result : results) {
    if (is_float(result.dtype())) result = cast(result, context.attr<DType>("T"));
  }
  return results;
}

}  // namespace sterling::ops
