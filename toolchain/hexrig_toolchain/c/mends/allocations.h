// Scratch buffers whose size leads the compiler astray.

// A stack buffer whose size is not constant makes LLVM keep an aligned frame pointer in r16, which it uses before it
// has set it. So the buffer gets a fixed place on the stack, and one on the heap for when it is larger.
class FixStackSizes : public Mend {
    static constexpr int STACK_BYTES = 4096;
    Scope<> moved;
    using Mend::visit;

    Stmt visit(const Allocate *op) override {
        bool is_fixed = op->extents.empty() || op->constant_allocation_size() > 0;
        if (op->memory_type != MemoryType::Stack || op->new_expr.defined() || is_fixed) return Mend::visit(op);
        tell("mended stack", op->name);
        int room = STACK_BYTES / op->type.bytes();
        Expr cells = make_const(Int(64), 1);
        for (const Expr &extent : op->extents) cells *= extent;
        Expr fits = cells <= room;
        std::string small = op->name + ".stack", large = op->name + ".heap";
        ScopedBinding<> inside(moved, op->name);
        Expr place = Select::make(fits, Variable::make(Handle(), small), Variable::make(Handle(), large));
        Stmt s = LetStmt::make(op->name, place, mutate(op->body));
        s = Allocate::make(large, op->type, MemoryType::Heap, op->extents, op->condition && !fits, s, {}, {}, op->padding);
        return Allocate::make(small, op->type, MemoryType::Stack, {room}, const_true(), s, {}, {}, op->padding);
    }

    Stmt visit(const Free *op) override { return moved.contains(op->name) ? Evaluate::make(0) : Stmt(op); }
};

// To align a load, Halide reads whole vectors, of which the last may lie past the buffer's end. Its simplifier then takes
// that code for unreachable, and drops it. It cannot while the sizes are wrapped in a call.
class WrapSizes : public IRMutator {
    const std::string wrapper = "hexrig.size";
    using IRMutator::visit;

    Stmt visit(const Allocate *op) override {
        std::vector<Expr> extents;
        for (const Expr &extent : op->extents) {
            const Call *call = extent.as<Call>();
            bool is_wrapped = call && call->name == wrapper;
            extents.push_back(is_wrapped ? call->args[0] : Call::make(Int(32), wrapper, {extent}, Call::PureExtern));
        }
        return Allocate::make(op->name, op->type, op->memory_type, extents, op->condition, mutate(op->body),
                              op->new_expr, op->free_function, op->padding);
    }
};

thread_local int unreachables = 0;

Expr count_unreachable(Type type) {
    unreachables++;
    return unreachable(type);
}

Stmt simplify_keeping_loads(const Stmt &s) {
    int before = unreachables;
    Stmt simplified;
    if (succeeds([&] { simplified = simplify(s); }) && unreachables == before) return simplified;
    tell("mended aligned loads", "");
    // The same mutator wraps the sizes and unwraps them.
    return WrapSizes().mutate(simplify(WrapSizes().mutate(s)));
}
