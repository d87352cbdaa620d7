// Poisons VTCM in a trial. A pipeline asks the firmware for it directly, so the linker puts these in between.
#include "trial.h"

void *__real_HAP_request_VTCM(unsigned size, unsigned single_page);
int __real_HAP_release_VTCM(void *block);

void *__wrap_HAP_request_VTCM(unsigned size, unsigned single_page) {
    if (!trial.order) return __real_HAP_request_VTCM(size, single_page);
    // The firmware gives whole pages, of at least 4 KiB.
    return poison_and_watch(__real_HAP_request_VTCM(size, single_page), size);
}

int __wrap_HAP_release_VTCM(void *block) {
    if (trial.order) unwatch(block);
    return __real_HAP_release_VTCM(block);
}
