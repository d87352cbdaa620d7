// What the mends share.

constexpr int VECTOR_BITS = 1024, PAIR_BITS = 2 * VECTOR_BITS;
const std::string HVX = "halide.hexagon.";
using Names = std::set<std::string>;

// generators/mending.py reads these lines.
void tell(const std::string &what, const std::string &subject) {
    static thread_local Names said;
    std::string line = "\nhexrig " + what + ": " + subject + "\n";
    if (said.insert(line).second) std::cerr << line;
}

thread_local bool aborts_are_caught = false;

// Whether Halide gets through this without an abort.
bool succeeds(const std::function<void()> &work) {
    ScopedValue<bool> caught(aborts_are_caught, true);
    try {
        work();
        return true;
    } catch (...) {
        return false;
    }
}

// A mutator that knows which Func it is in.
class Mend : public IRMutator {
protected:
    std::string func;
    using IRMutator::visit;
    void mended(const std::string &fault) { tell("mended " + fault, func); }

public:
    using IRMutator::mutate;
    Stmt mutate(const Stmt &s) override {
        // A let is given to the Func that is stored next.
        Stmt inner = s;
        while (const LetStmt *let = inner.as<LetStmt>()) inner = let->body;
        const Store *store = inner.as<Store>();
        const For *loop = inner.as<For>();
        // The buffers c0, c1 and so on are Halide's own, and carry loads from one turn of a loop to the next.
        if (store && store->name[0] == 'c' && isdigit(store->name[1])) store = nullptr;
        ScopedValue<std::string> in(func, store ? store->name : loop ? loop->name : func);
        return IRMutator::mutate(s);
    }
};

bool fills(Type type, int bits) { return type.lanes() * type.bits() % bits == 0; }

// The fewest lanes of this type that are no fewer than it has, and fill a multiple of `bits`.
int lanes_to_fill(Type type, int bits) { return align_up(type.lanes(), bits / type.bits()); }

Expr padded(const Expr &e, int lanes) {
    if (e.type().is_scalar() || e.type().lanes() == lanes) return e;
    if (const Broadcast *b = e.as<Broadcast>(); b && b->value.type().is_scalar()) return Broadcast::make(b->value, lanes);
    // No piece is longer than the one before it, which would take an irregular shuffle.
    std::vector<Expr> pieces{e};
    for (int have = e.type().lanes(); have < lanes; have += pieces.back().type().lanes()) {
        pieces.push_back(make_zero(e.type().with_lanes(std::min(e.type().lanes(), lanes - have))));
    }
    return Shuffle::make_concat(pieces);
}

Expr as_numbers(const Expr &conditions, int bits) {
    Type type = Int(bits, conditions.type().lanes());
    return select(conditions, make_one(type), make_zero(type));
}

Expr first_lanes(const Expr &e, int lanes) { return Shuffle::make_slice(e, 0, 1, lanes); }

Expr with_arguments(const Call *op, const std::vector<Expr> &arguments, const std::string &name, int lanes) {
    Type type = op->type.with_lanes(lanes);
    return Call::make(type, name, arguments, op->call_type, op->func, op->value_index, op->image, op->param);
}

Expr hvx_call(Type type, const std::string &name, const std::vector<Expr> &arguments) {
    return Call::make(type, HVX + name, arguments, Call::PureExtern);
}

// Calls a function on each node of one kind, outermost first.
template<typename Node, typename Root>
void for_each(const Root &root, std::function<void(const Node *)> act) {
    struct Finder : IRGraphVisitor {
        std::function<void(const Node *)> act;
        using IRGraphVisitor::visit;
        void visit(const Node *op) override {
            act(op);
            IRGraphVisitor::visit(op);
        }
    } finder;
    finder.act = act;
    root.accept(&finder);
}
