// Preloaded into adbd, which would otherwise offer an open shell on every interface and on vsock.
#define _GNU_SOURCE
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

// The programs that adbd starts, emulated ones among them, must not inherit its libraries.
__attribute__((constructor)) static void forget_libraries(void) {
  unsetenv("LD_PRELOAD");
  unsetenv("LD_LIBRARY_PATH");
}

// A network namespace may not confine vsock.
int socket(int domain, int type, int protocol) {
  if (domain == AF_VSOCK) {
    errno = EAFNOSUPPORT;
    return -1;
  }
  return syscall(SYS_socket, domain, type, protocol);
}

int bind(int descriptor, __CONST_SOCKADDR_ARG argument, socklen_t length) {
  const struct sockaddr *address = argument.__sockaddr__;
  if (address->sa_family == AF_INET) {
    struct sockaddr_in loopback = *argument.__sockaddr_in__;
    loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return syscall(SYS_bind, descriptor, &loopback, sizeof loopback);
  }
  if (address->sa_family == AF_INET6) {
    struct sockaddr_in6 loopback = *argument.__sockaddr_in6__;
    loopback.sin6_addr = (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    return syscall(SYS_bind, descriptor, &loopback, sizeof loopback);
  }
  return syscall(SYS_bind, descriptor, address, length);
}
