// Dense updates of variables: increments, and the optimizers' fused steps.
#include "ops/lowering.h"

namespace sterling::ops {
namespace {

template <Prim kPrim>
void increment(Context& context) {
  require_shape(context.input(1), context.input(0).shape(), "the increment");
  context.update(0, binary(kPrim, context.input(0), context.input(1)));
}

// Reads an optimizer's inputs in the order of the op's definition, widened.
class Step {
 public:
  explicit Step(Context& context) : context_(context) { floats_only(context.input(0)); }

  // The variable, one of its slots, or the gradient.
  Tensor tensor(std::string_view what) {
    require_shape(context_.input(next_), context_.input(0).shape(), what);
    return widened(context_.input(next_++));
  }
  Tensor scalar(std::string_view what) { return widened(scalar_input(context_, next_++, what)); }

  // New values for the leading inputs.
  void store(const Tensors& values) {
    for (int i = 0; i < std::ssize(values); ++i) {
      context_.update(i, cast(values[i], context_.input(i).dtype()));
    }
  }

 private:
  Context& context_;
  int next_ = 0;
};

Tensor moving_average(Arg average, Arg latest, Arg decay) {
  return average + (latest - average) * (1 - decay);
}

// A NaN leaves the record as it is.
Tensor raised_to(Arg record, Arg latest) { return select(record < latest, latest, record); }

void gradient_descent(Context& context) {
  Step step(context);
  const Tensor var = step.tensor("var");
  const Tensor rate = step.scalar("alpha");
  step.store({var - step.tensor("delta") * rate});
}

// Keras keeps the learning rate inside the velocity; the older op applies it afterwards.
template <bool kKeras>
void momentum(Context& context) {
  Step step(context);
  const Tensor var = step.tensor("var");
  const Tensor accum = step.tensor("accum");
  const Tensor rate = step.scalar("lr");
  const Tensor grad = step.tensor("grad");
  const Tensor decay = step.scalar("momentum");
  const Tensor push = kKeras ? -(grad * rate) : grad;
  const Tensor velocity = accum * decay + push;
  const Tensor move = context.attr<bool>("use_nesterov") ? velocity * decay + push : velocity;
  step.store({kKeras ? var + move : var - move * rate, velocity});
}

enum class Adam : uint8_t { plain, amsgrad, adamax };

template <Adam kVariant>
void adam(Context& context) {
  Step step(context);
  const Tensor var = step.tensor("var");
  Tensor m = step.tensor("m");
  Tensor v = step.tensor("v");
  Tensor peak = kVariant == Adam::amsgrad ? step.tensor("vhat") : Tensor();
  const Tensor beta1_power = step.scalar("beta1_power");
  const Tensor beta2_power = kVariant == Adam::adamax ? Tensor() : step.scalar("beta2_power");
  const Tensor lr = step.scalar("lr");
  const Tensor beta1 = step.scalar("beta1");
  const Tensor beta2 = step.scalar("beta2");
  const Tensor epsilon = step.scalar("epsilon");
  const Tensor grad = step.tensor("grad");

  m = moving_average(m, grad, beta1);
  if (kVariant == Adam::adamax) {
    v = raised_to(beta2 * v, abs(grad));
    return step.store({var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v});
  }
  v = moving_average(v, square(grad), beta2);
  const Tensor rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power);
  if (kVariant == Adam::amsgrad) {
    peak = raised_to(peak, v);
    return step.store({var - m * rate / (sqrt(peak) + epsilon), m, v, peak});
  }
  const Tensor direction = context.attr<bool>("use_nesterov") ? grad * (1 - beta1) + beta1 * m : m;
  step.store({var - direction * rate / (sqrt(v) + epsilon), m, v});
}

template <bool kHasEpsilon>
void adagrad(Context& context) {
  Step step(context);
  const Tensor var = step.tensor("var");
  Tensor accum = step.tensor("accum");
  const Tensor rate = step.scalar("lr");
  const Tensor epsilon = kHasEpsilon ? step.scalar("epsilon") : scalar_like(var, 0);
  const Tensor grad = step.tensor("grad");
  if (context.attr<bool>("update_slots")) accum = accum + square(grad);
  step.store({var - grad * rate / (sqrt(accum) + epsilon), accum});
}

void adadelta(Context& context) {
  Step step(context);
  const Tensor var = step.tensor("var");
  Tensor accum = step.tensor("accum");
  const Tensor accum_update = step.tensor("accum_update");
  const Tensor rate = step.scalar("lr");
  const Tensor rho = step.scalar("rho");
  const Tensor epsilon = step.scalar("epsilon");
  const Tensor grad = step.tensor("grad");
  accum = accum * rho + square(grad) * (1 - rho);
  const Tensor move = sqrt(accum_update + epsilon) * rsqrt(accum + epsilon) * grad;
  step.store({var - move * rate, accum, accum_update * rho + square(move) * (1 - rho)});
}

template <bool kCentered>
void rms_prop(Context& context) {
  Step step(context);
  const Tensor var = step.tensor("var");
  Tensor mean = kCentered ? step.tensor("mg") : Tensor();
  Tensor mean_square = step.tensor("ms");
  Tensor velocity = step.tensor("mom");
  const Tensor rate = step.scalar("lr");
  const Tensor rho = step.scalar("rho");
  const Tensor decay = step.scalar("momentum");
  const Tensor epsilon = step.scalar("epsilon");
  const Tensor grad = step.tensor("grad");
  mean_square = moving_average(mean_square, square(grad), rho);
  if (kCentered) mean = moving_average(mean, grad, rho);
  const Tensor spread = kCentered ? mean_square - square(mean) : mean_square;
  velocity = velocity * decay + grad * rate / sqrt(spread + epsilon);
  step.store(kCentered ? Tensors{var - velocity, mean, mean_square, velocity}
                       : Tensors{var - velocity, mean_square, velocity});
}

const Registration kOps = {
    {"AssignAddVariableOp", increment<Prim::add>},
    {"AssignSubVariableOp", increment<Prim::sub>},
    {"ResourceApplyAdaMax", adam<Adam::adamax>},
    {"ResourceApplyAdadelta", adadelta},
    {"ResourceApplyAdagrad", adagrad<false>},
    {"ResourceApplyAdagradV2", adagrad<true>},
    {"ResourceApplyAdam", adam<Adam::plain>},
    {"ResourceApplyAdamWithAmsgrad", adam<Adam::amsgrad>},
    {"ResourceApplyCenteredRMSProp", rms_prop<true>},
    {"ResourceApplyGradientDescent", gradient_descent},
    {"ResourceApplyKerasMomentum", momentum<true>},
    {"ResourceApplyMomentum", momentum<false>},
    {"ResourceApplyRMSProp", rms_prop<false>},
};

}  // namespace
}  // namespace sterling::ops
