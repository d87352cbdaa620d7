// Operations that go wrong unless their operands fill whole vectors. Each is done on padded operands.

// A widened value lies in a pair of vectors, with its even lanes in one and its odd lanes in the other. Halide deals
// out the lanes of a value that fills part of a pair too, and then keeps only the first vector.
class FillPairs : public Mend {
    using Mend::visit;

    Expr on_padded_operands(const Call *op, int lanes) {
        std::vector<Expr> operands;
        for (const Expr &operand : op->args) {
            bool dealt = is_native_deinterleave(operand);
            Expr inner = mutate(dealt ? operand.as<Call>()->args[0] : operand);
            inner = padded(inner, inner.type().lanes() * lanes / op->type.lanes());
            operands.push_back(dealt ? native_deinterleave(inner) : inner);
        }
        mended("pairs");
        return with_arguments(op, operands, op->name, lanes);
    }

    Expr visit(const Call *op) override {
        int lanes = op->type.lanes();
        if (is_native_interleave(op) && !fills(op->type, PAIR_BITS)) {
            Expr whole = on_padded_operands(op->args[0].as<Call>(), lanes_to_fill(op->type, PAIR_BITS));
            return first_lanes(native_interleave(whole), lanes);
        }
        for (const Expr &operand : op->args) {
            if (is_native_deinterleave(operand) && !fills(operand.type(), PAIR_BITS)) {
                return first_lanes(on_padded_operands(op, lanes_to_fill(operand.type(), PAIR_BITS)), lanes);
            }
        }
        return Mend::visit(op);
    }
};

// HVX has no plain product of these types, so Halide widens it into a pair and narrows it again, with the same fault.
bool multiplies_wrongly(Type type) {
    return type.is_vector() && (type.bits() == 8 || type.element_of() == UInt(16)) && !fills(type, VECTOR_BITS);
}

class FillProducts : public Mend {
    using Mend::visit;

    Expr visit(const Mul *op) override {
        if (!multiplies_wrongly(op->type)) return Mend::visit(op);
        Type halves = Int(16, op->type.lanes());
        Expr product = hvx_call(halves, "mul.vh.vh", {cast(halves, mutate(op->a)), cast(halves, mutate(op->b))});
        mended("pairs");
        return op->type.bits() == 8 ? hvx_call(op->type, "pack.vh", {product}) : cast(op->type, product);
    }

    Expr visit(const Call *op) override {
        bool multiplies = op->is_intrinsic({Call::widening_mul, Call::widen_right_mul});
        return multiplies && multiplies_wrongly(op->type) ? mutate(lower_intrinsic(op)) : Mend::visit(op);
    }
};

// LLVM stores part of a vector lane by lane, and takes the lanes' conditions from the wrong bits.
class FillGuardedStores : public Mend {
    using Mend::visit;

    Stmt visit(const Store *op) override {
        const Ramp *index = op->index.as<Ramp>();
        Type type = op->value.type();
        bool is_dense = index && index->base.type().is_scalar() && is_const_one(index->stride);
        if (!is_dense || is_const_one(op->predicate) || type.bits() < 8 || fills(type, VECTOR_BITS)) return op;
        int lanes = lanes_to_fill(type, VECTOR_BITS);
        // The condition is padded as numbers, since LLVM also joins vectors of conditions wrongly.
        Expr wanted = padded(as_numbers(op->predicate, type.bits()), lanes);
        mended("guarded stores");
        return Store::make(op->name, padded(op->value, lanes), Ramp::make(index->base, 1, lanes), op->param,
                           wanted > make_zero(wanted.type()), op->alignment);
    }
};
