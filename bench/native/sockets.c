/* The native loops that bench/handler.py and bench/plant.py drive. */
#define _GNU_SOURCE
#include <poll.h>
#include <sys/socket.h>
#include <time.h>

#include "base/bytes.h"
#include "platform.h"
#include "tickweave/handler.h"

#define EXPORT __attribute__((visibility("default")))

enum {
    BATCH = 64,
    STRIDE = 2048 + 64,
    LONG_STRIDE = 65536 + 320
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Reads what is waiting, does nothing with it, and returns how many there were. */
EXPORT size_t drain(int descriptor, bool takes_times) {
    static _Alignas(8) char controls[BATCH][CMSG_SPACE(sizeof(struct timespec))];
    static uint8_t buffers[BATCH][STRIDE];
    static struct iovec vectors[BATCH];
    static struct mmsghdr headers[BATCH];
    for (size_t index = 0; index < BATCH; index++) {
        vectors[index] = (struct iovec){buffers[index], STRIDE};
        headers[index].msg_hdr =
            (struct msghdr){.msg_iov = &vectors[index],
                            .msg_iovlen = 1,
                            .msg_control = takes_times ? controls[index] : NULL,
                            .msg_controllen = takes_times * sizeof controls[index]};
    }
    size_t total = 0;
    for (int count; (count = recvmmsg(descriptor, headers, BATCH, MSG_DONTWAIT, NULL)) > 0;)
        total += (size_t)count;
    return total;
}

/* Reads both sockets as they fill, until `total` bytes have come or a second passes with none.
 * Returns the time of the last. */
EXPORT double receive_all(int first, int second, size_t total) {
    static uint8_t buffers[BATCH][LONG_STRIDE];
    struct pollfd sockets[] = {{first, POLLIN}, {second, POLLIN}};
    struct iovec vectors[BATCH];
    struct mmsghdr headers[BATCH];
    double ended = 0;
    for (size_t index = 0; index < BATCH; index++) {
        vectors[index] = (struct iovec){buffers[index], LONG_STRIDE};
        headers[index].msg_hdr = (struct msghdr){.msg_iov = &vectors[index], .msg_iovlen = 1};
    }
    for (size_t bytes = 0; bytes < total && poll(sockets, 2, 1000) > 0; ended = now())
        for (size_t line = 0; line < 2; line++)
            for (int left = recvmmsg(sockets[line].fd, headers, BATCH, MSG_DONTWAIT, NULL);
                 left > 0;)
                bytes += headers[--left].msg_len;
    return ended;
}

/* Sends the same `size` bytes `count` times, on both connected sockets. */
EXPORT void send_all(int first, int second, size_t size, size_t count) {
    static uint8_t bytes[LONG_STRIDE];
    struct iovec vector = {memset(bytes, 1, size), size};
    struct mmsghdr headers[BATCH];
    for (size_t index = 0; index < BATCH; index++)
        headers[index].msg_hdr = (struct msghdr){.msg_iov = &vector, .msg_iovlen = 1};
    for (size_t done = 0, batch; done < count; done += batch) {
        batch = tw_min(count - done, size > STRIDE ? 2 : BATCH);
        sendmmsg(first, headers, (unsigned)batch, 0);
        sendmmsg(second, headers, (unsigned)batch, 0);
    }
}

static void note_delay(void *context, const tw_row *rows, size_t count) {
    int64_t *longest_ns = context;
    (void)count;
    if (rows->ts_proc - rows->ts_recv > *longest_ns)
        *longest_ns = rows->ts_proc - rows->ts_recv;
}

/* Pushes CME packets, each after its length, and returns the seconds that all but the first took.
 * It leaves the symbol's best bid and ask, and the longest that a record was held, in `found`. */
EXPORT double keep_books(const uint8_t *packets, size_t size, const char *symbol, int64_t *found) {
    tw_handler_config config = {"mdp3", .line_count = 1};
    size_t room = tw_handler_size(&config);
    void *memory = tw_platform_reserve(room, 0);
    tw_handler *handler;
    int64_t time_ns = TW_SECOND_NS;
    tw_handler_init(memory, room, &config, &(tw_handler_sink){note_delay, .context = &found[2]},
                    &handler);
    tw_handler_start(handler, 0);
    tw_handler_push(handler, TW_FROM_LINE, 0, packets + 2, tw_load_le16(packets), 0, 0);
    tw_handler_poll(handler, time_ns);
    found[2] = 0;
    double start = now();
    for (size_t at = 2u + tw_load_le16(packets), length; at < size; at += 2 + length) {
        length = tw_load_le16(packets + at);
        time_ns += 1000;
        tw_handler_push(handler, TW_FROM_LINE, 0, packets + at + 2, length, time_ns, time_ns);
    }
    double seconds = now() - start;
    uint32_t index = tw_handler_find_symbol(handler, (tw_name){symbol, strlen(symbol)});
    for (tw_side side = TW_SIDE_BID; side <= TW_SIDE_ASK; side++) {
        tw_book_level best = {0};
        tw_handler_read_levels(handler, index, side, &best, 1);
        found[side - TW_SIDE_BID] = best.price;
    }
    tw_handler_destroy(handler);
    tw_platform_unreserve(memory, room);
    return seconds;
}
