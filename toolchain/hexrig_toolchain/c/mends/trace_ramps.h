// A traced vector spills all its coordinates to the stack, which takes QEMU ten times as long as the work itself. Where
// each coordinate is a ramp, hexrig's own helper (c/trace/trace.c) is given just its start and its step.

class PassRamps : public IRMutator {
    using IRMutator::visit;
    enum { COORDINATES = 2, EVENT = 6, COUNT = 9 };

    Expr visit(const Call *op) override {
        if (op->name != Call::trace || *as_const_int(op->args[EVENT]) > halide_trace_store) return IRMutator::visit(op);
        const Call *coordinates = Call::as_intrinsic(op->args[COORDINATES], {Call::make_struct});
        if (!coordinates) return op;
        std::vector<Expr> ramps, arguments = op->args;
        for (const Expr &coordinate : coordinates->args) {
            const Ramp *ramp = coordinate.as<Ramp>();
            const Broadcast *same = coordinate.as<Broadcast>();
            Expr start = ramp ? ramp->base : same ? same->value : Expr();
            if (!start.defined() || start.type().is_vector()) return op;
            ramps.insert(ramps.end(), {start, ramp ? ramp->stride : 0});
        }
        arguments[COORDINATES] = with_arguments(coordinates, ramps, coordinates->name, 1);
        arguments[COUNT] = simplify(-op->args[COUNT]);  // the sign tells the helper
        return with_arguments(op, arguments, op->name, 1);
    }
};

Stmt with_traced_ramps(const Stmt &s) {
    return get_env_variable("HEXRIG_TRACE_RAMPS").empty() ? s : PassRamps().mutate(s);
}
