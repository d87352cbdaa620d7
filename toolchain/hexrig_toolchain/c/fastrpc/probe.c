// For `hexrig doctor`: prints what the device's FastRPC library says of its DSP, then opens a skel there.
#include "session.h"

static void say(const char *key, const char *text) {
    const char *parts[] = {key, " ", text, "\n"};
    for (int i = 0; i < 4; i++) syscall(SYS_WRITE, 1L, parts[i], strlen(parts[i]));
}

static void say_capability(const char *key, int attribute) {
    char number[16];
    snprintf(number, sizeof number, "%d", session_capability(attribute));
    say(key, number);
}

int main(void) {
    // The skel comes first, since a question may start a process of the default, signed kind.
    skel_reply reply;
    bool opened = session_open(SKEL_URI("libhalide_hexagon_remote_skel.so"));
    opened = opened && session_ask(METHOD_PING, NO_REQUEST, &reply);
    if (session_load_library()) {
        say_capability("unsigned", HAS_UNSIGNED);
        say_capability("architecture", HAS_ARCHITECTURE);
        say_capability("hvx_units", HAS_HVX_UNITS);
        say_capability("vtcm_bytes", HAS_VTCM_BYTES);
    }
    say(opened ? "opened" : "problem", opened ? "1" : hexrig_session_problem());
    session_close();
    return 0;
}
