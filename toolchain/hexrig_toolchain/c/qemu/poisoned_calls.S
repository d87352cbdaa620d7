// Halide 21 miscompiles some large functions: they store through r16 before they set it. With an unmapped
// address in every callee-saved register that always crashes, instead of depending on the caller.
#define POISON 0x3dead000

.macro function name
    .text
    .p2align 4
    .globl \name
    .type \name, @function
\name:
.endm

.macro save_and_poison
    { allocframe(#72); r28 = ##POISON }
    { memd(r29+#0) = r17:16; memd(r29+#8) = r19:18; r17:16 = combine(r28, r28); r19:18 = combine(r28, r28) }
    { memd(r29+#16) = r21:20; memd(r29+#24) = r23:22; r21:20 = combine(r28, r28); r23:22 = combine(r28, r28) }
    { memd(r29+#32) = r25:24; memd(r29+#40) = r27:26; r25:24 = combine(r28, r28); r27:26 = combine(r28, r28) }
.endm

.macro restore_and_return name
    { r17:16 = memd(r29+#0); r19:18 = memd(r29+#8) }
    { r21:20 = memd(r29+#16); r23:22 = memd(r29+#24) }
    { r25:24 = memd(r29+#32); r27:26 = memd(r29+#40) }
    dealloc_return
    .size \name, . - \name
.endm

function poisoned_call  // (function, argument)
    save_and_poison
    { r2 = r0; r0 = r1 }
    callr r2
    restore_and_return poisoned_call

// The loop keeps its state on the stack, so the poison stays in place from one task to the next.
function serial_par_for  // (context, task, min, size, closure)
    save_and_poison
    { r5 = r4; r3 = add(r2, r3); memd(r29+#48) = r1:0; r0 = #0 }
    { memd(r29+#56) = r3:2; memw(r29+#64) = r5; p0 = cmp.gt(r3, r2); p1 = cmp.eq(r0, #0) }
.Lnext:
    { p0 = and(p0, p1); r5:4 = memd(r29+#48); r1 = r2; r3 = add(r2, #1) }
    { if (!p0) jump .Ldone; r2 = memw(r29+#64); memw(r29+#56) = r3 }
    { r0 = r4; callr r5 }
    { r3:2 = memd(r29+#56); p1 = cmp.eq(r0, #0) }
    { p0 = cmp.gt(r3, r2); jump .Lnext }
.Ldone:
    restore_and_return serial_par_for

function empty_function
    jumpr r31
    .size empty_function, . - empty_function
