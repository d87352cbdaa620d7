// Halide's EliminateInterleaves leaves widened values dealt out into even and odd lanes for as long as it can, in
// scratch buffers too. It goes too far in three ways, so it is not shown the calls and buffers that mislead it:
//   - It takes any call that is not an HVX instruction to work lane by lane at one width.
//   - It reads a buffer as dealt out before it knows that all the stores are, and keeps those reads if they are not.
//   - It deals out a buffer that is aligned to single vectors, though only whole pairs can be dealt out.

const std::string HIDDEN = HVX + "hidden.";

// The scratch buffers that are loaded by whole pairs, and whether all their loads and stores are of aligned pairs.
std::map<std::string, bool> buffers_of_pairs(const Stmt &s) {
    Names allocated, loaded, misaligned;
    auto access = [&](const std::string &name, Type type, const Expr &index, ModulusRemainder known) {
        const Ramp *ramp = index.as<Ramp>();
        int pair = PAIR_BITS / type.bits();
        auto is_aligned = [&](ModulusRemainder m) { return m.modulus % pair == 0 && m.remainder % pair == 0; };
        bool is_dense = ramp && ramp->base.type().is_scalar() && is_const_one(ramp->stride);
        if (!(is_dense && fills(type, PAIR_BITS) && (is_aligned(known) || is_aligned(modulus_remainder(ramp->base))))) {
            misaligned.insert(name);
        }
    };
    for_each<Allocate>(s, [&](auto op) { allocated.insert(op->name); });
    for_each<Store>(s, [&](auto op) { access(op->name, op->value.type(), op->index, op->alignment); });
    for_each<Load>(s, [&](auto op) {
        access(op->name, op->type, op->index, op->alignment);
        if (fills(op->type, PAIR_BITS)) loaded.insert(op->name);
    });
    // An extern stage, a parallel task or a gather gets the buffer by its address, and expects the lanes in order.
    for_each<Call>(s, [&](auto op) {
        for (const Expr &argument : op->args) {
            const Variable *address = argument.as<Variable>();
            if (address && !op->is_intrinsic(Call::prefetch)) misaligned.insert(address->name);
        }
    });
    std::map<std::string, bool> buffers;
    for (const std::string &name : loaded) {
        if (allocated.count(name)) buffers[name] = !misaligned.count(name);
    }
    return buffers;
}

// Renames all but the `shown` buffers where they are allocated, and calls that change the width of their lanes. Each
// shown buffer gets a load that does nothing, from which Reveal can tell whether it was dealt out.
class Hide : public IRMutator {
    const Names &shown;
    using IRMutator::visit;

    Stmt visit(const Allocate *op) override {
        Stmt body = mutate(op->body);
        if (shown.count(op->name)) {
            int lanes = PAIR_BITS / op->type.bits();
            Expr probe = Load::make(op->type.with_lanes(lanes), op->name, Ramp::make(0, 1, lanes), Buffer<>(),
                                    Parameter(), const_true(lanes), ModulusRemainder(0, 0));
            body = Block::make(Evaluate::make(probe), body);
        }
        paddings[op->name] = std::max(paddings[op->name], op->padding);
        return Allocate::make(shown.count(op->name) ? op->name : HIDDEN + op->name, op->type, op->memory_type,
                              op->extents, op->condition, body, op->new_expr, op->free_function, op->padding);
    }

    Expr visit(const Call *op) override {
        bool hide = (op->type.is_vector() || op->is_intrinsic(Call::make_struct)) && !starts_with(op->name, HVX) &&
                    std::any_of(op->args.begin(), op->args.end(), [&](const Expr &argument) {
                        Type type = argument.type();
                        bool is_uniform = type.is_scalar() || argument.as<Broadcast>();
                        return !is_uniform && (type.bits() != op->type.bits() || type.lanes() != op->type.lanes());
                    });
        return hide ? with_arguments(op, mutate(op->args), HIDDEN + op->name, op->type.lanes()) : IRMutator::visit(op);
    }

public:
    using IRMutator::mutate;
    std::map<std::string, int> paddings;  // which Halide's pass drops, so that loads run off the buffer's end
    Hide(const Names &shown) : shown(shown) {}
};

class Reveal : public IRMutator {
    const Hide &hide;
    using IRMutator::visit;

    static std::string revealed(const std::string &name) {
        return starts_with(name, HIDDEN) ? name.substr(HIDDEN.size()) : name;
    }

    Stmt visit(const Allocate *op) override {
        std::string name = revealed(op->name);
        Stmt body = op->body;
        if (name == op->name) {
            const Block *probed = body.as<Block>();
            if (!is_native_interleave(probed->first.as<Evaluate>()->value)) left_in_order.insert(name);
            body = probed->rest;
        }
        return Allocate::make(name, op->type, op->memory_type, op->extents, op->condition, mutate(body), op->new_expr,
                              op->free_function, hide.paddings.at(name));
    }

    Expr visit(const Call *op) override {
        return with_arguments(op, mutate(op->args), revealed(op->name), op->type.lanes());
    }

public:
    using IRMutator::mutate;
    Names left_in_order;
    Reveal(const Hide &hide) : hide(hide) {}
};

// The vector expressions of each Func.
class Vectors : public Mend {
public:
    std::map<std::string, std::vector<Expr>> of;
    Vectors(const Stmt &s) { mutate(s); }

    using Mend::mutate;
    Expr mutate(const Expr &e) override {
        if (e.defined() && e.type().is_vector()) of[func].push_back(e);
        return e;
    }
};

// Names the Funcs for which Halide's pass alone would have done something else.
void report_dealt_lanes(IRMutator &pass, const Stmt &before, const Stmt &mended) {
    Stmt alone;
    if (!succeeds([&] { alone = pass.mutate(before); })) return tell("mended dealt lanes", "");
    Vectors theirs(alone);
    for (const auto &[func, ours] : Vectors(mended).of) {
        const std::vector<Expr> &others = theirs.of[func];
        auto same = [](const Expr &a, const Expr &b) { return graph_equal(a, b); };
        if (!std::equal(ours.begin(), ours.end(), others.begin(), others.end(), same)) tell("mended dealt lanes", func);
    }
}

Stmt eliminate_interleaves(IRMutator &pass, const Stmt &s) {
    Names shown;
    for (const auto &[name, is_aligned] : buffers_of_pairs(s)) {
        if (is_aligned) shown.insert(name);
    }
    while (true) {
        Hide hide(shown);
        Reveal reveal(hide);
        Stmt result = reveal.mutate(pass.mutate(hide.mutate(s)));
        for (const std::string &name : reveal.left_in_order) shown.erase(name);
        if (reveal.left_in_order.empty()) {
            report_dealt_lanes(pass, s, result);
            return result;
        }
    }
}
