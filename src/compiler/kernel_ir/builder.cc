#include "compiler/kernel_ir/builder.h"

#include <algorithm>
#include <utility>

#include "compiler/kernel_ir/operators.h"
#include "ir/error.h"

namespace sterling::compiler {
namespace {

constexpr ValueId kEmptySlot = UINT32_MAX;
constexpr size_t kFirstSlots = 2048;  // a power of two

size_t slot_hash(const Instruction& instruction) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t hash = instruction.literal * kGoldenRatio + static_cast<uint64_t>(instruction.op);
  for (ValueId operand : instruction.operand_ids) hash = (hash + operand) * kGoldenRatio;
  return hash >> 32;
}

Instruction statement(Op op, std::initializer_list<ValueId> operands = {}, uint64_t literal = 0) {
  return instruction_of(op, DType::u32, kNoScalars, operands, literal);
}

}  // namespace

Instruction instruction_of(Op op, DType dtype, int width, std::initializer_list<ValueId> operands,
                           uint64_t literal) {
  Instruction instruction{
      .op = op, .dtype = dtype, .width = static_cast<uint16_t>(width), .literal = literal};
  for (ValueId operand : operands)
    instruction.operand_ids.at(instruction.operand_count++) = operand;
  return instruction;
}

Variable::Variable(Scalar initial) : variable_(initial) {
  variable_.id = initial.builder->append(0, instruction_of(Op::variable, initial.dtype, 1));
  set(initial);
}

Scalar Variable::get() const {
  const auto& [builder, id, dtype] = variable_;
  return {builder, builder->ordered(instruction_of(Op::get, dtype, 1, {id})), dtype};
}

void Variable::set(Scalar value) const {
  variable_.builder->ordered(statement(Op::set, {variable_.id, value.id}));
}

SharedArray::SharedArray(KernelBuilder& builder, DType dtype, int width, uint32_t count)
    : array_{&builder, builder.append(0, instruction_of(Op::shared_array, dtype, width, {}, count)),
             dtype},
      width_(width) {
  // A driver may align each array to 32 bytes.
  builder.shared_bytes_ += round_up<uint64_t>(uint64_t{count} * width * size_of(dtype), 32);
}

Scalars SharedArray::get(Scalar index) const {
  const auto& [builder, id, dtype] = array_;
  const ValueId element =
      builder->ordered(instruction_of(Op::shared_load, dtype, width_, {id, index.id}));
  return builder->unpack(element, dtype, width_);
}

void SharedArray::set(Scalar index, const Scalars& values) const {
  const ValueId element = array_.builder->pack(values);
  array_.builder->ordered(statement(Op::shared_store, {array_.id, index.id, element}));
}

void SharedArray::set_lane(Scalar index, Scalar lane, Scalar value) const {
  array_.builder->ordered(
      statement(Op::shared_store_lane, {array_.id, index.id, lane.id, value.id}));
}

KernelBuilder::KernelBuilder() : blocks_(1), slots_(kFirstSlots, kEmptySlot) {
  instructions_.reserve(kFirstSlots / 2);
  positions_.reserve(kFirstSlots / 2);
}

Scalar KernelBuilder::constant_bits(DType dtype, uint64_t bits) {
  if (size_of(dtype) < 8) bits &= UINT32_MAX;
  return {this, find_or_append(0, instruction_of(Op::constant, dtype, 1, {}, bits)), dtype};
}

Scalar KernelBuilder::given(Op op, uint32_t literal) {
  return {this, find_or_append(0, instruction_of(op, DType::u32, 1, {}, literal)), DType::u32};
}

ValueId KernelBuilder::buffer(uint32_t word) {
  return find_or_append(0, statement(Op::buffer, {}, word));
}

Scalars KernelBuilder::load(ValueId buffer, DType dtype, Scalar index, int width) {
  const DType held = size_of(dtype) >= 4 ? dtype : DType::u32;
  const Instruction load =
      instruction_of(Op::load, held, width, {buffer, index.id}, static_cast<uint64_t>(dtype));
  return unpack(find_or_append(blocks_.size() - 1, load), held, width);
}

void KernelBuilder::store(ValueId buffer, DType dtype, Scalar index, const Scalars& values) {
  ordered(statement(Op::store, {buffer, index.id, pack(values)}, static_cast<uint64_t>(dtype)));
}

// The block joins the enclosing one only when it is complete, so that whatever was hoisted out of
// it meanwhile stands before it.
void KernelBuilder::nested(bool is_conditional, const std::function<void()>& body) {
  blocks_.push_back({.serial = ++blocks_begun_, .is_conditional = is_conditional});
  body();
  ordered(statement(Op::end));
  const std::vector<ValueId> code = std::move(blocks_.back().code);
  blocks_.pop_back();
  blocks_.back().code.insert(blocks_.back().code.end(), code.begin(), code.end());
}

