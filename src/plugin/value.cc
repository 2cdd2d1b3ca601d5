#include "plugin/value.h"

#include <algorithm>
#include <cstring>

#include "ops/context.h"

namespace sterling::plugin {
namespace {

std::atomic<uint64_t> checks_made = 0;

}  // namespace

PendingCheck::PendingCheck(DataPtr witness, std::string message, ErrorCode code)
    : witness_(std::move(witness)),
      message_(std::move(message)),
      code_(code),
      order_(checks_made++) {}

int64_t PendingCheck::witnessed() const {
  int64_t value = 0;
  std::memcpy(&value, witness_->host_bytes().data(), sizeof value);
  return value;
}

bool PendingCheck::has_passed() const {
  return witness_->is_on_host() && witnessed() == ops::Check::kPassed;
}

std::optional<Error> PendingCheck::failure() const {
  if (!witness_->is_on_host() || has_passed()) return std::nullopt;
  std::string message = message_;
  if (const size_t at = message.find("{}"); at != std::string::npos) {
    message.replace(at, 2, std::to_string(witnessed()));
  }
  return Error(code_, message);
}

Taint::Taint(PendingCheck check)
    : checks_(std::make_shared<Checks>(1, std::make_shared<PendingCheck>(std::move(check)))) {}

Taint Taint::of_failure(const Error& error) {
  return Taint({std::make_shared<Data>(Bytes(sizeof(int64_t))), error.what(), error.code()});
}

std::span<const Taint::Checks::value_type> Taint::checks() const {
  return checks_ ? *checks_ : std::span<const Checks::value_type>();
}

void Taint::merge(const Taint& other) {
  if (!other.checks_ || other.checks_ == checks_) return;
  if (!checks_) {
    checks_ = other.checks_;
    return;
  }
  Checks merged;
  std::set_union(checks_->begin(), checks_->end(), other.checks_->begin(), other.checks_->end(),
                 std::back_inserter(merged),
                 [](const auto& a, const auto& b) { return a->order() < b->order(); });
  std::erase_if(merged, [](const auto& check) { return check->has_passed(); });
  const auto failed = std::find_if(merged.begin(), merged.end(),
                                   [](const auto& check) { return check->failure().has_value(); });
  if (failed != merged.end()) merged.erase(failed + 1, merged.end());
  // Sharing a list keeps later merges trivial.
  if (merged == *checks_) return;
  if (merged == *other.checks_) {
    checks_ = other.checks_;
  } else {
    checks_ = merged.empty() ? nullptr : std::make_shared<Checks>(std::move(merged));
  }
}

void Taint::raise_known_failure() const {
  for (const auto& check : checks()) {
    if (const auto failure = check->failure()) throw Error(*failure);
  }
}

}  // namespace sterling::plugin
