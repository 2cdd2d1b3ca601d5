// The kernel IR: the code that one thread of a GPU kernel runs. KernelBuilder records it, and an
// engine prints it in its driver's language. docs/tour.md shows one.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ir/hash.h"
#include "ir/type.h"

namespace sterling::compiler {

// A comment gives an op's operands in brackets, and the meaning of its literal.
// clang-format off
#define STERLING_KERNEL_OPS(X)                                                                     \
  /* Values that exist from the kernel's start. */                                                 \
  X(constant)       /* literal: its bits */                                                        \
  X(thread_id)      /* the thread's number in its workgroup */                                     \
  X(group_id)       /* literal: the axis of the grid, 0 or 1 */                                    \
  X(subgroup_id)    /* the subgroup's number in its workgroup */                                   \
  X(subgroup_lane)  /* the thread's number in its subgroup */                                      \
  X(argument)       /* literal: the number of a uint32 word of the dispatch's arguments */         \
  X(buffer)         /* literal: the first of the two argument words that name it */                \
  /* Arithmetic. Integers wrap, and each float operation rounds by itself. */                      \
  X(neg)                                                                                           \
  X(bit_not)        /* logical for bool, as are the next three */                                  \
  X(bit_and) X(bit_or) X(bit_xor) X(add) X(sub) X(mul)                                             \
  X(div)            /* for floats, as inexact as the device likes */                               \
  X(rem)            /* of unsigned integers */                                                     \
  X(shift_left)                                                                                    \
  X(shift_right)    /* it keeps the sign of a signed integer */                                    \
  X(mul_high)       /* the upper half of a uint32 product */                                       \
  X(multiply_add)   /* of floats, which the device may round once or twice */                      \
  X(abs)            /* of floats, as are the next five */                                          \
  X(floor) X(ceil)                                                                                 \
  X(round)          /* halves go to even */                                                        \
  X(sqrt)           /* as inexact as the device likes */                                           \
  X(rsqrt)          /* likewise */                                                                 \
  X(exp2)           /* of a float32, to 3 + 2|x| ulps */                                           \
  X(equal)                                                                                         \
  X(not_equal)      /* the only comparison that NaN passes */                                      \
  X(less) X(less_equal) X(is_nan)                                                                  \
  X(select)         /* (condition, if true, if false) */                                           \
  /* Conversions. */                                                                               \
  X(convert)        /* by value. An unsigned integer stays unsigned if its width changes */        \
  X(bitcast)                                                                                       \
  X(join_words)     /* (low, high) gives a uint64 */                                               \
  X(from_half)      /* the float16 in a uint32's low bits, as a float32 */                         \
  X(to_half)        /* the reverse, for a value that float16 holds exactly */                      \
  X(round_to_half)  /* (float32, a zero that the driver cannot know) gives the nearest float16 */  \
  X(pack)           /* two or four scalars as a vector */                                          \
  X(lane)           /* (vector); literal: which */                                                 \
  /* Memory. In a buffer, the literal is the elements' DType; narrow ones are held as uint32. */   \
  X(load)           /* (buffer, index) */                                                          \
  X(store)          /* (buffer, index, value) */                                                   \
  X(variable)       /* declares one for each thread */                                             \
  X(get)            /* (variable) */                                                               \
  X(set)            /* (variable, value) */                                                        \
  X(shared_array)   /* declares one for each workgroup; literal: its length */                     \
  X(shared_load)    /* (array, index) */                                                           \
  X(shared_store)   /* (array, index, value) */                                                    \
  X(shared_store_lane) /* (array, index, lane, scalar) */                                          \
  /* Cooperation. Every thread of the workgroup must reach these. */                               \
  X(barrier)        /* waits for the workgroup, and its stores to shared arrays */                 \
  X(shuffle)        /* (uint32, lane) gives what that lane of the subgroup has passed */           \
  X(left_matrix)    /* (array, index, stride); literal: 1 if it is column-major */                 \
  X(right_matrix)   /* likewise */                                                                 \
  X(matrix_sum)     /* declares a variable for a float32 matrix, and sets it to zeros */           \
  X(add_product)    /* (sum, left, right) */                                                       \
  X(store_matrix)   /* (sum, array, index, stride) */                                              \
  /* Control. A block ends at its `end`, and its values are not seen after that. */                \
  X(when)           /* (condition) begins a block */                                               \
  X(loop)           /* begins a block that repeats */                                              \
  X(continue_if)    /* (condition) leaves the loop if it is false; once in each loop */            \
  X(end)
// clang-format on

enum class Op : uint8_t {
#define STERLING_ENUMERATOR(name) name,
  STERLING_KERNEL_OPS(STERLING_ENUMERATOR)
#undef STERLING_ENUMERATOR
};

// The place in the code of the instruction that makes a value.
using ValueId = uint32_t;

// It has no padding, so that its bytes can be hashed.
struct Instruction {
  Op op;
  DType dtype = DType::u32;  // a bool, or an integer or float of 32 or 64 bits
  uint16_t width = 0;        // of the result: 1 for a scalar, more for a vector, or else 0
  uint32_t operand_count = 0;
  std::array<ValueId, 4> operand_ids{};
  uint64_t literal = 0;

  std::span<const ValueId> operands() const { return {operand_ids.data(), operand_count}; }
  bool operator==(const Instruction&) const = default;
};

// Left matrices are rows x depth of `dtype`, right ones depth x columns, and sums are float32.
struct MatrixShape {
  DType dtype;
  int rows;
  int columns;
  int depth;
};

struct KernelProgram {
  // Each instruction stands after its operands.
  std::vector<Instruction> code;
  uint32_t threads = 0;  // in a workgroup
  // The members of a batch have their arguments this many vectors of four words apart. The grid's
  // third axis counts the members. 0 if the kernel is not dispatched in batches.
  uint32_t argument_stride = 0;
  std::optional<MatrixShape> matrices;

  // If so, a workgroup must consist of whole subgroups of the device's `subgroup_size`.
  bool uses_subgroups() const;
};

// A finished kernel, as plans and caches hold it. Copies share the code, and compare by its hash.
class HashedKernel {
 public:
  explicit HashedKernel(KernelProgram program);

  const KernelProgram& program() const { return *program_; }
  const Hash& hash() const { return hash_; }
  bool operator==(const HashedKernel& other) const { return hash_ == other.hash_; }

 private:
  std::shared_ptr<const KernelProgram> program_;
  Hash hash_;
};

}  // namespace sterling::compiler
