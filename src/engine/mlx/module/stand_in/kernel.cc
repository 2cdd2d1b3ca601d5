#include "engine/mlx/module/stand_in/kernel.h"

#include <dlfcn.h>
#include <mlx/export.h>
#include <mlx/fast_primitives.h>

#include <cstring>
#include <mutex>

#include "engine/mlx/module/cpu_tasks.h"
#include "engine/mlx/module/stand_in/clang.h"
#include "engine/mlx/module/stand_in/fibres.h"

namespace sterling::mlx::stand_in {
namespace {

constexpr size_t kMostBuffers = 31;

std::string argument_for(std::string_view attribute) {
  if (attribute.starts_with("buffer(")) {
    const size_t number = std::stoul(std::string(attribute.substr(attribute.find('(') + 1)));
    if (number >= kMostBuffers) throw std::invalid_argument("Metal binds only 31 buffers");
    return formatted("stand_in::Buffer{{buffers[{}]}}", number);
  }
  if (attribute == "threadgroup_position_in_grid") return "uint3{column, row, 0}";
  if (attribute == "thread_index_in_threadgroup") return "index";
  if (attribute == "thread_index_in_simdgroup") return "index % stand_in::kSimdSize";
  if (attribute == "simdgroup_index_in_threadgroup") return "index / stand_in::kSimdSize";
  throw std::invalid_argument(formatted("the stand-in has no attribute {}", attribute));
}

// A function that runs one thread, and passes each parameter what its attribute asks for.
std::string entry_point_for(std::string_view source) {
  constexpr std::string_view kOpening = "[[kernel]] void ";
  std::string_view signature = source.substr(source.find(kOpening) + kOpening.size());
  signature = signature.substr(0, signature.find('{'));
  std::string arguments;
  for (size_t at = signature.find("[["); at != std::string_view::npos;
       at = signature.find("[[", at + 2)) {
    arguments += (arguments.empty() ? "" : ", ") +
                 argument_for(signature.substr(at + 2, signature.find("]]", at) - at - 2));
  }
  return formatted(
      "extern \"C\" __attribute__((visibility(\"default\"))) void entry(\n"
      "    const ulong* buffers, uint column, uint row, uint index, void (*barrier)()) {{\n"
      "  stand_in::yield_to_others = barrier;\n"
      "  stand_in::running_thread = index;\n"
      "  {}({});\n"
      "}}\n",
      signature.substr(0, signature.find('(')), arguments);
}

class Launch : public mx::Primitive {
 public:
  Launch(std::shared_ptr<Kernel> kernel, const Grid& grid, mx::Stream stream)
      : Primitive(stream), kernel_(std::move(kernel)), grid_(grid) {}

  const char* name() const override { return "StandInKernel"; }

  void eval_cpu(const Arrays& inputs, Arrays& outputs) override {
    kernel_->build();
    std::vector<void*> buffers;
    for (const mx::array& input : inputs) buffers.push_back(const_cast<void*>(input.data<void>()));
    std::vector<std::span<std::byte>> fresh;
    for (mx::array& output : outputs) {
      output.set_data(mx::allocator::malloc(output.nbytes()));
      if (output.buffer().ptr() == nullptr) throw std::bad_alloc();
      buffers.push_back(fresh.emplace_back(output.data<std::byte>(), output.nbytes()).data());
    }
    enqueue_on_cpu(stream(), [kernel = kernel_, grid = grid_, buffers, fresh] {
      // A reused buffer may hold the right answer already, and hide an element that is not
      // written.
      for (std::span<std::byte> bytes : fresh) std::memset(bytes.data(), 0x7d, bytes.size());
      kernel->run(buffers, grid);
    });
  }

  void eval_gpu(const Arrays& /*inputs*/, Arrays& /*outputs*/) override {
    throw std::logic_error("the stand-in cannot run on the GPU");
  }

 private:
  std::shared_ptr<Kernel> kernel_;
  Grid grid_;
};

}  // namespace

void Kernel::build() {
  if (entry_ != nullptr) return;
  void* library =
      dlopen(compiled_library(source_ + entry_point_for(source_)).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  library_ = {library, dlclose};
  entry_ = reinterpret_cast<Entry*>(dlsym(library, "entry"));
  if (entry_ == nullptr) throw std::runtime_error("a compiled kernel in the cache is damaged");
}

void Kernel::run(const std::vector<void*>& buffers, const Grid& grid) const {
  // The fibres and the kernels' threadgroup variables exist once.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const bool synchronises = source_.find("threadgroup_barrier") != std::string::npos ||
                            source_.find("simd_shuffle") != std::string::npos;
  for (int row = 0; row < grid.rows; ++row) {
    for (int column = 0; column < grid.columns; ++column) {
      const auto run_thread = [&](int thread) {
        entry_(buffers.data(), column, row, thread, yield_fibre);
      };
      if (synchronises) run_as_fibres(grid.threads, run_thread);
      for (int thread = 0; !synchronises && thread < grid.threads; ++thread) run_thread(thread);
    }
  }
}

// Without Metal, MLX builds such a kernel only for a function that it exports.
std::string source_from(const std::function<Arrays(mx::Stream)>& call) {
  std::string source;
  const auto capture = [&](const mx::Args& arguments) {
    const Arrays results = call(mx::Stream(0, mx::Device::gpu));
    source =
        std::get<1>(static_cast<const mx::fast::CustomKernel&>(results[0].primitive()).state());
    return arguments;
  };
  mx::export_function([](const mx::ExportCallbackInput&) {}, capture, {mx::array(0)});
  return source;
}

Arrays launch(std::shared_ptr<Kernel> kernel, const Arrays& inputs,
              const std::vector<mx::Shape>& shapes, const std::vector<mx::Dtype>& dtypes,
              const Grid& grid, mx::Stream stream) {
  return mx::array::make_arrays(shapes, dtypes,
                                std::make_shared<Launch>(std::move(kernel), grid, stream), inputs);
}

}  // namespace sterling::mlx::stand_in
