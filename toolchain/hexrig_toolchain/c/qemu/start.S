// Process start, thread start and system calls under qemu-hexagon, which has no C library here.
    .text
    .p2align 4

    .globl _start
    .type _start, @function
_start:
    { r0 = memw(r29+#0); r1 = add(r29, #4); r30 = #0 }
    r29 = and(r29, #-128)
    call main
    // No destructors run: one in Halide's runtime reads before a null pointer.
    r6 = #94
    trap0(#1)
    .size _start, . - _start

// Variadic arguments are on the stack. As in a C library, a failure gives -1.
    .globl syscall
    .type syscall, @function
syscall:
    { r6 = r0; r1:0 = memd(r29+#0); r3:2 = memd(r29+#8) }
    r5:4 = memd(r29+#16)
    trap0(#1)
    p0 = cmp.gtu(r0, ##-4096)
    { if (p0) r0 = #-1; jumpr r31 }
    .size syscall, . - syscall

// (flags, stack top, entry, its argument, the word to clear at exit)
    .globl start_thread
    .type start_thread, @function
start_thread:
    { r8 = r2; r9 = r3; r3 = r4; r1 = and(r1, #-128) }
    { r6 = #220; r2 = #0 }
    trap0(#1)
    p0 = cmp.eq(r0, #0)
    if (!p0) jumpr r31
    { r0 = r9; r30 = #0 }
    callr r8
    .size start_thread, . - start_thread
