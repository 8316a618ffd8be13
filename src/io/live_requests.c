/* Opens, sends and closes for a handler. It is called from inside the handler, so a failure is only
 * noted here. */
#define _GNU_SOURCE
#include "live.h"

#ifdef __linux__
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "live_state.h"

static int watch(tw_live *live, tw_live_channel *own, tw_origin origin, uint32_t line,
                 int operation, uint32_t events) {
    struct epoll_event event = {
        events, {.u32 = (uint32_t)own->channel->index << 16 | (uint32_t)origin << 8 | line}};
    return epoll_ctl(live->poller, operation, own->origins[origin].sockets[line].descriptor,
                     &event) < 0
               ? errno
               : 0;
}

static int adopt(tw_live *live, tw_live_channel *own, tw_origin origin, uint32_t line,
                 int descriptor) {
    if (descriptor < 0)
        return -descriptor;
    own->origins[origin].sockets[line] = (tw_live_socket){descriptor, .is_open = true};
    own->open_origins |= 1u << origin;
    return watch(live, own, origin, line, EPOLL_CTL_ADD, EPOLLIN);
}

int tw_live_listen(tw_live *live, tw_live_channel *own, tw_origin origin, uint32_t line) {
    int descriptor = tw_socket_listen(&own->channel->places[origin][line], &live->options);
    if (descriptor >= 0 && own->channel->venue->is_relay)
        tw_socket_take_runs(descriptor);
    return adopt(live, own, origin, line, descriptor);
}

/* A socket of which a forked child has a copy would stay in the poller after it is closed. */
void tw_live_close(tw_live_channel *own, tw_origin origin) {
    tw_live_origin *closing = &own->origins[origin];
    for (tw_live_socket *each = closing->sockets; each < closing->sockets + TW_HANDLER_MAX_LINES;
         each++) {
        if (!each->is_open)
            continue;
        each->is_open = false;
        epoll_ctl(own->poller, EPOLL_CTL_DEL, each->descriptor, NULL);
        close(each->descriptor);
    }
    *closing = (tw_live_origin){.generation = closing->generation + 1};
    own->open_origins &= ~(1u << origin);
}

/* One line of a loop is enough. */
static void open_origin(tw_live *live, tw_live_channel *own, const tw_request *request) {
    tw_origin origin = request->origin;
    tw_live_origin *opening = &own->origins[origin];
    uint32_t count = own->channel->place_counts[origin];
    if (origin == TW_FROM_RETRANSMISSION || tw_live_is_stream(own, origin)) {
        opening->server = request->server % count;
        const tw_address *server = &own->channel->places[origin][opening->server].address;
        opening->error =
            adopt(live, own, origin, opening->server,
                  tw_socket_connect(server, tw_live_is_stream(own, origin), &live->options));
        return;
    }
    bool has_any = false;
    for (uint32_t line = 0; line < count; line++)
        has_any |= (opening->error = tw_live_listen(live, own, origin, line)) == 0;
    opening->error = has_any ? 0 : opening->error;
}

/* While a stream is connecting, sending says to try again. */
void tw_live_flush(tw_live *live, tw_live_channel *own, tw_origin origin) {
    tw_live_origin *stream = &own->origins[origin];
    ssize_t sent = send(stream->sockets[stream->server].descriptor, stream->unsent,
                        stream->unsent_length, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        stream->stream_error = errno;
        sent = (ssize_t)stream->unsent_length;
    }
    if (sent > 0)
        memmove(stream->unsent, stream->unsent + sent, stream->unsent_length -= (size_t)sent);
    watch(live, own, origin, stream->server, EPOLL_CTL_MOD,
          stream->unsent_length ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static void send_bytes(tw_live *live, tw_live_channel *own, const tw_request *request) {
    tw_live_origin *server = &own->origins[request->origin];
    if (server->error)
        return;
    if (!tw_live_is_stream(own, request->origin)) {
        int descriptor = server->sockets[server->server].descriptor;
        if (send(descriptor, request->bytes, request->length, 0) < 0)
            server->error = errno;
    } else if (server->unsent_length + request->length > sizeof server->unsent) {
        server->error = ENOBUFS;
    } else {
        memcpy(server->unsent + server->unsent_length, request->bytes, request->length);
        server->unsent_length += request->length;
        tw_live_flush(live, own, request->origin);
    }
}

/* The cache is a file, which the reactor's owner reads and writes. */
void tw_live_serve(void *context, uint16_t channel, const tw_request *request) {
    tw_live *live = context;
    tw_live_channel *own = &live->channels[channel];
    if (request->origin == TW_FROM_CACHE)
        return;
    if (request->kind == TW_REQUEST_OPEN)
        open_origin(live, own, request);
    else if (request->kind == TW_REQUEST_SEND)
        send_bytes(live, own, request);
    else
        tw_live_close(own, request->origin);
}
#endif
