// Poisons VTCM in a trial. A pipeline asks the firmware for it directly, so the linker puts these in between.
#include "trial.h"

// skel/memory.c
void *vtcm_request(unsigned size, unsigned single_page);
int vtcm_release(void *block);

void *__wrap_HAP_request_VTCM(unsigned size, unsigned single_page) {
    if (!trial.order) return vtcm_request(size, single_page);
    // The firmware gives whole pages, of at least 4 KiB.
    return poison_and_watch(vtcm_request(size, single_page), size);
}

int __wrap_HAP_release_VTCM(void *block) {
    if (trial.order) unwatch(block);
    return vtcm_release(block);
}
