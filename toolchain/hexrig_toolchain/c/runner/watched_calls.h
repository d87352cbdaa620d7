// Included before a user's C in the build that c_accesses.c follows. It sends these library calls by way of that file.
#pragma once

#ifdef __hexagon__
#define HEXRIG_SYSTEM_LOCKS(TAKES, GIVES, BOTH) TAKES(qurt_mutex_lock) GIVES(qurt_mutex_unlock)
#else
#define HEXRIG_SYSTEM_LOCKS(TAKES, GIVES, BOTH)                                                                                  \
    TAKES(pthread_mutex_lock) TAKES(pthread_mutex_trylock) TAKES(pthread_mutex_timedlock) GIVES(pthread_mutex_unlock) \
    TAKES(pthread_rwlock_rdlock) TAKES(pthread_rwlock_wrlock) GIVES(pthread_rwlock_unlock)                           \
    TAKES(pthread_spin_lock) TAKES(pthread_spin_trylock) GIVES(pthread_spin_unlock) TAKES(sem_wait) GIVES(sem_post)  \
    BOTH(pthread_once)
#endif
#define HEXRIG_LOCKS(TAKES, GIVES, BOTH) TAKES(halide_mutex_lock) GIVES(halide_mutex_unlock) HEXRIG_SYSTEM_LOCKS(TAKES, GIVES, BOTH)

#ifndef DEFINES_WATCHED_CALLS
#define HEXRIG_PRAGMA(text) _Pragma(#text)
#define HEXRIG_RENAME(name) HEXRIG_PRAGMA(redefine_extname name __asan_##name)
HEXRIG_LOCKS(HEXRIG_RENAME, HEXRIG_RENAME, HEXRIG_RENAME)
HEXRIG_RENAME(memcpy) HEXRIG_RENAME(memmove) HEXRIG_RENAME(memset)
HEXRIG_RENAME(malloc) HEXRIG_RENAME(memalign) HEXRIG_RENAME(free)
#ifndef __hexagon__
HEXRIG_RENAME(calloc) HEXRIG_RENAME(realloc)
#endif
#ifdef HEXRIG_EVERY_STORE
__attribute__((weak, visibility("hidden"))) const char hexrig_follows_every_store = 1;
#endif
#endif
