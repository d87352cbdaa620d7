// Halide does an irregular shuffle with vdelta, a network of switches that can make only some permutations. When it
// sets them, it stops following a byte after its last turn, so it misses the switches that must stay straight from
// there on. Where that gives a wrong permutation, the shuffle becomes lookups in tables instead.

constexpr int VECTOR_BYTES = VECTOR_BITS / 8;
using Indices = std::vector<int>;

// Whether no two bytes need one switch set differently. Output byte i comes from sources[i], or anywhere for -1.
bool can_route(const Indices &sources, bool long_steps_first, bool to_the_end) {
    std::map<std::pair<int, int>, bool> switches;
    for (int byte = 0; byte < (int)sources.size(); byte++) {
        for (int level = 0, at = byte; sources[byte] >= 0 && level < 7 && (to_the_end || at != sources[byte]); level++) {
            int step = long_steps_first ? 64 >> level : 1 << level;
            bool turns = (at ^ sources[byte]) & step;
            if (switches.emplace(std::pair(at, step), turns).first->second != turns) return false;
            at ^= turns ? step : 0;
        }
    }
    return true;
}

// A shuffle of bytes: for each vector of the result and each vector that it draws on, where its bytes come from.
std::map<int, std::map<int, Indices>> by_vector(const Indices &lanes, int width) {
    std::map<int, std::map<int, Indices>> parts;
    for (int byte = 0; byte < (int)lanes.size() * width; byte++) {
        int source = lanes[byte / width] * width + byte % width;
        Indices &part = parts[byte / VECTOR_BYTES][source / VECTOR_BYTES];
        part.resize(VECTOR_BYTES, -1);
        part[byte % VECTOR_BYTES] = source % VECTOR_BYTES;
    }
    return parts;
}

bool is_misrouted(const Indices &lanes, int width) {
    for (const auto &[result, parts] : by_vector(lanes, width)) {
        for (const auto &[source, part] : parts) {
            bool reversed = !can_route(part, false, false);
            if (can_route(part, reversed, false) && !can_route(part, reversed, true)) return true;
        }
    }
    return false;
}

bool interleaves_wrongly(int vectors, int lanes, int width) {
    if (vectors % 2 == 0) return vectors > 2 && interleaves_wrongly(vectors / 2, lanes, width);
    Indices order;
    for (int i = 0; i < vectors * lanes; i++) order.push_back(i % vectors * lanes + i / vectors);
    // Five or more are joined in several irregular steps.
    return vectors > 3 || is_misrouted(order, width);
}

// Halide joins vectors in pairs, and pads the first of a pair to the length of the second.
bool joins_wrongly(Indices lengths, int width) {
    for (Indices joined; lengths.size() > 1; lengths.swap(joined), joined.clear()) {
        for (size_t i = 0; i < lengths.size(); i += 2) {
            int first = lengths[i], second = i + 1 < lengths.size() ? lengths[i + 1] : 0;
            Indices order;
            for (int lane = 0; first < second && lane < first + second; lane++) {
                order.push_back(lane < first ? lane : lane - first + second);
            }
            if (is_misrouted(order, width)) return true;
            joined.push_back(first + second);
        }
    }
    return false;
}

bool picks_wrongly(const Indices &lanes, int width) {
    int count = lanes.size(), step = count > 1 ? lanes[1] - lanes[0] : 0;
    bool is_regular = step == 0 || step == 1 || (step == 2 && lanes[0] < 2);
    for (int i = 0; i < count; i++) is_regular &= lanes[i] == lanes[0] + i * step;
    if (is_regular) return false;
    // Lanes that each repeat are picked once, and then interleaved with themselves.
    for (int repeats : {4, 3, 2}) {
        Indices once;
        bool all_repeat = count % repeats == 0;
        for (int i = 0; i < count; i++) {
            if (i % repeats) all_repeat &= lanes[i] == once.back();
            else once.push_back(lanes[i]);
        }
        if (all_repeat) return picks_wrongly(once, width) || interleaves_wrongly(repeats, once.size(), width);
    }
    return is_misrouted(lanes, width);
}

bool shuffles_wrongly(const Shuffle *op) {
    Indices lengths;
    for (const Expr &each : op->vectors) lengths.push_back(each.type().lanes());
    int width = op->type.bytes();
    if (op->is_interleave() && lengths[0] > 1) return interleaves_wrongly(lengths.size(), lengths[0], width);
    return joins_wrongly(lengths, width) || picks_wrongly(op->indices, width);
}

Expr by_lookups(const Shuffle *op) {
    // Each vector starts a new whole vector of bytes.
    int width = op->type.bytes(), whole_lanes = VECTOR_BYTES / width;
    std::vector<std::pair<std::string, Expr>> lets;
    std::vector<Expr> tables, results;
    Indices place, lanes;
    for (const Expr &each : op->vectors) {
        int length = lanes_to_fill(each.type(), VECTOR_BITS);
        for (int lane = 0; lane < each.type().lanes(); lane++) place.push_back(tables.size() * whole_lanes + lane);
        Type bytes = UInt(8, length * width);
        Expr vector = each.type().is_scalar() ? Broadcast::make(each, length) : padded(each, length);
        lets.emplace_back(unique_name('t'), reinterpret(bytes, vector));
        for (int start = 0; start < bytes.lanes(); start += VECTOR_BYTES) {
            tables.push_back(Shuffle::make_slice(Variable::make(bytes, lets.back().first), start, 1, VECTOR_BYTES));
        }
    }
    for (int index : op->indices) lanes.push_back(place[index]);
    for (const auto &[result, parts] : by_vector(lanes, width)) {
        Expr all;
        for (const auto &[source, part] : parts) {
            // vlut gives 0 for an index past its table.
            std::vector<Expr> index;
            for (int byte : part) index.push_back(make_const(UInt(8), byte < 0 ? 255 : byte));
            std::vector<Expr> arguments{tables[source], Shuffle::make_concat(index), 0, VECTOR_BYTES - 1};
            Expr found = Call::make(UInt(8, VECTOR_BYTES), Call::dynamic_shuffle, arguments, Call::PureIntrinsic);
            all = all.defined() ? all | found : found;
        }
        results.push_back(all);
    }
    Expr whole = reinterpret(op->type.with_lanes(results.size() * whole_lanes), Shuffle::make_concat(results));
    Expr shuffled = first_lanes(whole, op->type.lanes());
    for (const auto &[name, value] : lets) shuffled = Let::make(name, value, shuffled);
    return shuffled;
}

class MendShuffles : public Mend {
    using Mend::visit;

    Expr visit(const Shuffle *op) override {
        if (op->type.is_bool() && op->vectors[0].type().is_vector()) {
            // LLVM shuffles conditions as bits, and takes the wrong ones.
            std::vector<Expr> numbers;
            for (const Expr &each : op->vectors) numbers.push_back(as_numbers(each, 8));
            mended("conditions");
            Expr shuffled = mutate(Shuffle::make(numbers, op->indices));
            return shuffled > make_zero(shuffled.type());
        }
        Expr inner = Mend::visit(op);
        if (op->type.is_bool() || op->type.is_handle() || !shuffles_wrongly(op)) return inner;
        mended("shuffles");
        return by_lookups(inner.as<Shuffle>());
    }
};
