// Halide merges strided stores that fill each other's gaps into one. It lifts a later store out of the lets that it
// uses, as a Tuple's stores do, so the store takes the first one's values. It also lifts it past stores that it reads.

const std::string FENCE = "hexrig.fence";

bool is_strided(const Store *store) {
    const Ramp *index = store ? store->index.as<Ramp>() : nullptr;
    return index && as_const_int(index->stride).value_or(0) > 1;
}

// Moves the lets into such a store. Where that cannot be done, it fences the store off with a node that ends a merge.
class KeepStoresWhole : public Mend {
    Names strided, written;  // the buffers that have been stored to since the last loop or branch
    using Mend::visit;

    bool follows_another(const Store *store) { return is_strided(store) && strided.count(store->name); }
    static Stmt fenced(const Stmt &s) { return ProducerConsumer::make_consume(FENCE, s); }

    Stmt visit(const Store *op) override {
        bool reads_a_store = false;
        for_each<Load>(Stmt(op), [&](auto load) { reads_a_store |= load->name != op->name && written.count(load->name); });
        bool fence = follows_another(op) && reads_a_store;
        if (is_strided(op)) strided.insert(op->name);
        if (!strided.empty()) written.insert(op->name);
        if (fence) changed.insert(op->name);
        return fence ? fenced(op) : op;
    }

    Stmt visit(const LetStmt *op) override {
        if (strided.empty()) return Mend::visit(op);
        Names earlier = strided, users;
        Stmt body = mutate(op->body);
        for_each<Store>(body, [&](auto store) {
            if (is_strided(store) && earlier.count(store->name) && stmt_uses_var(store, op->name)) users.insert(store->name);
        });
        changed.insert(users.begin(), users.end());
        if (!users.empty() && body.as<Store>() && is_pure_apart_from_loads(op->value)) {
            return visit(substitute(op->name, op->value, body).as<Store>());
        }
        Stmt kept = LetStmt::make(op->name, op->value, body);
        return users.empty() ? kept : fenced(kept);
    }

    static bool is_pure_apart_from_loads(const Expr &e) {
        bool pure = true;
        for_each<Call>(e, [&](auto call) { pure &= call->is_pure(); });
        return pure;
    }

    template<typename Node>
    Stmt apart(const Node *op) {
        strided = written = {};
        Stmt s = Mend::visit(op);
        strided = written = {};
        return s;
    }
    Stmt visit(const For *op) override { return apart(op); }
    Stmt visit(const IfThenElse *op) override { return apart(op); }
    Stmt visit(const ProducerConsumer *op) override { return apart(op); }

public:
    Names changed;
};

class RemoveFences : public IRMutator {
    using IRMutator::visit;
    Stmt visit(const ProducerConsumer *op) override { return op->name == FENCE ? mutate(op->body) : IRMutator::visit(op); }
};

int stores_to(const std::string &name, const Stmt &s) {
    int count = 0;
    for_each<Store>(s, [&](auto store) { count += store->name == name; });
    return count;
}

Stmt merge_strided_stores(const Stmt &s) {
    KeepStoresWhole keep;
    Stmt whole = keep.mutate(s), plain = rewrite_interleavings(s);
    bool is_wrong = false;
    for (const std::string &name : keep.changed) {
        if (stores_to(name, plain) == stores_to(name, s)) continue;
        tell("mended strided stores", name);
        is_wrong = true;
    }
    return is_wrong ? RemoveFences().mutate(rewrite_interleavings(whole)) : plain;
}
