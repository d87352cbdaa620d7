// The little of libc++ that a Halide driver links against. Building all of it for a target takes a minute.
#include <stdlib.h>
#include <time.h>

#include <algorithm>
#include <chrono>

void *operator new(size_t size) {
    return malloc(size);
}

void *operator new[](size_t size) {
    return malloc(size);
}

void operator delete(void *block) noexcept {
    free(block);
}

void operator delete(void *block, size_t) noexcept {
    free(block);
}

void operator delete[](void *block) noexcept {
    free(block);
}

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return time_point(seconds(now.tv_sec) + nanoseconds(now.tv_nsec));
}

template <class Order, class Iterator>
void std::__sort(Iterator first, Iterator end, Order) {
    std::partial_sort(first, end, end);
}
template void std::__sort<std::__less<double> &, double *>(double *, double *, std::__less<double> &);

void std::__libcpp_verbose_abort(const char *, ...) noexcept {
    abort();
}
