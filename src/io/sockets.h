/* Opening the live handler's sockets, on Linux. None of them blocks. A function that opens one
 * returns its descriptor, or the negative of errno. */
#ifndef TW_IO_SOCKETS_H
#define TW_IO_SOCKETS_H

#include "reactor.h"

typedef struct tw_socket_options {
    int receive_buffer;
    bool wants_hardware_times;
    bool polls_busily;
} tw_socket_options;

/* Binds to the address, and joins it if it is a group. */
int tw_socket_listen(const tw_place_to_listen *place, const tw_socket_options *options);

/* A stream may still be connecting on return. */
int tw_socket_connect(const tw_address *server, bool is_stream, const tw_socket_options *options);

/* Lets the kernel join a run of datagrams of one size, which then share a receive time. The second
 * gives that size from what came with them, or 0. */
struct msghdr;
void tw_socket_take_runs(int descriptor);
uint32_t tw_socket_segment_size(struct msghdr *header);

/* What the kernel granted, in the units that it was asked in. */
int tw_socket_buffer_size(int descriptor);

/* How many datagrams the kernel has dropped for want of room, modulo 2^32. */
uint32_t tw_socket_drops(int descriptor);

#endif