void KernelBuilder::when(Scalar condition, const std::function<void()>& body) {
  nested(true, [&] {
    ordered(statement(Op::when, {condition.id}));
    body();
  });
}

void KernelBuilder::loop_while(const std::function<Scalar()>& condition,
                               const std::function<void()>& body) {
  nested(false, [&] {
    ordered(statement(Op::loop));
    ordered(statement(Op::continue_if, {condition().id}));
    body();
  });
}

void KernelBuilder::loop(Scalar begin, Scalar end, Scalar step,
                         const std::function<void(Scalar)>& body) {
  const Variable counter(begin);
  Scalar index;
  loop_while([&] { return (index = counter.get()) < end; },
             [&] {
               body(index);
               counter.set(index + step);
             });
}

void KernelBuilder::at_entry(const std::function<void()>& body) {
  hoists_fully_ = true;
  body();
  hoists_fully_ = false;
}

void KernelBuilder::barrier() { ordered(statement(Op::barrier)); }

ValueId KernelBuilder::pure(const Instruction& instruction) {
  size_t depth = hoists_fully_ ? 0 : blocks_.size() - 1;
  while (depth > 0 && !blocks_[depth].is_conditional) --depth;
  for (ValueId operand : instruction.operands())
    depth = std::max<size_t>(depth, positions_[operand].depth);
  return find_or_append(depth, instruction);
}

ValueId KernelBuilder::ordered(const Instruction& instruction) {
  return append(blocks_.size() - 1, instruction);
}

ValueId KernelBuilder::append(size_t depth, const Instruction& instruction) {
  for (ValueId operand : instruction.operands()) {
    ensure(is_visible(operand), "a kernel uses a value after the end of its block");
  }
  const auto id = static_cast<ValueId>(instructions_.size());
  instructions_.push_back(instruction);
  positions_.push_back({static_cast<uint32_t>(depth), blocks_[depth].serial});
  blocks_[depth].code.push_back(id);
  uses_float64_ |= instruction.dtype == DType::f64;
  return id;
}

ValueId KernelBuilder::find_or_append(size_t depth, const Instruction& instruction) {
  if (2 * slots_used_ >= slots_.size()) {
    for (ValueId id : std::exchange(slots_, std::vector(4 * slots_.size(), kEmptySlot))) {
      if (id != kEmptySlot) slot_for(instructions_[id]) = id;
    }
  }
  ValueId& slot = slot_for(instruction);
  if (slot == kEmptySlot) ++slots_used_;
  if (slot == kEmptySlot || !is_visible(slot)) slot = append(depth, instruction);
  return slot;
}

// The slot of an equal instruction, or else an empty one.
ValueId& KernelBuilder::slot_for(const Instruction& instruction) {
  for (size_t at = slot_hash(instruction);; ++at) {
    ValueId& slot = slots_[at & (slots_.size() - 1)];
    if (slot == kEmptySlot || instructions_[slot] == instruction) return slot;
  }
}

bool KernelBuilder::is_visible(ValueId id) const {
  const auto [depth, serial] = positions_[id];
  return depth < blocks_.size() && blocks_[depth].serial == serial;
}

ValueId KernelBuilder::pack(const Scalars& values) {
  if (values.size() == 1) return values[0].id;
  Instruction vector = instruction_of(Op::pack, values[0].dtype, static_cast<int>(values.size()));
  for (const Scalar& value : values) vector.operand_ids.at(vector.operand_count++) = value.id;
  return pure(vector);
}

Scalars KernelBuilder::unpack(ValueId packed, DType dtype, int width) {
  Scalars values(width, {this, packed, dtype});
  for (int i = 0; width > 1 && i < width; ++i) {
    values[i].id = pure(instruction_of(Op::lane, dtype, 1, {packed}, i));
  }
  return values;
}

KernelProgram KernelBuilder::finish(uint32_t threads) const {
  KernelProgram program{.threads = threads, .matrices = matrices_};
  program.code.reserve(instructions_.size());
  std::vector<ValueId> renumbered(instructions_.size());
  for (ValueId id : blocks_[0].code) {
    renumbered[id] = program.code.size();
    Instruction& instruction = program.code.emplace_back(instructions_[id]);
    for (ValueId& operand : std::span(instruction.operand_ids).first(instruction.operand_count)) {
      operand = renumbered[operand];
    }
  }
  return program;
}

}  // namespace sterling::compiler
