// Leaves out the checks of the arguments, for a pipeline whose one caller was written to fit it. Halide's no_asserts
// would also ignore a failed allocation, task or HVX lock.

class DropArgumentChecks : public IRMutator {
    using IRMutator::visit;

    Stmt visit(const AssertStmt *op) override {
        static const Names of_arguments = {
            "access_out_of_bounds", "bad_dimensions",          "bad_type",
            "buffer_allocation_too_large", "buffer_argument_is_null", "buffer_extents_negative",
            "buffer_extents_too_large", "constraint_violated", "constraints_make_required_region_smaller",
            "device_dirty_with_no_device_support", "host_is_null", "unaligned_host_ptr"};
        const Call *error = op->message.as<Call>();
        const std::string prefix = "halide_error_";
        bool drops = error && starts_with(error->name, prefix) && of_arguments.count(error->name.substr(prefix.size()));
        // A check that can never hold is a fault of the pipeline itself.
        return drops && !is_const_zero(op->condition) ? Evaluate::make(0) : op;
    }
};

Stmt lower_trusted_tasks(const Stmt &s, std::vector<LoweredFunc> &closures, const std::string &name, const Target &target) {
    bool is_trusted = !get_env_variable("HEXRIG_TRUSTED").empty();
    return lower_parallel_tasks(is_trusted ? DropArgumentChecks().mutate(s) : s, closures, name, target);
}
