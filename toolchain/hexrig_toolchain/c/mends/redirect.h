// libHalide calls its own exported functions through its table of jump slots, so they can be replaced once it is loaded.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

// Makes libHalide call `replacement` for `original`. Calls from this library still reach the original.
template<typename Function>
void redirect(Function *original, Function *replacement) {
    Dl_info symbol;
    link_map *library;
    dladdr1((void *)original, &symbol, (void **)&library, RTLD_DL_LINKMAP);
    std::map<ElfW(Sxword), ElfW(Addr)> dynamic;
    for (ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) dynamic[entry->d_tag] = entry->d_un.d_ptr;
    auto *slots = (ElfW(Rela) *)dynamic[DT_JMPREL];
    auto *symbols = (ElfW(Sym) *)dynamic[DT_SYMTAB];
    for (size_t i = 0; i < dynamic[DT_PLTRELSZ] / sizeof *slots; i++) {
        if (library->l_addr + symbols[ELF64_R_SYM(slots[i].r_info)].st_value != (uintptr_t)original) continue;
        uintptr_t slot = library->l_addr + slots[i].r_offset, page = sysconf(_SC_PAGESIZE);
        mprotect((void *)(slot & -page), page, PROT_READ | PROT_WRITE);
        *(Function **)slot = replacement;
        return;
    }
    std::cerr << "hexrig cannot mend this build of Halide, which does not call " << symbol.dli_sname << " by name.\n";
    _exit(1);
}
