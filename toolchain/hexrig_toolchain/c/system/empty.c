// Linking this makes zig build its libraries for a target.
int main(void) {
    return 0;
}
