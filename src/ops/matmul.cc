// Matrix products.
#include "ops/lowering.h"

namespace sterling::ops {
namespace {

Tensor transposed_if(bool wanted, Arg x) {
  return wanted ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
}

Tensor matrix_product(Context& context) {
  const Tensor& a = input_of_rank(context, 0, 2, "a");
  const Tensor& b = input_of_rank(context, 1, 2, "b");
  return matmul(transposed_if(context.attr<bool>("transpose_a"), a),
                transposed_if(context.attr<bool>("transpose_b"), b));
}

Tensor batched_product(Context& context) {
  const Tensor& x = input_of_min_rank(context, 0, 2, "x");
  const Tensor& y = input_of_min_rank(context, 1, 2, "y");
  const DType dtype = context.attr<DType>(context.has_attr("Tout") ? "Tout" : "T");
  return matmul(cast(transposed_if(context.attr<bool>("adj_x"), x), dtype),
                cast(transposed_if(context.attr<bool>("adj_y"), y), dtype));
}

Tensor batched_product_without_broadcast(Context& context) {
  const Tensor product = batched_product(context);
  const Shape& x = context.input(0).shape();
  const Shape& y = context.input(1).shape();
  require(x.first(x.rank() - 2) == y.first(y.rank() - 2),
          "shapes {} and {} must have the same batch dimensions", x, y);
  return product;
}

const Registration kOps = {
    {"BatchMatMul", batched_product_without_broadcast},
    {"BatchMatMulV2", batched_product},
    {"BatchMatMulV3", batched_product},
    {"MatMul", matrix_product},
};

}  // namespace
}  // namespace sterling::ops
