/* Events and requests. */
#include <stdarg.h>
#include <stdio.h>

#include "handler/state.h"

void tw_announce(tw_handler *handler, tw_handler_event *event) {
    event->phase = handler->phase;
    event->channel = handler->config.channel;
    event->time_ns = handler->now_ns;
    if (handler->sink.event)
        handler->sink.event(handler->sink.context, event);
}

void tw_raise(tw_handler *handler, tw_issue issue, uint64_t first, uint64_t last,
              const char *detail, ...) {
    tw_handler_event event = {TW_ISSUE_ARISES, .issue = issue, .first = first, .last = last};
    va_list values;
    va_start(values, detail);
    vsnprintf(event.detail, sizeof event.detail, detail, values);
    va_end(values);
    handler->processing_failures += issue == TW_ISSUE_PROCESSING_FAILURE;
    handler->queue_overflows += issue == TW_ISSUE_QUEUE_OVERFLOW;
    tw_announce(handler, &event);
}

void tw_send(tw_handler *handler, tw_request_kind kind, tw_origin origin, uint32_t server,
             const void *bytes, size_t length) {
    if (handler->sink.request)
        handler->sink.request(handler->sink.context,
                              &(tw_request){kind, origin, server, bytes, length});
}

void tw_open_origin(tw_handler *handler, tw_origin origin, uint32_t server) {
    if (tw_handler_has_open(handler, origin) || !tw_handler_has(handler, origin))
        return;
    handler->open_origins |= 1u << origin;
    handler->stream_buffer.used = 0;
    tw_send(handler, TW_REQUEST_OPEN, origin, server, NULL, 0);
}

void tw_close_origin(tw_handler *handler, tw_origin origin) {
    if (!tw_handler_has_open(handler, origin))
        return;
    handler->open_origins &= ~(1u << origin);
    tw_send(handler, TW_REQUEST_CLOSE, origin, 0, NULL, 0);
}
