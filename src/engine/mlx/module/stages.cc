#include "engine/mlx/module/stages.h"

#include <mlx/ops.h>

#include <span>
#include <utility>

#include "engine/mlx/module/generated_stage.h"
#include "engine/mlx/module/procedure.h"

namespace sterling::mlx {
namespace {

class Stages {
 public:
  Stages(StagedProgram program, bool may_fuse, const std::shared_ptr<KernelLedger>& ledger)
      : outputs_(std::move(program.outputs)),
        output_types_(std::move(program.output_types)),
        waves_(std::move(program.waves)) {
    std::map<int, size_t> last_reader;  // by value
    for (Stage& stage : program.stages) {
      for (int value : stage.arguments) last_reader[value] = calls_.size();
      calls_.push_back({std::move(stage.arguments), routine_for(stage, may_fuse, ledger)});
    }
    for (int value : outputs_) last_reader.erase(value);
    for (const auto& [value, call] : last_reader) calls_[call].last_uses.push_back(value);
  }

  Arrays operator()(Arrays inputs, Context& context) const {
    Values values(std::make_move_iterator(inputs.begin()), std::make_move_iterator(inputs.end()));
    if (waves_.empty()) build(0, calls_.size(), values, context);
    Arrays markers;  // one for each wave, which is ready when that has ended
    for (size_t first = 0; const Wave& wave : waves_) {
      const size_t first_value = values.size();
      build(std::exchange(first, wave.end), wave.end, values, context);
      Arrays results = {markers.emplace_back(mx::copy(mx::array(0), context.queue->stream()))};
      for (const auto& value : std::span(values).subspan(first_value)) {
        if (value) results.push_back(*value);
      }
      if (wave.waves_ended > 0) context.queue->wait_for(markers[wave.waves_ended - 1]);
      context.queue->start(std::move(results));
    }
    Arrays outputs;
    for (int value : outputs_) {
      outputs.push_back(
          retyped(*values[value], output_types_[outputs.size()], context.queue->stream()));
    }
    return outputs;
  }

 private:
  using Values = std::vector<std::optional<mx::array>>;

  struct Call {
    std::vector<int> arguments;
    Routine routine;
    // A wave, or the test of a kernel, evaluates values that would otherwise stay in memory.
    std::vector<int> last_uses;
  };

  void build(size_t first, size_t end, Values& values, Context& context) const {
    for (const Call& call : std::span(calls_).subspan(first, end - first)) {
      Arrays arguments;
      for (int value : call.arguments) arguments.push_back(*values[value]);
      for (int value : call.last_uses) values[value].reset();
      for (mx::array& result : call.routine(std::move(arguments), context))
        values.emplace_back(std::move(result));
    }
  }

  static Routine routine_for(Stage& stage, bool may_fuse,
                             const std::shared_ptr<KernelLedger>& ledger) {
    if (!stage.generated) {
      return routine_of(stage.legal, may_fuse,
                        stage.body ? routine_of(*stage.body, may_fuse, ledger) : nullptr);
    }
    auto generated = std::make_shared<GeneratedStage>(std::move(*stage.generated),
                                                      std::move(stage.legal), may_fuse, ledger);
    return [generated](const Arrays& inputs, Context& context) {
      return (*generated)(inputs, context);
    };
  }

  std::vector<Call> calls_;
  std::vector<int> outputs_;
  std::vector<Type> output_types_;
  std::vector<Wave> waves_;
};

}  // namespace

Routine routine_of(StagedProgram program, bool may_fuse,
                   const std::shared_ptr<KernelLedger>& ledger) {
  return Stages(std::move(program), may_fuse, ledger);
}

}  // namespace sterling::mlx
