// Linking this makes zig build its libraries for a target.
int main(void) {
    return 0;
}

__attribute__((weak)) void _start(void) {}
