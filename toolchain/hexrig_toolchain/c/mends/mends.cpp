// Mends faults of Halide 21 as it compiles. Loaded into a generator's process, it steps in round some of Halide's
// passes. No mend changes a value. generators/mending.py builds it, and reads what it prints.
#include <cstring>
#include <fstream>
#include <iostream>

#include "Halide.h"

using namespace Halide;
using namespace Halide::Internal;

// One translation unit, since each would take as long again to read Halide.h.
#include "redirect.h"

#include "common.h"

#include "allocations.h"
#include "arithmetic.h"
#include "dealt_lanes.h"
#include "dsp_runtime.h"
#include "short_vectors.h"
#include "shuffles.h"
#include "single_lanes.h"
#include "strided_stores.h"
#include "trace_ramps.h"
#include "trusted_calls.h"
#include "unvectorising.h"

namespace {
// Halide's passes for HVX are private classes, each of which is started through IRMutator::mutate.
using Start = Stmt(IRMutator *, const Stmt &);
Start *const start = (Start *)dlsym(RTLD_DEFAULT, "_ZN6Halide8Internal9IRMutator6mutateERKNS0_4StmtE");
thread_local bool in_pass = false, for_hvx = false;

Stmt start_mended(IRMutator *pass, const Stmt &s) {
    auto is = [&](const char *name) { return for_hvx && !in_pass && strstr(typeid(*pass).name(), name); };
    if (is("VectorReducePatterns")) {
        ScopedValue<bool> inside(in_pass, true);
        return ChooseDotProducts(*pass).mutate(s);
    }
    if (is("EliminateInterleaves")) {
        ScopedValue<bool> inside(in_pass, true);
        return eliminate_interleaves(*pass, SplitLongShifts().mutate(FillPairs().mutate(s)));
    }
    return start(pass, s);
}

// For each function, Halide aligns loads, simplifies, chooses instructions and simplifies again.
thread_local enum { LOWERING, ALIGNED, CHOSEN } progress = LOWERING;

Stmt align(const Stmt &s, int alignment, int fewest_bytes) {
    progress = ALIGNED;
    return align_loads(LeaveNoLaneOver().mutate(s), alignment, fewest_bytes);
}

Stmt choose_instructions(Stmt s, const Target &target) {
    ScopedValue<bool> inside(for_hvx, true);
    progress = LOWERING;
    s = optimize_hexagon_instructions(with_traced_ramps(s), target);
    progress = CHOSEN;
    return s;
}

Stmt simplify_mended(const Stmt &s, bool drop_dead_code, const Scope<Interval> &bounds,
                     const Scope<ModulusRemainder> &alignments, const std::vector<Expr> &facts) {
    if (progress == LOWERING) return simplify(s, drop_dead_code, bounds, alignments, facts);
    Stmt result = simplify_keeping_loads(s);
    if (progress == ALIGNED) return result;
    // These come last, so that the simplifier cannot undo them.
    progress = LOWERING;
    result = MendShuffles().mutate(FillProducts().mutate(result));
    return FixStackSizes().mutate(FillGuardedStores().mutate(result));
}

Expr lower_for_hvx(const Call *op) {
    bool is_high_product = op->is_intrinsic(Call::mul_shift_right) && is_const(op->args[2], 32);
    if (!(for_hvx && is_high_product && op->type.is_vector() && op->type.element_of() == UInt(32))) {
        return lower_intrinsic(op);
    }
    tell("mended division", "");
    return unsigned_high_product(op->args[0], op->args[1]);
}

// Halide aborts on the bounds of some vectors that hold a `select`. Having none only rules out an optimisation.
Interval bounds_if_any(const Expr &e, const Scope<Interval> &scope, const FuncValueBounds &funcs, bool constant) {
    if (e.type().is_scalar()) return bounds_of_expr_in_scope(e, scope, funcs, constant);
    Interval bounds = Interval::everything();
    if (!succeeds([&] { bounds = bounds_of_expr_in_scope(e, scope, funcs, constant); })) tell("mended bounds", "");
    return bounds;
}

[[maybe_unused]] const bool installed = [] {
    redirect(start, start_mended);
    redirect(extract_lane, one_lane);
    redirect(align_loads, align);
    redirect(simplify, simplify_mended);
    redirect(unreachable, count_unreachable);
    redirect(optimize_hexagon_instructions, choose_instructions);
    redirect(lower_intrinsic, lower_for_hvx);
    redirect(bounds_of_expr_in_scope, bounds_if_any);
    redirect(rewrite_interleavings, merge_strided_stores);
    redirect(vectorize_loops, vectorise_the_rest);
    redirect(lower_parallel_tasks, lower_trusted_tasks);
    redirect(compile_module_to_hexagon_shared_object, with_runtime_kept);
    redirect(debug_is_active_impl, note_place);
    redirect<void(const InternalError &)>(throw_error, throw_with_place);
    return true;
}();
}  // namespace
