#include "compiler/kernels/fused_expression.h"

#include <algorithm>

namespace sterling::compiler {
namespace {

Scalars counting_from(Scalar first, int width) {
  Scalars lanes;
  for (int lane = 0; lane < width; ++lane) lanes.push_back(first + lane);
  return lanes;
}

}  // namespace

FusedExpression::FusedExpression(Kernel& kernel, const Ints& group_sizes, int lane_group, int width,
                                 Ints general_terms)
    : kernel_(kernel),
      width_(width),
      general_terms_(std::move(general_terms)),
      base_groups_(group_sizes.size()) {
  for (int group = 0; group < group_sizes.rank(); ++group) {
    require_indexable(group_sizes[group]);
    const bool has_lanes = group == lane_group && width > 1;
    groups_.push_back({add(has_lanes, nullptr), group_sizes[group], has_lanes && !is_general()});
  }
}

Ref FusedExpression::add(bool varies, std::function<Scalars(Instance&)> emit) {
  steps_.push_back(std::move(emit));
  return {static_cast<int>(steps_.size()) - 1, varies};
}

Ref FusedExpression::parameter() { return parameters_.emplace_back(add(width_ > 1, nullptr)); }

Ref FusedExpression::constant(Scalar value) {
  return add(false, [value](Instance&) { return Scalars{value}; });
}

Ref FusedExpression::map(const Refs& operands, std::function<Scalar(const Scalars&)> function) {
  const bool varies = std::any_of(operands.begin(), operands.end(), [](Ref x) { return x.varies; });
  const int width = varies ? width_ : 1;
  return add(varies, [operands, width, function = std::move(function)](Instance& instance) {
    Scalars results(width);
    Scalars values(operands.size());
    for (int lane = 0; lane < width; ++lane) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = instance.lane(operands[i], lane);
      results[lane] = function(values);
    }
    return results;
  });
}

Ref FusedExpression::choose(Ref guard, Ref if_true, Ref if_false) {
  if (!guard) return if_true;
  return map({guard, if_true, if_false}, [](const Scalars& x) { return select(x[0], x[1], x[2]); });
}

Ref FusedExpression::first_lane(Ref value) {
  return add(false, [value](Instance& instance) { return Scalars{instance.lane(value, 0)}; });
}

bool FusedExpression::varies(const Digit& digit) const {
  const Group& group = groups_[digit.group];
  return group.count.varies && !(group.is_consecutive && digit.place % kLanes == 0);
}

bool FusedExpression::is_consecutive(const Digit& digit) const {
  return groups_[digit.group].is_consecutive && digit.place == 1 && digit.extent % kLanes == 0;
}

bool FusedExpression::is_consecutive(const Affine& affine) const {
  int moving = 0;
  for (const auto& [digit, stride] : affine.terms()) {
    if (varies(digit) ? !is_consecutive(digit) || stride != 1 : stride % kLanes != 0) return false;
    moving += varies(digit) ? 1 : 0;
  }
  return moving == 1 && affine.offset() % kLanes == 0;
}

Ref FusedExpression::value_of(const Digit& digit) {
  if (const auto found = digits_.find(digit); found != digits_.end() && !is_general())
    return found->second;
  const Group group = groups_[digit.group];
  const bool each_lane = varies(digit) && !is_consecutive(digit);
  Ref value = each_lane ? group.count : first_lane(group.count);
  if (digit.place > 1 || is_general()) {
    value = map({value}, [by = kernel_.divisor(digit.place)](const Scalars& x) {
      return by.quotient(x[0]);
    });
  }
  if (digit.place * digit.extent < group.size || is_general()) {
    value = map({value}, [by = kernel_.divisor(digit.extent)](const Scalars& x) {
      return by.remainder(x[0]);
    });
  }
  if (is_consecutive(digit)) {
    value = add(true, [value](Instance& instance) {
      return counting_from(instance.lane(value, 0), kLanes);
    });
  }
  return digits_[digit] = value;
}

