/* Preloaded into one process, this steps that process's wall clock and leaves the machine's alone.
 *
 * REFEREE_CLOCK_FILE names a file of eight bytes, which hold the step in nanoseconds. The referee
 * may change them at any time. A real step also moves the kernel's stamps on received datagrams, so
 * those are moved too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define SECOND_NS 1000000000

static const volatile int64_t *step_ns;
static int (*real_clock_gettime)(clockid_t, struct timespec *);
static ssize_t (*real_recvmsg)(int, struct msghdr *, int);
static int (*real_recvmmsg)(int, struct mmsghdr *, unsigned, int, struct timespec *);

__attribute__((constructor)) static void set_up(void) {
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_recvmsg = dlsym(RTLD_NEXT, "recvmsg");
    real_recvmmsg = dlsym(RTLD_NEXT, "recvmmsg");
    int file = open(getenv("REFEREE_CLOCK_FILE"), O_RDONLY);
    step_ns = mmap(NULL, sizeof *step_ns, PROT_READ, MAP_SHARED, file, 0);
    if (step_ns == MAP_FAILED)
        abort();
    close(file);
}

static void step(struct timespec *time) {
    int64_t ns = (int64_t)time->tv_sec * SECOND_NS + time->tv_nsec + *step_ns;
    time->tv_sec = ns / SECOND_NS;
    time->tv_nsec = ns % SECOND_NS;
}

static void step_stamps(struct msghdr *message) {
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part))
        if (part->cmsg_level == SOL_SOCKET &&
            (part->cmsg_type == SCM_TIMESTAMPNS || part->cmsg_type == SCM_TIMESTAMPING))
            step((struct timespec *)CMSG_DATA(part));
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = real_clock_gettime(clock, time);
    if (status == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        step(time);
    return status;
}

ssize_t recvmsg(int socket, struct msghdr *message, int flags) {
    ssize_t size = real_recvmsg(socket, message, flags);
    if (size >= 0)
        step_stamps(message);
    return size;
}

int recvmmsg(int socket, struct mmsghdr *messages, unsigned capacity, int flags,
             struct timespec *timeout) {
    int count = real_recvmmsg(socket, messages, capacity, flags, timeout);
    for (int i = 0; i < count; i++)
        step_stamps(&messages[i].msg_hdr);
    return count;
}
