/* The handler's side of the engine's short path: a packet goes straight from its line to the
 * decoder, or is found to be a duplicate. Anything else goes the long way, untouched. */
#include "channel/short_path.h"

#include "handler/delivery.h"
#include "transport/inlined.h"

TW_INLINE tw_status take_next(tw_parse *parse, tw_handler *handler, uint32_t line, tw_bytes bytes,
                              int64_t ts_recv) {
    const tw_framing *layout = tw_constant_layout(parse, handler->venue.framing);
    tw_arrival arrival = {.ts_recv = ts_recv, .line = (uint8_t)line};
    if (TW_UNLIKELY(parse(bytes.start, bytes.length, &arrival.packet) ||
                    !tw_short_path_take_next(handler->engine, layout, &arrival, handler->now_ns)))
        return tw_push_from_line_slowly(handler, line, bytes, ts_recv);
    tw_note_receipt(handler, line, ts_recv);
    tw_delivery delivery = tw_short_path_delivery(handler->engine, &arrival);
    tw_deliver(handler, layout, &delivery);
    return TW_LIKELY(tw_handler_needs_no_recovery(handler) && handler->timeliness != TW_DELAYED)
               ? TW_OK
               : tw_end_push(handler);
}

TW_INLINE tw_status take_duplicate(tw_parse *parse, tw_handler *handler, uint32_t line,
                                   tw_bytes bytes, int64_t ts_recv) {
    const tw_framing *layout = tw_constant_layout(parse, handler->venue.framing);
    tw_arrival arrival = {.ts_recv = ts_recv, .line = (uint8_t)line};
    if (TW_UNLIKELY(
            !tw_parse_copy(parse, bytes, &arrival.packet) ||
            !tw_short_path_take_duplicate(handler->engine, layout, &arrival, handler->now_ns)))
        return tw_push_from_line_slowly(handler, line, bytes, ts_recv);
    tw_note_receipt(handler, line, ts_recv);
    return TW_OK;
}

/* Each framing has functions of its own, so that none pays for the registers that another needs. */
#define DEFINE_PUSH(name, parse)                                                                 \
    TW_NOINLINE static tw_status name##_next(tw_handler *handler, uint32_t line, tw_bytes bytes, \
                                             int64_t ts_recv) {                                  \
        return take_next(parse, handler, line, bytes, ts_recv);                                  \
    }                                                                                            \
    TW_NOINLINE static tw_status name##_duplicate(tw_handler *handler, uint32_t line,            \
                                                  tw_bytes bytes, int64_t ts_recv) {             \
        return take_duplicate(parse, handler, line, bytes, ts_recv);                             \
    }

#define AS_DEFINITION(value, parse) DEFINE_PUSH(parse, parse)
#define AS_ENTRY(value, parse) [value] = {parse##_next, parse##_duplicate},

DEFINE_PUSH(any, handler->venue.framing->parse)
TW_INLINED_FRAMINGS(AS_DEFINITION)

tw_short_push tw_choose_short_push(const tw_framing *framing) {
    static const tw_short_push PUSHES[] = {{any_next, any_duplicate},
                                           TW_INLINED_FRAMINGS(AS_ENTRY)};
    return PUSHES[framing->inlined_as];
}
