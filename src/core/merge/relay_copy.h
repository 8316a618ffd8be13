/* Writes the relay's message for one scanned trade, as docs/relay.md lays it out. */
#ifndef TW_MERGE_RELAY_COPY_H
#define TW_MERGE_RELAY_COPY_H

#include "venues/scanners.h"

#define TW_RELAY_COPY_ROOM 1280

/* Returns its length, or 0 if a text has more than 255 bytes. */
size_t tw_relay_copy_write(uint8_t message[TW_RELAY_COPY_ROOM], tw_name source, int64_t ts_recv,
                           const tw_venue_trade *trade);

#endif
