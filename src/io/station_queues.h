/* How a station's handlers reach its queues. */
#ifndef TW_IO_STATION_QUEUES_H
#define TW_IO_STATION_QUEUES_H

#include "station.h"

tw_handler_sink tw_station_sink(tw_station_channel *channel);
void tw_station_publish(tw_station *station);
void tw_station_raise(tw_station_channel *channel, uint32_t issue, tw_name detail);
void tw_station_archive(tw_station *station, const tw_archive_entry *entry, const uint8_t *bytes);

/* Notes rows that are dropped; and puts the gap rows that are owed for them in the ring. */
void tw_drops_add(tw_drops *drops, const tw_row *rows, size_t count);
void tw_drops_report(tw_drops *drops, tw_byte_ring *ring);

/* Tells a slow consumer what it has missed, once there is room or if this is the last chance. */
void tw_station_end_dropping(tw_station_channel *channel, bool is_last_chance);

#endif
