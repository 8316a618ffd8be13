/* What a decoder needs to know of an IEX-TP segment. */
#ifndef TW_TRANSPORT_IEX_TP_H
#define TW_TRANSPORT_IEX_TP_H

#include "transport/framing.h"

#define TW_IEX_TP_HEADER_SIZE 40

/* The id of the protocol whose messages the segment carries. */
TW_INLINE uint16_t tw_iex_tp_protocol(const uint8_t *segment) {
    return tw_load_le16(segment + 2);
}

static inline tw_bytes tw_iex_tp_message_at(const uint8_t *at) {
    return (tw_bytes){at + 2, tw_load_le16(at)};
}

#endif
