// Messages that wait for Halide's next poll. It polls after every call, so an empty poll must cost no call.
#include "host.h"

static posix_mutex mutex;
static char *messages;  // each ends in a NUL
static size_t first, end;
static char last_error[4096];

// Halide's error for any failure is "Hexagon pipeline failed."
EXPORTED const char *hexrig_offload_last_error(void) {
    return last_error;
}

static char *room_for(size_t size) {
    if (first == end) first = end = 0;
    char *grown = realloc(messages, end + size);
    if (grown) messages = grown;
    return grown ? grown + end : NULL;
}

void log_line(const char *text) {
    size_t size = strlen(text);
    pthread_mutex_lock(&mutex);
    snprintf(last_error, sizeof last_error, "%s", text);
    char *to = room_for(size + 2);
    if (to) end += snprintf(to, size + 2, size && text[size - 1] == '\n' ? "%s" : "%s\n", text) + 1;
    pthread_mutex_unlock(&mutex);
}

void print_problem(void) {
    const char *problem = hexrig_session_problem();
    snprintf(last_error, sizeof last_error, "%s", problem);
    syscall(SYS_WRITE, 2L, problem, strlen(problem));
    syscall(SYS_WRITE, 2L, "\n", 1L);
}

void fetch_log(uint32_t size, bool failed) {
    pthread_mutex_lock(&mutex);
    skel_reply reply = {.log_bytes = size};
    while (reply.log_bytes) {
        remote_arg room = {{room_for(reply.log_bytes), reply.log_bytes}};
        if (!room.data || !hexrig_session_call(METHOD_LOG, NO_REQUEST, NO_BUFFERS, (buffers){&room, 1}, &reply)) break;
        end += reply.values[0];
    }
    if (failed && first < end) {
        size_t last = end - 1;
        while (last > first && messages[last - 1]) last--;
        snprintf(last_error, sizeof last_error, "%.*s", (int)(end - last), messages + last);
    }
    pthread_mutex_unlock(&mutex);
}

EXPORTED int halide_hexagon_remote_poll_log(char *to, int capacity, int *size) {
    pthread_mutex_lock(&mutex);
    int used = 0;
    while (first < end && !messages[first]) first++;
    while (first < end && messages[first] && used < capacity - 1) to[used++] = messages[first++];
    to[used] = 0;
    *size = used;
    pthread_mutex_unlock(&mutex);
    return 0;
}