Ref FusedExpression::value_of(const Affine& affine) {
  if (general_terms_ == Ints{0} && affine == Affine::count(0, groups_[0].size))
    return groups_[0].count;
  if (is_general()) return sum_of(affine, general_terms_);
  const auto found = affines_.find(affine);
  return found != affines_.end() ? found->second : affines_[affine] = sum_of(affine, {});
}

Ref FusedExpression::sum_of(const Affine& affine, const Ints& least_terms) {
  std::vector<Term> terms = affine.terms();
  for (int group = 0; group < least_terms.rank(); ++group) {
    const auto has = std::count_if(terms.begin(), terms.end(),
                                   [&](const Term& term) { return term.digit.group == group; });
    terms.insert(terms.end(), std::max<int64_t>(least_terms[group] - has, 0), {{group, 1, 1}, 0});
  }
  std::stable_sort(terms.begin(), terms.end(),
                   [](const Term& a, const Term& b) { return a.digit.group < b.digit.group; });

  const auto plus = [&](Ref a, Ref b) {
    return a ? map({a, b}, [](const Scalars& x) { return x[0] + x[1]; }) : b;
  };
  // Each group is summed alone, so that its part is shared by the instances with the same count.
  std::map<int, Ref> by_group;
  for (const auto& [digit, stride] : terms) {
    Ref term = value_of(digit);
    if (stride != 1 || is_general()) {
      term = map({term}, [by = kernel_.uniform(stride)](const Scalars& x) { return x[0] * by; });
    }
    by_group[digit.group] = plus(by_group[digit.group], term);
  }
  Ref sum;
  if (affine.offset() != 0 || is_general()) sum = constant(kernel_.uniform(affine.offset()));
  for (const auto& [group, part] : by_group) sum = plus(sum, part);
  return sum ? sum : constant(kernel_.u32(0));
}

Affine FusedExpression::as_count(Ref value, int64_t size) {
  require_indexable(size);
  auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& known) {
    return known.count.step == value.step && known.size == size;
  });
  if (group == groups_.end()) group = groups_.insert(group, {value, size, false});
  return Affine::count(static_cast<int>(group - groups_.begin()), size);
}

Coordinates FusedExpression::coordinates(const Affine& index, const Shape& shape) {
  if (std::optional<Coordinates> direct = unravel(index, shape)) return *direct;
  const Affine count = as_count(value_of(index), shape.product());
  if (count.terms().empty()) return Coordinates(shape.rank());
  const int group = count.terms()[0].digit.group;
  groups_[group].is_consecutive = is_consecutive(index);
  return digits(group, shape);
}

Ref FusedExpression::both(Ref a, Ref b) {
  return a ? map({a, b}, [](const Scalars& x) { return x[0] & x[1]; }) : b;
}

Ref FusedExpression::below(Ref value, bool is_consecutive, int64_t limit) {
  if (is_consecutive && limit % kLanes == 0) value = first_lane(value);
  return map({value}, [end = kernel_.uniform(limit)](const Scalars& x) { return x[0] < end; });
}

Ref FusedExpression::inside(int group, Ref guard) {
  const auto [count, size, is_consecutive] = groups_[group];
  return both(guard, below(count, is_consecutive, size));
}

Ref FusedExpression::inside(const Access& access, Ref guard) {
  // One coordinate has far fewer terms than a whole index.
  Ints terms = general_terms_;
  for (int64_t& count : terms) count = ceil_div<int64_t>(count, 3);
  for (const auto& [coordinate, limit] : access.bounds) {
    // A negative coordinate wraps to a large one.
    require_indexable(std::max(-coordinate.lowest(), coordinate.highest()));
    const Ref value = is_general() ? sum_of(coordinate, terms) : value_of(coordinate);
    guard = both(guard, below(value, is_consecutive(coordinate), limit));
  }
  return guard;
}

