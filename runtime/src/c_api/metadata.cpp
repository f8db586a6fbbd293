#include "metadata.h"

#include <algorithm>

#include "json.h"
#include "plan_fields.h"

namespace sporec {
namespace {

constexpr size_t kMostAxes = 64;  // as in numpy

template <typename... Parts>
[[noreturn]] void malformed(const Parts &...parts) {
  refuse("the metadata is malformed (", parts..., ")");
}

struct Metadata {
  using Node = const Json &;
  using Fields = PlanFields<Metadata>;

  std::string_view blobs;
  Saved saved{};

  static Node field(Node node, const char *name) { return node.at(name); }
  static const Json::array_t &items(Node node) { return node.get_ref<const Json::array_t &>(); }
  static bool flag(Node node) { return node.get<bool>(); }
  static std::string text(Node node) { return node.get_ref<const std::string &>(); }
  static std::string kind(Node node) { return text(node.at("kind")); }

  static size_t natural(Node node) {
    if (!node.is_number_unsigned() || node.get<uint64_t>() > INT64_MAX)
      malformed("a size or position is negative, too large or no integer");
    return node.get<uint64_t>();
  }

  static Buffer buffer(Node pair) {
    return {static_cast<Space>(natural(pair.at(0))), natural(pair.at(1))};
  }

  std::string_view bytes(Node reference) const {
    const size_t offset = natural(reference.at(0)), size = natural(reference.at(1));
    if (offset + size > blobs.size() || offset % kAlignment != 0)
      malformed("no blob lies at [", offset, ", ", size, "]");
    return blobs.substr(offset, size);
  }

  static TensorSpec spec(Node pair) {
    const Dtype dtype = dtype_named(text(pair.at(1)));
    TensorSpec spec{{}, dtype, dtype.bytes};
    for (size_t size : Fields::each(pair.at(0), natural)) {
      spec.shape.push_back(size);
      if (__builtin_mul_overflow(spec.bytes, size, &spec.bytes) || spec.shape.size() > kMostAxes)
        refuse("the plan holds an impossible shape");
    }
    return spec;
  }

  static HostCall host_call(Node node) {
    using Function = HostCall::Function;
    const std::string name = text(node.at("function"));
    if (name == "transport")
      refuse<Unsupported>("the model has collectives, which need the Python runtime");
    HostCall call{Function::Keep, Fields::each(node.at("operands"), spec), {""}};
    if (name == "keep") return call;
    if (name != "print" && name != "raise")
      refuse("the model calls the Python function '", name, "', which a file cannot hold");

    call.function = name == "print" ? Function::Print : Function::Raise;
    const Json payload = parse_json(text(node.at("payload")));
    if (name == "raise") call.texts[0] = text(payload.at("error")) + ": ";
    for (Node part : items(payload.at("parts"))) {
      if (part.is_string())
        call.texts.back() += text(part);
      else
        call.texts.emplace_back();
    }
    if (payload.contains("where"))
      call.texts.back() += " (raised at " + text(payload.at("where")) + ")";
    if (call.texts.size() != call.operands.size())
      malformed("a message has other places than tensors");
    return call;
  }

  Call call(Node node, std::vector<Buffer> buffers) {
    const auto operands = bytes_of(saved.calls.emplace_back(host_call(node)).operands);
    const auto results = bytes_of(Fields::each(node.at("results"), spec));
    if (operands.empty() || results != std::vector{operands[0]})
      malformed("a host call's result is not its first operand");
    return {saved.calls.size() - 1, std::move(buffers), operands, results};
  }

  // What stands around the positions is a list, {"tuple": [...]} or {"dict": {...}}.
  void read_outputs(Node outputs) {
    if (outputs.is_structured()) {
      for (Node item : outputs) read_outputs(item);
    } else if (!outputs.is_null()) {
      const size_t at = saved.outputs.emplace_back(natural(outputs));
      if (at >= saved.results.size())
        malformed("the outputs name result ", at, ", but there are ", saved.results.size());
    }
  }

  Saved read(Json root) && {
    root.emplace("sequences", 0u);  // which version 1 lacks
    saved.arguments = Fields::each(root.at("arguments"), spec);
    saved.results = Fields::each(root.at("results"), spec);
    Plan &plan = saved.plan = Fields(*this).plan(root);
    plan.argument_bytes = bytes_of(saved.arguments);
    plan.result_bytes = bytes_of(saved.results);
    if (root.contains("prepared")) plan.prepared = bytes(root.at("prepared"));
    validate(plan);

    saved.weights = Fields::each(root.at("weights"), [&](Node x) { return bytes(x); });
    const auto fits = [&](std::string_view weight, size_t at) {
      return weight.size() == plan.argument_bytes[at];
    };
    if (!std::equal(saved.weights.begin(), saved.weights.end(), plan.parameters.begin(),
                    plan.parameters.end(), fits))
      malformed("the weights do not fit the parameters");
    read_outputs(root.at("outputs"));
    return std::move(saved);
  }
};

}  // namespace

Saved read_metadata(const Container &container) try {
  return Metadata{container.blobs()}.read(parse_json(container.metadata()));
} catch (const Json::exception &error) {
  malformed(error.what());
}

}  // namespace sporec
