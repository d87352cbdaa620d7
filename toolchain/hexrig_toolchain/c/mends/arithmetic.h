// Arithmetic for which Halide picks an instruction that does something else, or none at all.

// An instruction that shifts and narrows uses only the low three or four bits of the shift. The rest is done before it.
class SplitLongShifts : public Mend {
    Scope<ConstantInterval> bounds;
    using Mend::visit;

    template<typename Let>
    auto visit_let(const Let *op) {
        ScopedBinding<ConstantInterval> bound(bounds, op->name, constant_integer_bounds(op->value, bounds));
        return Mend::visit(op);
    }
    Expr visit(const Let *op) override { return visit_let(op); }
    Stmt visit(const LetStmt *op) override { return visit_let(op); }

    Expr visit(const Call *op) override {
        bool narrows = starts_with(op->name, HVX + "trunc_") && op->name.find("_shr") != std::string::npos;
        int most = op->type.bits() - 1;
        if (!narrows || constant_integer_bounds(op->args[1], bounds) <= most) return Mend::visit(op);
        Expr wide = mutate(op->args[0]), shift = op->args[1], last = simplify(min(shift, most));
        Expr first = Broadcast::make(simplify(shift - last), wide.type().lanes());
        mended("long shifts");
        wide = Call::make(wide.type(), Call::shift_right, {wide, first}, Call::PureIntrinsic);
        return with_arguments(op, {wide, last}, op->name, op->type.lanes());
    }
};

// Halide divides by a constant with the high half of an unsigned product, for which it would need 64-bit lanes. The
// signed high half differs from it by each operand where the other has its top bit set.
Expr unsigned_high_product(const Expr &a, const Expr &b) {
    Type words = a.type().with_code(Type::Int);
    Expr sign = make_const(a.type(), 31), signed_a = cast(words, a), signed_b = cast(words, b);
    Expr high = cast(a.type(), hvx_call(words, "trunc_mpy.vw.vw", {signed_a, signed_b}));
    Expr extra = (cast(a.type(), signed_a >> sign) & b) + (cast(a.type(), signed_b >> sign) & a);
    return common_subexpression_elimination(high + simplify(extra));
}

// A sum across lanes becomes a dot product. Halide names some that HVX lacks, and joins the two halves of a sliding one
// rightly only where each is one vector. Those sums are left to its general code.
class ChooseDotProducts : public Mend {
    IRMutator &pass;
    using Mend::visit;

    Expr visit(const VectorReduce *op) override {
        static const Names whole = {"add_4mpy.vub.vub", "add_4mpy.vb.vb", "add_4mpy.vub.vb", "add_4mpy.vub.b",
                                    "add_4mpy.vub.ub",  "add_2mpy.vub.b", "add_2mpy.vh.b",   "add_2mpy.vh.h",
                                    "add_2mpy.vh.uh",   "add_2mpy.vh.vh"};
        static const Names sliding = {"add_4mpy.vub.b.stencil", "add_4mpy.vub.ub.stencil", "add_3mpy.vub.b",
                                      "add_3mpy.vb.b", "add_3mpy.vh.b"};
        Expr chosen = pass.mutate(Expr(op));
        bool works = true;
        for_each<Call>(chosen, [&](auto call) {
            if (!starts_with(call->name, HVX + "add_")) return;
            std::string name = call->name.substr(HVX.size());
            Type operand = call->args[0].type();
            works &= whole.count(name) || (sliding.count(name) && operand.lanes() * operand.bits() == PAIR_BITS);
        });
        if (works) return chosen;
        mended("dot products");
        return Mend::visit(op);
    }

public:
    ChooseDotProducts(IRMutator &pass) : pass(pass) {}
};
