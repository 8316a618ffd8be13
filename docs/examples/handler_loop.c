/* A loop of your own around the handler: one MoldUDP64 line, with re-requests, on loopback.
 *
 *   handler_loop LINE_PORT RETRANSMIT_PORT COUNT
 *
 * It ends once COUNT messages have come or been given up, or after a minute. */
#define _DEFAULT_SOURCE
#include <arpa/inet.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tickweave/handler.h>
#include <time.h>

typedef struct loop {
    struct pollfd sockets[2]; /* by origin: the line, and the retransmission server */
    uint64_t messages, missing, volume;
} loop;

static void require(int holds, const char *cause) {
    if (!holds) {
        fprintf(stderr, "%s\n", cause);
        exit(1);
    }
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static struct pollfd open_socket(const char *port, bool listens) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)atoi(port)), {htonl(INADDR_LOOPBACK)}};
    int descriptor = socket(AF_INET, SOCK_DGRAM, 0);
    require((listens ? bind : connect)(descriptor, (struct sockaddr *)&address, sizeof address) ==
                0,
            "cannot open a socket");
    return (struct pollfd){descriptor, POLLIN};
}

static void on_rows(void *context, const tw_row *rows, size_t count) {
    loop *state = context;
    for (const tw_row *row = rows; row < rows + count; row++) {
        if (row->kind == TW_ROW_GAP && row->event != TW_GAP_CONFLICT && row->span.last)
            state->missing += row->span.last - row->seq + 1;
        state->messages += row->kind != TW_ROW_GAP && row->seq_index == 0;
        state->volume += row->kind == TW_ROW_TRADE ? (uint64_t)row->size : 0;
    }
}

/* The server's socket stays open, so only sending needs doing. */
static void on_request(void *context, const tw_request *request) {
    if (request->kind == TW_REQUEST_SEND)
        send(((loop *)context)->sockets[request->origin].fd, request->bytes, request->length, 0);
}

static void read_sockets(loop *state, tw_handler *handler) {
    uint8_t datagram[2048];
    for (tw_origin origin = TW_FROM_LINE; origin <= TW_FROM_RETRANSMISSION; origin++)
        for (ssize_t length; (length = recv(state->sockets[origin].fd, datagram, sizeof datagram,
                                            MSG_DONTWAIT)) > 0;)
            tw_handler_push(handler, origin, 0, datagram, (size_t)length, now_ns(), now_ns());
}

int main(int count, char **arguments) {
    require(count == 4, "give the line's port, the server's port and a count");
    loop state = {{open_socket(arguments[1], true), open_socket(arguments[2], false)}};
    tw_handler_config config = {"moldudp64", .line_count = 1,
                                .origins = 1 << TW_FROM_RETRANSMISSION};
    size_t size = tw_handler_size(&config);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED, "out of memory");
    tw_handler *handler;
    tw_status status = tw_handler_init(
        memory, size, &config, &(tw_handler_sink){on_rows, NULL, on_request, &state}, &handler);
    require(status == TW_OK, tw_status_text(status));

    tw_handler_start(handler, now_ns());
    int64_t end_ns = now_ns() + INT64_C(60000000000);
    while (state.messages + state.missing < strtoull(arguments[3], NULL, 10) && now_ns() < end_ns) {
        poll(state.sockets, 2, 1);
        read_sockets(&state, handler);
        if (tw_handler_deadline(handler) <= now_ns())
            tw_handler_poll(handler, now_ns());
    }

    tw_book_level best = {0};
    tw_handler_read_levels(handler, tw_handler_find_symbol(handler, (tw_name){"SIM1", 4}),
                           TW_SIDE_BID, &best, 1);
    printf("{\"messages\": %" PRIu64 ", \"missing\": %" PRIu64 ", \"volume\": %" PRIu64
           ", \"bid\": %" PRId64 "}\n",
           state.messages, state.missing, state.volume, best.price);
    tw_handler_stop(handler, now_ns());
    tw_handler_destroy(handler);
    return 0;
}
