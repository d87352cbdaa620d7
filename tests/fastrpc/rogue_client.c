// Opens the rogue skel and calls one method: rogue_client URI UNSIGNED STACK_BYTES METHOD
#include <stdio.h>
#include <stdlib.h>

#include "fastrpc/remote.h"

int main(int count, char **words) {
    uint64_t handle;
    remote_session_control(SESSION_UNSIGNED, (int32_t[]){DOMAIN_CDSP, atoi(words[2])}, 8);
    remote_session_control(SESSION_THREADS, (int32_t[]){DOMAIN_CDSP, -1, atoi(words[3])}, 12);
    int code = remote_handle64_open(words[1], &handle);
    if (!code) code = remote_handle64_invoke(handle, REMOTE_WORD(atoi(words[4]), 0, 0), NULL);
    printf("%x %s", code, simulated_system_log());
    remote_handle64_close(handle);
}
