// Times single programs on the engine that STERLING_ENGINE picks, without TensorFlow.
// Usage: kernel_benchmark [part of a name ...]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>

#include "engine/select.h"
#include "ir/tensor_ops.h"

namespace sterling {
namespace {

using ir::Builder;
using ir::Combiner;
using ir::Tensor;
using ir::Tensors;

struct Case {
  std::string name;
  double flops;  // 0 for work that memory bounds
  std::function<Tensors(Builder&)> build;
};

Tensor floats(Builder& builder, const Shape& shape) { return builder.input({DType::f32, shape}); }

void add_matmuls(std::vector<Case>& cases) {
  for (const Ints& size :
       {Ints{4096, 4096, 4096}, {1024, 1024, 1024}, {128, 784, 512}, {32, 2048, 1000}}) {
    for (const std::string layout : {"nn", "nt", "tn"}) {
      const auto operand = [](Builder& builder, char kind, int64_t rows, int64_t columns) {
        return kind == 'n' ? floats(builder, {rows, columns})
                           : transpose(floats(builder, {columns, rows}), {1, 0});
      };
      cases.push_back({formatted("matmul {} {}", layout, size),
                       2.0 * static_cast<double>(size.product()), [=](Builder& builder) {
                         const Tensor a = operand(builder, layout[0], size[0], size[1]);
                         return Tensors{matmul(a, operand(builder, layout[1], size[1], size[2]))};
                       }});
    }
  }
}

struct Layer {
  int64_t side, inputs, outputs, taps, stride, groups = 1;
};

void add_convolutions(std::vector<Case>& cases, const Layer& layer) {
  const auto both = [](int64_t value) { return Ints{value, value}; };
  const Ints padding = both(layer.taps / 2);
  const ir::Window window{both(layer.taps), both(layer.stride), both(1), padding,
                          padding,          layer.groups};
  const Shape x = {32, layer.side, layer.side, layer.inputs};
  const Shape filter = window.size + Ints{layer.inputs / layer.groups, layer.outputs};
  const Shape y = windowed_shape(x, window, layer.outputs);
  const double flops =
      layer.groups > 1 ? 0 : 2.0 * static_cast<double>(y.first(3).product() * filter.product());
  const std::string name = formatted("{} by {} /{}", x, filter, layer.stride);
  cases.push_back({"conv " + name, flops, [=](Builder& b) {
                     return Tensors{conv(floats(b, x), floats(b, filter), window)};
                   }});
  cases.push_back({"conv_input_grad " + name, flops, [=](Builder& b) {
                     return Tensors{conv_input_grad(x, floats(b, filter), floats(b, y), window)};
                   }});
  cases.push_back({"conv_filter_grad " + name, flops, [=](Builder& b) {
                     return Tensors{conv_filter_grad(floats(b, x), filter, floats(b, y), window)};
                   }});
}

void add_memory_bound(std::vector<Case>& cases) {
  const auto add = [&](const std::string& name, const Shape& shape,
                       const std::function<Tensor(const Tensor&)>& function) {
    cases.push_back({formatted("{} {}", name, shape), 0,
                     [=](Builder& builder) { return Tensors{function(floats(builder, shape))}; }});
  };
  const Shape large = {8192, 8192};
  const Shape image = {32, 112, 112, 64};
  const ir::Window pool{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  add("negate", large, [](const Tensor& x) { return -x; });
  add("negate", {8191, 8191}, [](const Tensor& x) { return -x; });
  add("negate", {16}, [](const Tensor& x) { return -x; });
  add("tanh", large, [](const Tensor& x) { return unary(ir::Prim::tanh, x); });
  add("bias", image, [](const Tensor& x) { return x + floats(x.builder(), {x.dim(-1)}); });
  add("transpose", large, [](const Tensor& x) { return transpose(x, {1, 0}); });
  add("sum all", large, [](const Tensor& x) { return reduce_all(Combiner::sum, x); });
  for (const Shape& shape : {large, Shape{401408, 64}, {100352, 256}, {6272, 1024}, {1568, 512}}) {
    add("sum rows", shape, [](const Tensor& x) { return reduce(Combiner::sum, x, {1}); });
    add("sum columns", shape, [](const Tensor& x) { return reduce(Combiner::sum, x, {0}); });
  }
  add("cumsum", large, [](const Tensor& x) { return scan(Combiner::sum, x, 1); });
  add("max_pool", image, [=](const Tensor& x) { return max_pool(x, pool); });
  add("max_pool_grad", image, [=](const Tensor& x) {
    return max_pool_grad(x, floats(x.builder(), windowed_shape(image, pool, x.dim(-1))), pool);
  });
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  add_matmuls(cases);
  // ResNet-50's kinds of layer, and two of MobileNet's.
  for (const Layer& layer : {Layer{224, 3, 64, 7, 2},
                             {56, 64, 64, 3, 1},
                             {56, 64, 256, 1, 1},
                             {56, 256, 64, 1, 1},
                             {56, 256, 512, 1, 2},
                             {28, 128, 128, 3, 1},
                             {28, 128, 512, 1, 1},
                             {14, 256, 256, 3, 1},
                             {14, 1024, 256, 1, 1},
                             {7, 512, 512, 3, 1},
                             {7, 512, 2048, 1, 1},
                             {56, 72, 72, 3, 2, 72},
                             {14, 240, 240, 5, 1, 240}}) {
    add_convolutions(cases, layer);
  }
  add_memory_bound(cases);
  return cases;
}

// Zeros would run faster than real data does.
Buffer random_input(Engine& engine, const Type& type) {
  static std::vector<float> pool;
  static std::minstd_rand generator;
  std::uniform_real_distribution<float> uniform(-1, 1);
  while (pool.size() * sizeof(float) < type.bytes()) pool.push_back(uniform(generator));
  return engine.upload(std::as_bytes(std::span(pool)).first(type.bytes()));
}

// The median of three rounds, each long enough to hide the wait at its end.
double seconds_per_run(Engine& engine, const Executable& executable,
                       std::span<const Buffer> inputs) {
  const auto round = [&](int runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) executable.run(inputs);
    engine.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
  };
  round(1);
  const int runs = std::clamp(static_cast<int>(0.005 / round(1)), 3, 200);
  std::vector<double> times(3);
  for (double& time : times) time = round(runs);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

struct Prepared {
  Case benchmark;
  std::unique_ptr<Executable> executable;
  std::vector<Buffer> inputs;
  size_t bytes = 0;  // of the inputs and outputs
};

Prepared prepare(Engine& engine, const Case& benchmark) {
  Builder builder;
  const ir::Program program = builder.finish(benchmark.build(builder));
  Prepared prepared{benchmark, engine.compile(program)};
  for (const Type& type : program.inputs) {
    prepared.inputs.push_back(random_input(engine, type));
    prepared.bytes += type.bytes();
  }
  for (ir::NodeId output : program.outputs) prepared.bytes += program[output].type.bytes();
  return prepared;
}

// An idle GPU lowers its clock, so everything is compiled first and the clock is raised again.
void measure(Engine& engine, const std::vector<Prepared>& all) {
  const auto warm = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  while (!all.empty() && std::chrono::steady_clock::now() < warm) {
    seconds_per_run(engine, *all[0].executable, all[0].inputs);
  }
  for (const auto& [benchmark, executable, inputs, bytes] : all) {
    const double seconds = seconds_per_run(engine, *executable, inputs);
    const bool by_flops = benchmark.flops > 0;
    const double rate = by_flops ? benchmark.flops / 1e12 : static_cast<double>(bytes) / 1e9;
    std::printf("%-58s %9.1f us %8.1f %s\n", benchmark.name.c_str(), seconds * 1e6, rate / seconds,
                by_flops ? "TFLOP/s" : "GB/s");
  }
}

}  // namespace
}  // namespace sterling

int main(int argc, char** argv) try {
  const std::vector<std::string_view> wanted(argv + 1, argv + argc);
  const auto engine = sterling::open_engine(sterling::engine_setting());
  std::printf("%s on %s\n", engine->info().engine.c_str(), engine->info().name.c_str());
  std::vector<sterling::Prepared> chosen;
  for (const sterling::Case& benchmark : sterling::all_cases()) {
    const auto matches = [&](std::string_view part) {
      return benchmark.name.find(part) != std::string::npos;
    };
    if (wanted.empty() || std::any_of(wanted.begin(), wanted.end(), matches)) {
      chosen.push_back(sterling::prepare(*engine, benchmark));
    }
  }
  sterling::measure(*engine, chosen);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kernel_benchmark: %s\n", error.what());
  return 1;
}
