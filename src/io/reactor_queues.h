/* How a reactor's handlers reach its queues. */
#ifndef TW_IO_REACTOR_QUEUES_H
#define TW_IO_REACTOR_QUEUES_H

#include "reactor.h"

tw_handler_sink tw_reactor_sink(tw_reactor_channel *channel);
void tw_reactor_publish(tw_reactor *reactor);
void tw_reactor_raise(tw_reactor_channel *channel, uint32_t issue, tw_name detail);
void tw_reactor_archive(tw_reactor *reactor, const tw_archive_entry *entry, const uint8_t *bytes);

/* Notes rows that are dropped; and puts the gap rows that are owed for them in the ring. */
void tw_drops_add(tw_drops *drops, const tw_row *rows, size_t count);
void tw_drops_report(tw_drops *drops, tw_byte_ring *ring);

/* Tells a slow consumer what it has missed, once there is room or if this is the last chance. */
void tw_reactor_end_dropping(tw_reactor_channel *channel, bool is_last_chance);

#endif
