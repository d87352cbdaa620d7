// Follows a plan for a C++ generator; generators/plans.py describes it. The linker puts ENTRY in place of Halide's
// generate_filter_main.
#include <dlfcn.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <set>

#include "Halide.h"

namespace {
using namespace Halide;
using namespace Halide::Internal;

std::string folder, pretended_target;
std::set<std::string> plan;

void read_plan() {
    std::ifstream lines(folder + "/plan");
    for (std::string line; std::getline(lines, line);) {
        plan.insert(line);
        if (starts_with(line, "as ")) pretended_target = line.substr(3);
    }
}

void keep_on_cpu(Definition &definition) {
    for (Dim &dim : definition.schedule().dims()) {
        if (dim.device_api == DeviceAPI::Hexagon) dim.device_api = DeviceAPI::None;
    }
    for (Specialization &special : definition.specializations()) keep_on_cpu(special.definition);
}

// The loops that a definition starts with: its reduction's, and then its own.
void make_plain(Definition &definition, const Function &function) {
    const std::vector<std::string> &variables = function.args();
    // An extern stage makes its own loops, and would otherwise be called once for each point.
    const ForType own_loops = function.has_extern_definition() ? ForType::Extern : ForType::Serial;
    StageSchedule plain;
    auto add = [&](const std::string &name, DimType type, ForType loop = ForType::Serial) {
        plain.dims().push_back({name, loop, DeviceAPI::None, type});
    };
    plain.rvars() = definition.schedule().rvars();
    for (const ReductionVariable &variable : plain.rvars()) add(variable.var, DimType::ImpureRVar);
    for (size_t i = 0; i < variables.size(); i++) {
        const Variable *argument = definition.args()[i].as<Variable>();
        if (argument && argument->name == variables[i]) add(variables[i], DimType::PureVar, own_loops);
    }
    add(Var::outermost().name(), DimType::PureVar);
    plain.touched() = true;
    definition.schedule() = plain;
    definition.specializations().clear();
}

void make_plain(Function &function) {
    FuncSchedule &schedule = function.schedule();
    bool stored = !plan.count("inline") && !LoopLevel(schedule.compute_level()).lock().is_inlined();
    schedule.compute_level() = stored ? LoopLevel::root() : LoopLevel::inlined();
    schedule.store_level() = LoopLevel::inlined();
    schedule.hoist_storage_level() = LoopLevel::inlined();
    schedule.memory_type() = MemoryType::Auto;
    schedule.async() = schedule.memoized() = false;
    schedule.ring_buffer() = Expr();
    for (StorageDim &dim : schedule.storage_dims()) dim.bound = dim.fold_factor = Expr();
    // Only a bound with both ends says what the Func is needed for; the others say how it is tiled.
    auto &bounds = schedule.bounds();
    bounds.erase(std::remove_if(bounds.begin(), bounds.end(), [](Bound &b) { return !b.min.defined(); }), bounds.end());
    function.debug_file().clear();
}

void follow_plan(const std::string &name, Function &function) {
    std::vector<Definition *> definitions;
    if (function.has_pure_definition()) definitions.push_back(&function.definition());
    for (size_t i = 0; i < function.updates().size(); i++) definitions.push_back(&function.update(i));
    for (Definition *definition : definitions) {
        if (plan.count("cpu")) keep_on_cpu(*definition);
        if (plan.count("plain")) make_plain(*definition, function);
    }
    if (plan.count("plain")) make_plain(function);
    if (plan.count("root " + name) || plan.count("root *")) Func(function).compute_root();
    if (plan.count("stores " + name)) Func(function).trace_stores().trace_realizations();
    if (plan.count("loads " + name)) Func(function).trace_loads();
}

Pipeline carrying(const std::vector<Parameter> &arguments, const std::string &names) {
    Func carrier("hexrig_arguments");
    carrier() = 0;
    Pipeline small(carrier);
    carrier.add_trace_tag(names);
    for (const Parameter &p : arguments) {
        std::ostringstream words;
        words << p.name() << " " << p.type();
        if (p.is_buffer()) words << " " << p.dimensions() << " " << p.host_alignment() << " " << p.memory_type();
        std::vector<Expr> message{Expr(words.str())};
        auto add = [&](const std::string &label, const Expr &value) {
            if (value.defined()) message.insert(message.end(), {Expr(label), value});
        };
        if (p.is_buffer()) {
            for (int i = 0; i < p.dimensions(); i++) {
                const BufferConstraint &c = p.buffer_constraints()[i];
                std::string index = "." + std::to_string(i);
                add("min" + index, c.min), add("extent" + index, c.extent), add("stride" + index, c.stride);
                add("min_estimate" + index, c.min_estimate), add("extent_estimate" + index, c.extent_estimate);
            }
        } else {
            add("default", p.default_value()), add("estimate", p.estimate());
            add("least", p.min_value()), add("greatest", p.max_value());
        }
        small.add_requirement(const_true(), message);
    }
    return small;
}

void write_pipeline(Pipeline pipeline, AbstractGenerator &generator) {
    // No serialisation covers the code of a lowering pass.
    if (!pipeline.custom_lowering_passes().empty()) return;
    std::vector<Parameter> arguments;
    std::string names;
    for (const AbstractGenerator::ArgInfo &info : generator.arginfos()) {
        names += info.name + " ";
        if (info.dir != ArgInfoDirection::Input) continue;
        for (const Parameter &input : generator.input_parameter(info.name)) arguments.push_back(input);
    }
    for (const Func &output : pipeline.outputs()) {
        for (const Parameter &buffer : output.function().output_buffers()) arguments.push_back(buffer);
    }
    std::vector<uint8_t> whole, constraints;
    try {
        serialize_pipeline(pipeline, whole);
        serialize_pipeline(carrying(arguments, names), constraints);
    } catch (const Halide::Error &) {
        return;
    }
    std::ofstream(folder + "/arguments", std::ios::binary).write((const char *)constraints.data(), constraints.size());
    std::ofstream(folder + "/pipeline", std::ios::binary).write((const char *)whole.data(), whole.size());
}

void write_zeros(const std::map<std::string, Function> &functions) {
    struct : IRGraphVisitor {
        std::string signs;
        using IRGraphVisitor::visit;
        void visit(const FloatImm *op) override { signs += op->value != 0 ? "" : std::signbit(op->value) ? "-" : "+"; }
    } zeros;
    for (const auto &[_, function] : functions) function.accept(&zeros);
    std::ofstream(folder + "/zeros") << zeros.signs;
}

void write_autoscheduler(const AutoschedulerParams &params) {
    std::ofstream lines(folder + "/autoscheduler");
    if (!params.name.empty()) lines << "autoscheduler=" << params.name << "\n";
    for (const auto &[name, value] : params.extra) lines << "autoscheduler." << name << "=" << value << "\n";
}

class Planned : public AbstractGenerator {
    GeneratorContext real;
    AbstractGeneratorPtr inner;

public:
    Planned(const std::string &name, const GeneratorContext &context) : real(context) {
        Target seen = pretended_target.empty() ? context.target() : Target(pretended_target);
        inner = GeneratorRegistry::create(name, context.with_target(seen));
    }

