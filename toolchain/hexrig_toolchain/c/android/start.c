// An Android program's first instructions, in place of the NDK's crtbegin_dynamic.o.
int main(int count, char **arguments, char **environment);
_Noreturn void __libc_init(void *stack, void (*unused)(void), __typeof__(main) *program, const void *arrays);

// With empty arrays no destructor runs, as under the other ports.
__attribute__((used)) static void start_with_stack(void *stack) {
    static const void *const arrays[6];
    __libc_init(stack, 0, main, arrays);
}

__attribute__((naked, visibility("default"))) void _start(void) {
    __asm__("mov x29, #0\n mov x30, #0\n mov x0, sp\n b start_with_stack");
}
