// Aborts over a single lane, where Halide expects several.

// Halide cuts a long load into vectors, and aborts if one lane is left over.
// It would load a whole vector for that lane, so one more lane reads nothing new.
class LeaveNoLaneOver : public Mend {
    using Mend::visit;

    Expr visit(const Load *op) override {
        const Ramp *index = op->index.as<Ramp>();
        int lanes = op->type.lanes(), whole = VECTOR_BITS / (8 * op->type.bytes());
        bool is_dense = index && index->base.type().is_scalar() && is_const_one(index->stride);
        if (!is_dense || !is_const_one(op->predicate) || lanes % whole != 1) return Mend::visit(op);
        mended("odd loads");
        Expr longer = Load::make(op->type.with_lanes(lanes + 1), op->name, Ramp::make(mutate(index->base), 1, lanes + 1),
                                 op->image, op->param, const_true(lanes + 1), op->alignment);
        return first_lanes(longer, lanes);
    }
};

// A guarded lookup is done lane by lane. Halide then also tries to take a lane of "any lane is wanted", the scalar
// that guards the load of its index. So such scalars have a name while the lane is taken.
Expr one_lane(const Expr &e, int lane) {
    struct : IRGraphMutator {
        std::map<std::string, Expr> scalars;
        using IRGraphMutator::visit;
        Expr visit(const VectorReduce *op) override {
            if (op->type.is_vector()) return IRGraphMutator::visit(op);
            return Variable::make(op->type, scalars.emplace(unique_name('t'), op).first->first);
        }
    } name;
    bool reduces = false;
    for_each<VectorReduce>(e, [&](auto op) { reduces |= op->type.is_scalar(); });
    if (!reduces) return extract_lane(e, lane);
    tell("mended guarded lookups", "");
    Expr taken = extract_lane(name.mutate(substitute_in_all_lets(e)), lane);
    for (const auto &[variable, value] : name.scalars) taken = Let::make(variable, value, taken);
    return taken;
}
