// Makes one call in a program's recording copy, and writes down what it executes. machine_code/recording.py links this
// at a fixed address, and gives it TEXT, TEXT_END, PATCHED_TEXT, CURSOR and STACK_TOP.
#define SAVED (CURSOR + 8)
#define FILE (CURSOR + 16)
#define LOCK (CURSOR + 24)
#define BUFFER (CURSOR + 128)
#define BUFFER_BYTES (1 << 18)
#define FULL (BUFFER + BUFFER_BYTES)

.macro system_call number
    r6 = #\number
    trap0(#1)
.endm
.macro open name, flags
    { r0 = #-100; r1 = ##\name }
    { r2 = #\flags; r3 = #0600 }
    system_call 56
.endm

    .text
    .globl _start
_start:
    jump begin
    jump before_system_call
    jump after_system_call
    jump finish

// A block calls this with its first packet's number in r30. That and the predicates are written, and nothing changes.
record:
    memd(##SAVED) = r1:0
    { r0 = memw(##CURSOR); r1 = p3:0 }
    { memw(r0+#0) = r30; memw(r0+#4) = r1; r0 = add(r0, #8) }
    { memw(##CURSOR) = r0; p0 = cmp.gtu(r0, ##FULL) }
    if (p0) jump .Lflush
    { p3:0 = r1; r1:0 = memd(##SAVED) }
    jumpr r31
.Lflush:
    { memd(r29+#-8) = r7:6; memd(r29+#-16) = r3:2; r7 = r1; r3 = r31 }
    call flush
    { p3:0 = r7; r31 = r3; r1:0 = memd(##SAVED) }
    { r7:6 = memd(r29+#-8); r3:2 = memd(r29+#-16) }
    jumpr r31

flush:
    { r2 = memw(##CURSOR); r1 = ##BUFFER }
    { r2 = sub(r2, r1); memw(##CURSOR) = r1 }
write:  // r2 bytes from r1
    r0 = memw(##FILE)
    system_call 64
    p0 = cmp.eq(r0, r2)
    if (p0) jumpr r31
    r0 = #1
    system_call 94

// Threads share the recording, so only the one that holds the lock runs. It lets go when it may have to wait.
.macro save
    { memd(r29+#-8) = r7:6; memd(r29+#-16) = r1:0; r7 = p3:0 }
.endm
.macro restore_and_return
    p3:0 = r7
    { r7:6 = memd(r29+#-8); r1:0 = memd(r29+#-16) }
    jumpr r31
.endm
.macro if_it_waits label
    .irp number, 63, 93, 98, 101, 124  // read, exit, futex, nanosleep, sched_yield
    p0 = cmp.eq(r6, #\number)
    if (p0) jump \label
    .endr
.endm

before_system_call:
    save
    if_it_waits .Lrelease
    restore_and_return
.Lrelease:
    r0 = #0
    memw(##LOCK) = r0
    restore_and_return

after_system_call:
    save
    if_it_waits .Lacquire
    // A new thread takes over the lock from its parent, so that they always run in one order.
    { p0 = cmp.eq(r6, #220); p1 = cmp.gt(r0, #0) }
    p0 = and(p0, p1)
    if (p0) jump .Lacquire
    restore_and_return
.Lyield:
    system_call 124
.Lacquire:
    { r1 = ##LOCK; r6 = #1 }
    r0 = memw_locked(r1)
    p0 = cmp.eq(r0, #0)
    if (!p0) jump .Lyield
    memw_locked(r1, p0) = r6
    if (!p0) jump .Lyield
    restore_and_return

// It takes the place of counted_call(function, argument), and does not return.
begin:
    // The process's own stack starts at an address that depends on the environment.
    { r17:16 = r1:0; r29 = ##STACK_TOP }
    // A signal's handler would be recorded in the middle of a block. The alarm still ends the process.
    { r0 = #0; r1 = ##timer_signal }
    { r2 = #0; r3 = #8 }
    system_call 135
    open recording_name, 01101
    { memw(##FILE) = r0; r1 = ##BUFFER }
    memw(##CURSOR) = r1
    memw(##LOCK) = r1

    // From now on, whatever reaches the original code through a pointer goes on to the copy.
    { r0 = ##TEXT; r1 = ##PATCHED_TEXT }
    r2 = ##TEXT_END
.Lpatch:
    r3 = memw(r1++#4)
    memw(r0++#4) = r3
    p0 = cmp.gtu(r2, r0)
    if (p0) jump .Lpatch

    { r0 = r17; callr r16 }
    r30 = #-1
finish:  // with the last number in r30
    call record
    call flush

    // The map of memory comes last, so it also shows that the recording is whole.
    open own_map_name, 0
    { r1 = ##BUFFER; r2 = ##BUFFER_BYTES }
    system_call 63
    r16 = r0
    open map_name, 01101
    { memw(##FILE) = r0; r1 = ##BUFFER }
    { r2 = r16; call write }
    r0 = #0
    system_call 94

    .p2align 3
timer_signal: .word 1 << 25, 0
recording_name: .string "recording"
map_name: .string "map"
own_map_name: .string "/proc/self/maps"
