// Where the compiler aborts for a reason that no mend knows, mending.py looks for the Funcs whose vectors lead to it.

class Unvectorise : public IRMutator {
    const std::vector<std::string> chosen = split_string(get_env_variable("HEXRIG_UNVECTORISED"), " ");
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        if (op->for_type != ForType::Vectorized) return IRMutator::visit(op);
        std::string func = split_string(op->name, ".")[0];
        tell("vectorised", func);
        if (std::find(chosen.begin(), chosen.end(), func) == chosen.end()) return IRMutator::visit(op);
        return For::make(op->name, op->min, op->extent, ForType::Serial, op->partition_policy, op->device_api,
                         mutate(op->body));
    }
};

Stmt vectorise_the_rest(const Stmt &s, const std::map<std::string, Function> &funcs) {
    return vectorize_loops(Unvectorise().mutate(s), funcs);
}

// Halide's message does not say that the fault is its own, nor where it is, and may be empty. As it starts each
// message, it asks whether to debug that place.
thread_local struct {
    const char *file = "";
    int line = 0;
} last_place;

bool note_place(int verbosity, const char *file, const char *function, int line) {
    last_place = {file, line};
    return debug_is_active_impl(verbosity, file, function, line);
}

void throw_with_place(const InternalError &error) {
    std::string file = split_string(last_place.file, "/").back();
    if (!aborts_are_caught) tell("aborted", file + ":" + std::to_string(last_place.line));
    throw_error(error);
}
