// A main() for C++ generators that carries out a plan for tracing. trace_plans.py describes the plan.
#include <fstream>
#include <set>
#include <sstream>

#include "Halide.h"

namespace hexrig_tracing {
using namespace Halide;
using namespace Halide::Internal;

inline const std::string parameter = "hexrig_trace";
inline std::string output_folder, pretended_target;
inline std::set<std::string> plan;

inline void read_plan(const std::string &text) {
    std::istringstream lines(text);
    for (std::string step; std::getline(lines, step);) {
        plan.insert(step);
        if (starts_with(step, "as ")) pretended_target = step.substr(3);
    }
}

inline void make_plain(Definition &definition) {
    for (Dim &dim : definition.schedule().dims()) {
        dim.for_type = ForType::Serial;
        dim.device_api = DeviceAPI::None;
    }
    definition.schedule().prefetches().clear();
    definition.schedule().fuse_level() = FuseLoopLevel();
    for (Specialization &special : definition.specializations()) make_plain(special.definition);
}

inline void make_plain(Function &function, bool rooted) {
    FuncSchedule &schedule = function.schedule();
    rooted |= !LoopLevel(schedule.compute_level()).lock().is_inlined();
    schedule.compute_level() = rooted ? LoopLevel::root() : LoopLevel::inlined();
    schedule.store_level() = LoopLevel::inlined();
    schedule.hoist_storage_level() = LoopLevel::inlined();
    schedule.memory_type() = MemoryType::Auto;
    schedule.async() = schedule.memoized() = false;
    schedule.ring_buffer() = Expr();
    for (StorageDim &dim : schedule.storage_dims()) dim.bound = dim.fold_factor = Expr();
    // Only a bound with both ends says what the Func is needed for; the others say how it is tiled.
    auto &bounds = schedule.bounds();
    bounds.erase(std::remove_if(bounds.begin(), bounds.end(), [](Bound &b) { return !b.min.defined(); }), bounds.end());
    if (function.has_pure_definition()) make_plain(function.definition());
    for (size_t i = 0; i < function.updates().size(); i++) make_plain(function.update(i));
}

class Planned : public AbstractGenerator {
    GeneratorContext real;
    AbstractGeneratorPtr inner;

public:
    Planned(const std::string &name, const GeneratorContext &context) : real(context) {
        Target seen = pretended_target.empty() ? context.target() : Target(pretended_target);
        inner = GeneratorRegistry::create(name, context.with_target(seen));
    }

    void set_generatorparam_value(const std::string &name, const std::string &value) override {
        if (name != parameter) inner->set_generatorparam_value(name, value);
    }

    Pipeline build_pipeline() override {
        Pipeline pipeline = inner->build_pipeline();
        std::vector<Function> outputs;
        for (const Func &output : pipeline.outputs()) outputs.push_back(output.function());
        std::ofstream listing(output_folder + "/funcs");
        for (auto [name, function] : build_environment(outputs)) {
            listing << name << "\n";
            bool rooted = plan.count("root " + name);
            if (plan.count("plain")) make_plain(function, rooted);
            if (rooted) Func(function).compute_root();
            if (plan.count("stores " + name)) Func(function).trace_stores().trace_realizations();
            if (plan.count("loads " + name)) Func(function).trace_loads();
        }
        return pipeline;
    }

    using Name = const std::string &;
    std::string name() override { return inner->name(); }
    GeneratorContext context() const override { return pretended_target.empty() ? inner->context() : real; }
    std::vector<ArgInfo> arginfos() override { return inner->arginfos(); }
    void set_generatorparam_value(Name key, const LoopLevel &to) override { inner->set_generatorparam_value(key, to); }
    std::vector<Parameter> input_parameter(Name name) override { return inner->input_parameter(name); }
    std::vector<Func> output_func(Name name) override { return inner->output_func(name); }
    void bind_input(Name name, const std::vector<Parameter> &to) override { inner->bind_input(name, to); }
    void bind_input(Name name, const std::vector<Func> &to) override { inner->bind_input(name, to); }
    void bind_input(Name name, const std::vector<Expr> &to) override { inner->bind_input(name, to); }
    bool emit_cpp_stub(Name path) override { return inner->emit_cpp_stub(path); }
    bool emit_hlpipe(Name path) override { return inner->emit_hlpipe(path); }
    bool allow_out_of_order_inputs_and_outputs() const override {
        return inner->allow_out_of_order_inputs_and_outputs();
    }
};

struct Provider : GeneratorFactoryProvider {
    std::vector<std::string> enumerate() const override { return GeneratorRegistry::enumerate(); }
    AbstractGeneratorPtr create(const std::string &name, const GeneratorContext &context) const override {
        return std::make_unique<Planned>(name, context);
    }
};
}  // namespace hexrig_tracing

int main(int argc, char **argv) {
    using namespace hexrig_tracing;
    for (int i = 1; i < argc; i++) {
        if (starts_with(argv[i], parameter + "=")) read_plan(argv[i]);
        if (std::string(argv[i - 1]) == "-o") output_folder = argv[i];
    }
    return generate_filter_main(argc, argv, Provider());
}

// The generator's file may have one too.
#define main hexrig_unused_main
