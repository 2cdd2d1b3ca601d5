#include "plugin/observing/connection.h"

#include <cstdio>

#include "plugin/gpu.h"
#include "plugin/observing/replay.h"
#include "plugin/python/interpreter.h"

namespace sterling::plugin {
namespace {

// The judge wants the tensors whose numbers follow the question, or else all.
std::vector<HeldTensor> chosen(const Sample& sample, const Message& question) {
  if (question.texts.size() == 1) return sample.tensors;
  std::vector<HeldTensor> tensors;
  for (size_t i = 1; i < question.texts.size(); ++i) {
    tensors.push_back(sample.tensors.at(std::stoul(question.texts[i])));
  }
  return tensors;
}

std::vector<HeldTensor> replayed(const Sample& sample, const Message& question,
                                 runtime::ProgramCache& programs) {
  const std::string& kind = question.texts[0];
  std::vector<HeldTensor> given;
  for (const HeldTensor& tensor : sample.tensors) {
    const bool is_argument = tensor.role == "variable" || tensor.role == "input";
    if (is_argument && kind != "run") given.push_back(tensor);
  }
  for (const HostTensor& tensor : question.tensors) given.push_back(held(tensor));
  const Wanted wanted = kind == "probe" ? Wanted::outputs : Wanted::outputs_and_updates;
  std::vector<HeldTensor> results = replay(question.texts.at(1), given, wanted, programs);
  // Unlike a probe, this computes the updates too, so that it is fused as the real call was.
  if (kind == "outputs") {
    std::erase_if(results, [](const HeldTensor& each) { return each.role == "update"; });
  }
  return results;
}

}  // namespace

Connection::Connection(const std::string& address) : channel_(address) {
  const DeviceInfo& info = engines().info(0);
  channel_.send({{"device", formatted("{}, through {}", info.name, info.engine)}});
}

void Connection::send(const Message& message, const Answer& answer) {
  if (!is_open()) return;
  const std::lock_guard lock(mutex_);
  try {
    channel_.send(message);
    while (answer) {
      const Message question = channel_.receive();
      const std::string& kind = question.texts.at(0);
      if (kind == "stop" && fault_.empty()) {
        fault_ = question.texts.at(1);
        must_stop_ = true;
      }
      if (kind == "done" || kind == "stop") break;
      channel_.send(answer(question));
    }
  } catch (...) {
    if (is_broken_.exchange(true)) return;
    std::fprintf(stderr, "sterling: checking or explaining has stopped: %s\n",
                 current_error().what());
  }
}

void Connection::raise_any_fault() {
  // Only once, so that the program can still save its work on the way out.
  if (must_stop_ && must_stop_.exchange(false)) throw Error(ErrorCode::internal, fault_);
}

Message answer_about(const Sample& sample, const Message& question, runtime::ProgramCache& programs,
                     TensorReader& reader) {
  if (question.texts[0] == "where") {
    return {{"here", call_python("sterling._checking.program_location", "as_json")}};
  }
  try {
    const std::string& kind = question.texts[0];
    if (kind == "read") return {{"results"}, reader.downloaded(chosen(sample, question))};
    if (kind != "repeat")
      return {{"results"}, reader.downloaded(replayed(sample, question, programs))};
    // To show a stale result, the judge later needs a program that has not yet seen these inputs.
    runtime::ProgramCache once(Gpu::kMostProgramBytes, Gpu::kLeastProgramBytes);
    return {{"results"}, reader.downloaded(replayed(sample, question, once))};
  } catch (...) {
    return {{"refused", current_error().what()}};
  }
}

Message announcement(const std::string& kind, const Sample& sample, int64_t step,
                     TensorReader& reader) {
  try {
    Message message{{kind, std::to_string(sample.subject), std::to_string(step), sample.definition,
                     std::to_string(sample.bytes())}};
    if (kind == "call") message.tensors = reader.downloaded(sample.tensors);
    for (const HeldTensor& stream : sample.streams) message.tensors.push_back(downloaded(stream));
    return message;
  } catch (...) {
    // One cause is a bad index, which the user's program will hear of when it reads the results.
    return {{"unreadable", sample.definition, current_error().what()}};
  }
}

}  // namespace sterling::plugin
