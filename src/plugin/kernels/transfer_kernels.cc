#include "plugin/kernels/transfer_kernels.h"

#include "graph/proto/kernel_plan.h"
#include "plugin/gpu.h"
#include "plugin/kernels/kernel_call.h"
#include "plugin/kernels/registration.h"
#include "plugin/tensorflow/conflicts.h"
#include "plugin/tensorflow/platform.h"

namespace sterling::plugin {
namespace {

void transfer(void* /*kernel*/, TF_OpKernelContext* context) {
  KernelCall call(context);
  try {
    engines().require_own();
    const CurrentGpu current(ordinal_of(context));
    call.gather_inputs(0, false);
    call.set_output(0, call.inputs()[0]);
  } catch (...) {
    call.fail("a copy to or from the GPU", current_error());
  }
}

void register_transfer(const char* name, const char* in_host_memory) {
  TF_OpDefinitionBuilder* op = tf.TF_NewOpDefinitionBuilder(name);
  tf.TF_OpDefinitionBuilderAddInput(op, "input: T");
  tf.TF_OpDefinitionBuilderAddOutput(op, "output: T");
  tf.TF_OpDefinitionBuilderAddAttr(op, "T: type");
  tf.TF_OpDefinitionBuilderSetShapeInferenceFunction(op,
                                                     tf.TF_ShapeInferenceContextSetUnknownShape);
  checked(tf.TF_RegisterOpDefinition, op);

  register_stateless_kernel(
      {.op = name, .device = device_type(), .host_arguments = {in_host_memory}}, transfer);
}

}  // namespace

void register_transfer_kernels() {
  register_transfer("_SterlingUpload", "input");
  register_transfer("_SterlingDownload", "output");
}

}  // namespace sterling::plugin