    Pipeline build_pipeline() override {
        Pipeline pipeline = inner->build_pipeline();
        std::vector<Function> outputs;
        for (const Func &output : pipeline.outputs()) outputs.push_back(output.function());
        std::ofstream listing(folder + "/funcs");
        for (auto [name, function] : build_environment(outputs)) {
            listing << name << std::endl;
            follow_plan(name, function);
        }
        write_zeros(build_environment(outputs));
        write_autoscheduler(inner->context().autoscheduler_params());
        write_pipeline(pipeline, *inner);
        if (plan.count("stop")) _exit(0);
        return pipeline;
    }

    using Name = const std::string &;
    std::string name() override { return inner->name(); }
    GeneratorContext context() const override {
        // A plain schedule does without the autoscheduler that an alias may have set.
        return pretended_target.empty() && !plan.count("plain") ? inner->context() : real;
    }
    std::vector<ArgInfo> arginfos() override { return inner->arginfos(); }
    void set_generatorparam_value(Name key, Name to) override { inner->set_generatorparam_value(key, to); }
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
}  // namespace

extern "C" int ENTRY(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (std::string(argv[i - 1]) == "-o") folder = argv[i];
    }
    read_plan();
    if (const char *mends = getenv("HEXRIG_MENDS"); mends && !dlopen(mends, RTLD_NOW)) throw std::runtime_error(dlerror());
    return generate_filter_main(argc, argv, Provider());
}
