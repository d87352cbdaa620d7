// Each thread's last error, in words.
#include "app/library.h"
#include "app/system.h"

enum { ERROR_BYTES = 8192 };

// A key, since Android's loader has no thread-local storage before version 10.
static unsigned key;
static bool has_key;

__attribute__((constructor(101))) static void make_key(void) {
    has_key = !pthread_key_create(&key, free);
}

int hexrig_fail(int code, const char *format, ...) {
    char *text = has_key ? pthread_getspecific(key) ?: malloc(ERROR_BYTES) : NULL;
    if (!text) return code;
    pthread_setspecific(key, text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, ERROR_BYTES, format, arguments);
    va_end(arguments);
    return code;
}

const char *hexrig_last_error(void) {
    return (has_key ? pthread_getspecific(key) : NULL) ?: "";
}