Ref FusedExpression::load(const Array& array, const Affine& index, Ref guard) {
  const Ref zero = constant(kernel_.u32(0));
  Kernel& kernel = kernel_;
  if (array.is_aligned && is_consecutive(index) && !guard.varies) {
    const Ref first = choose(guard, first_lane(value_of(index)), zero);
    return loads_.emplace_back(add(true, [&kernel, array, first](Instance& instance) {
      return kernel.read(array, instance.lane(first, 0), kLanes);
    }));
  }
  const Ref at = index == 0 && !is_general() ? zero : choose(guard, value_of(index), zero);
  return loads_.emplace_back(
      map({at}, [&kernel, array](const Scalars& x) { return kernel.read(array, x[0]); }));
}

void FusedExpression::store(const Array& array, const Affine& index, Ref guard, Ref value) {
  const bool is_vector = array.is_aligned && is_consecutive(index) && !guard.varies;
  stores_.push_back({array, value_of(index), guard, value, is_vector});
}

Ref FusedExpression::remember(int key, const Affine& index, Ref guard,
                              const std::function<Ref()>& make) {
  const std::tuple full_key(key, guard.step, index);
  if (const auto found = remembered_.find(full_key); found != remembered_.end())
    return found->second;
  const Ref made = make();
  return remembered_[full_key] = made;
}

Instance::Instance(const FusedExpression& expression, const Scalars& counts,
                   const std::vector<Scalars>& parameters)
    : expression_(expression), values_(expression.steps_.size()) {
  for (size_t group = 0; group < expression.base_groups_; ++group) {
    const Ref count = expression.groups_[group].count;
    values_[count.step] = counting_from(counts.at(group), count.varies ? expression.width_ : 1);
  }
  for (size_t i = 0; i < expression.parameters_.size(); ++i) {
    values_[expression.parameters_[i].step] = parameters.at(i);
  }
}

Scalar Instance::lane(Ref ref, int lane) {
  if (values_[ref.step].empty()) values_[ref.step] = expression_.steps_[ref.step](*this);
  return values_[ref.step].at(ref.varies ? lane : 0);
}

Scalars Instance::lanes(Ref ref) {
  Scalars values(expression_.width_);
  for (int i = 0; i < expression_.width_; ++i) values[i] = lane(ref, i);
  return values;
}

void Instance::start_loads() {
  for (Ref load : expression_.loads_) lane(load, 0);
}

void Instance::run_stores(std::optional<Scalar> condition) {
  // Everything is computed first, because a driver does not move a load before a store, and a value
  // made inside a `when` cannot be used after it.
  start_loads();
  for (const auto& store : expression_.stores_) {
    lanes(store.value);
    lanes(store.index);
    if (store.guard) lanes(store.guard);
  }
  Kernel& kernel = expression_.kernel_;
  for (const auto& store : expression_.stores_) {
    for (int i = 0; i < (store.is_vector ? 1 : expression_.width_); ++i) {
      const auto write = [&] {
        kernel.write(store.array, lane(store.index, i),
                     store.is_vector ? lanes(store.value) : Scalars{lane(store.value, i)});
      };
      std::optional<Scalar> guard = condition;
      if (store.guard) guard = guard ? *guard & lane(store.guard, i) : lane(store.guard, i);
      guard ? kernel.when(*guard, write) : write();
    }
  }
}

Source source_of(const Array& array) {
  return [array](FusedExpression& expression, const Affine& index, Ref guard) {
    return expression.load(array, index, guard);
  };
}

Sink sink_of(const std::vector<Array>& arrays) {
  return
      [arrays](FusedExpression& expression, const Refs& results, const Affine& index, Ref guard) {
        for (size_t i = 0; i < arrays.size(); ++i)
          expression.store(arrays[i], index, guard, results[i]);
      };
}

Ref read_or(FusedExpression& expression, const Source& source, const Access& access, Ref guard,
            const Literal& otherwise) {
  guard = expression.inside(access, guard);
  const Ref value = source(expression, access.index, guard);
  return expression.choose(guard, value,
                           expression.constant(constant_of(expression.kernel(), otherwise)));
}

}  // namespace sterling::compiler
