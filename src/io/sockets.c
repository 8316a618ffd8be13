#define _GNU_SOURCE
#include "sockets.h"

#ifdef __linux__
#include <errno.h>
#include <linux/net_tstamp.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#include <unistd.h>

#ifndef SO_BINDTOIFINDEX
#define SO_BINDTOIFINDEX 62
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

enum {
    BUSY_POLL_MICROSECONDS = 50
};

static struct sockaddr_storage to_system(const tw_address *address, uint32_t interface_index) {
    struct sockaddr_in four = {AF_INET, htons(address->port)};
    struct sockaddr_in6 six = {AF_INET6, htons(address->port), .sin6_scope_id = interface_index};
    struct sockaddr_storage either = {0};
    memcpy(&four.sin_addr, address->bytes, sizeof four.sin_addr);
    memcpy(&six.sin6_addr, address->bytes, sizeof six.sin6_addr);
    if (address->length == 4)
        memcpy(&either, &four, sizeof four);
    else
        memcpy(&either, &six, sizeof six);
    return either;
}

static int set_option(int descriptor, int level, int name, int value) {
    return setsockopt(descriptor, level, name, &value, sizeof value);
}

static int close_with_error(int descriptor) {
    int error = errno;
    close(descriptor);
    return -error;
}

/* Only a privileged process may pass the system's limit on the buffer, or poll the device. */
static int open_datagrams(const tw_address *address, const tw_socket_options *options) {
    int descriptor = socket(address->length == 4 ? AF_INET : AF_INET6,
                            SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;
    if (set_option(descriptor, SOL_SOCKET, SO_RCVBUFFORCE, options->receive_buffer) < 0)
        set_option(descriptor, SOL_SOCKET, SO_RCVBUF, options->receive_buffer);
    if (options->polls_busily)
        set_option(descriptor, SOL_SOCKET, SO_BUSY_POLL, BUSY_POLL_MICROSECONDS);
    int both_clocks = SOF_TIMESTAMPING_RX_HARDWARE | SOF_TIMESTAMPING_RAW_HARDWARE |
                      SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE;
    int failed = options->wants_hardware_times
                     ? set_option(descriptor, SOL_SOCKET, SO_TIMESTAMPING, both_clocks)
                     : set_option(descriptor, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    return failed ? close_with_error(descriptor) : descriptor;
}

/* By default Linux gives a socket a group that any other socket has joined, on any interface. IPv6
 * checks membership without the interface, so there the socket must also be bound to it. */
static int join(int descriptor, const tw_place_to_listen *place) {
    bool is_four = place->address.length == 4;
    int level = is_four ? IPPROTO_IP : IPPROTO_IPV6;
    struct group_source_req request = {place->interface_index, to_system(&place->address, 0),
                                       to_system(&place->source, 0)};
    struct group_req from_anyone = {place->interface_index, request.gsr_group};
    if (set_option(descriptor, level, is_four ? IP_MULTICAST_ALL : IPV6_MULTICAST_ALL, 0) < 0)
        return -1;
    if (!is_four && place->interface_index &&
        set_option(descriptor, SOL_SOCKET, SO_BINDTOIFINDEX, (int)place->interface_index) < 0)
        return -1;
    return place->source.length
               ? setsockopt(descriptor, level, MCAST_JOIN_SOURCE_GROUP, &request, sizeof request)
               : setsockopt(descriptor, level, MCAST_JOIN_GROUP, &from_anyone, sizeof from_anyone);
}

/* Bound to the group itself, it gets no other that shares the port. */
int tw_socket_listen(const tw_place_to_listen *place, const tw_socket_options *options) {
    const tw_address *address = &place->address;
    bool is_group = address->length == 4 ? address->bytes[0] >> 4 == 14 : address->bytes[0] == 0xff;
    struct sockaddr_storage name = to_system(address, place->interface_index);
    int descriptor = open_datagrams(address, options);
    if (descriptor >= 0 && (set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, is_group) < 0 ||
                            bind(descriptor, (struct sockaddr *)&name, sizeof name) < 0 ||
                            (is_group && join(descriptor, place) < 0)))
        return close_with_error(descriptor);
    return descriptor;
}

int tw_socket_connect(const tw_address *server, bool is_stream, const tw_socket_options *options) {
    struct sockaddr_storage name = to_system(server, 0);
    int descriptor = is_stream
                         ? socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)
                         : open_datagrams(server, options);
    if (descriptor < 0)
        return is_stream ? -errno : descriptor;
    if (is_stream)
        set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(descriptor, (struct sockaddr *)&name, sizeof name) < 0 && errno != EINPROGRESS)
        return close_with_error(descriptor);
    return descriptor;
}

/* Only advice: a kernel that cannot gives each datagram by itself. */
void tw_socket_take_runs(int descriptor) {
    set_option(descriptor, IPPROTO_UDP, UDP_GRO, 1);
}

uint32_t tw_socket_segment_size(struct msghdr *header) {
    uint32_t size = 0;
    for (struct cmsghdr *each = CMSG_FIRSTHDR(header); each; each = CMSG_NXTHDR(header, each))
        if (each->cmsg_level == IPPROTO_UDP && each->cmsg_type == UDP_GRO)
            memcpy(&size, CMSG_DATA(each), sizeof size);
    return size;
}

/* The kernel doubles what it is asked for, to allow for its own bookkeeping. */
int tw_socket_buffer_size(int descriptor) {
    int size = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof size});
    return size / 2;
}

uint32_t tw_socket_drops(int descriptor) {
    uint32_t figures[SK_MEMINFO_VARS] = {0};
    getsockopt(descriptor, SOL_SOCKET, SO_MEMINFO, figures, &(socklen_t){sizeof figures});
    return figures[SK_MEMINFO_DROPS];
}
#endif
