// Halide compiles the DSP's runtime anew for every pipeline that offloads, which takes longer than the pipeline. It
// depends only on the target and LLVM's options, so it is kept in the folder that HEXRIG_DSP_RUNTIMES names.

std::string checksum_of(const std::string &bytes) { return std::to_string(std::hash<std::string>()(bytes)); }

Buffer<uint8_t> with_runtime_kept(const Module &module) {
    std::string folder = get_env_variable("HEXRIG_DSP_RUNTIMES");
    bool is_runtime = module.name() == "halide_shared_runtime" && module.functions().empty();
    if (!is_runtime || folder.empty() || !get_env_variable("HL_HEXAGON_CODE_SIGNER").empty()) {
        return compile_module_to_hexagon_shared_object(module);
    }
    // A file is a line with a checksum, and then the code.
    std::string path = folder + "/" + checksum_of(module.target().to_string() + get_env_variable("HL_LLVM_ARGS"));
    std::ifstream kept(path, std::ios::binary);
    std::string checksum;
    std::getline(kept, checksum);
    std::string code(std::istreambuf_iterator<char>(kept), {});
    if (checksum != checksum_of(code)) {
        Buffer<uint8_t> made = compile_module_to_hexagon_shared_object(module);
        code.assign((const char *)made.data(), made.size_in_bytes());
        std::string draft = path + "." + std::to_string(getpid());
        std::ofstream(draft, std::ios::binary) << checksum_of(code) << "\n" << code;
        rename(draft.c_str(), path.c_str());
    }
    Buffer<uint8_t> buffer(code.size(), module.name());
    memcpy(buffer.data(), code.data(), code.size());
    return buffer;
}
