// The DSP's process: the firmware under qemu-hexagon. It ends when its link to this process does.
#include "driver.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIND_QEMU "exec \"$(command -v qemu-hexagon || command -v qemu-hexagon-static || echo qemu-hexagon)\" \"$0\""
#define UNKNOWN_INSTRUCTION "QEMU met an instruction that it lacks, as it does the float vectors of HVX v68.\n"

static pid_t emulator;
static int link_fd = -1;

static void drop_link(void) {
    close(link_fd);
    link_fd = -1;
}

static int spawn(int link, int record_fd) {
    // Copies above the numbers that they are to get, so that none is overwritten on the way.
    int sources[] = {link, link, link, window_fd, record_fd};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int i = 0; i <= RECORD_FD; i++) {
        sources[i] = fcntl(sources[i], F_DUPFD_CLOEXEC, RECORD_FD + 1);
        posix_spawn_file_actions_adddup2(&files, sources[i], i);
    }
    // A real DSP gets no Ctrl-C, and must still answer while the program gives back its power.
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

    // hexrig puts its own QEMU beside the library on this computer. Another computer has one on its PATH.
    char qemu[4096], firmware[4096], path[4096];
    beside_library("firmware", firmware);
    snprintf(path, sizeof path, "PATH=%s", getenv("PATH") ?: "/usr/bin");
    char *own[] = {qemu, firmware, NULL}, *found[] = {"/bin/sh", "-c", FIND_QEMU, firmware, NULL};
    char **command = access(beside_library("qemu-hexagon", qemu), X_OK) ? found : own;
    int error = posix_spawn(&emulator, command[0], &files, &attributes, command, (char *[]){path, NULL});
    for (int i = 0; i <= RECORD_FD; i++) close(sources[i]);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

bool emulator_start(uint32_t stack_bytes) {
    static bool watching_forks;
    if (!watching_forks) watching_forks = !pthread_atfork(NULL, NULL, drop_link);
    window()->stack_bytes = stack_bytes;
    char path[4096];
    int ends[2], error = 0, record_fd = open(beside_library("record", path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (record_fd < 0 || ftruncate(record_fd, sizeof(record)) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        error = errno;
    } else {
        // The emulator inherits this lock, which tells a reader that the record may still grow.
        flock(record_fd, LOCK_SH);
        link_fd = ends[0];
        if ((error = spawn(ends[1], record_fd))) drop_link();
        close(ends[1]);
    }
    close(record_fd);
    if (error) system_log("qemu-hexagon did not start: %s\n", strerror(error));
    return !error;
}

void emulator_nudge(int slot_index) {
    send(link_fd, &(uint8_t){slot_index}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

// The link is also QEMU's standard error, which says why it has died.
bool emulator_has_ended(void) {
    char text[512];
    ssize_t size;
    while ((size = recv(link_fd, text, sizeof text, MSG_DONTWAIT)) > 0) system_log("%.*s", (int)size, text);
    bool ended = size == 0 || (errno != EAGAIN && errno != EINTR);
    const char *log = window()->system_log;
    if (ended && strstr(log, "hexagon/decode.c") && !strstr(log, UNKNOWN_INSTRUCTION)) system_log(UNKNOWN_INSTRUCTION);
    return ended;
}

void emulator_hang_up(void) {
    shutdown(link_fd, SHUT_WR);
}

void emulator_reap(void) {
    // The firmware needs a moment to record its end. One that is stuck or stopped gets no more than that.
    emulator_hang_up();
    for (int waited = 0; waited < 2000 && !emulator_has_ended(); waited++) usleep(250);
    if (!emulator_has_ended()) kill(emulator, SIGKILL);
    while (waitpid(emulator, NULL, 0) < 0 && errno == EINTR) {}
    drop_link();
}
