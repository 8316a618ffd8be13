/* The steps of an audit:
 *
 *   audit.c     the run, and the short way from a datagram to its engine
 *   survey.c    when a new flow or route appears, reads ahead to learn its protocol and partners
 *   pairing.c   which channel a new route belongs to
 *   channels.c  makes channels, and collects what their engines report
 *   timeline.c  that, over time, for the pictures */
#ifndef TW_AUDIT_STEPS_H
#define TW_AUDIT_STEPS_H

#include "audit/audit.h"

/* How far a survey reads ahead. A decision has at least half of it to go on. */
#define TW_BACKLOG_CAPACITY ((size_t)32 << 20)

/* A datagram of a known flow. It is followed by its bytes when it waits in the backlog. */
typedef struct tw_parcel {
    int64_t order_ns, ts_recv;
    uint64_t offset;
    tw_flow *flow;
    uint16_t length;
    uint16_t done; /* bytes already passed on */
} tw_parcel;

typedef struct tw_sample {
    uint64_t number;
    uint32_t checksum;
} tw_sample;

/* An arrival's `place` holds its input above its offset. */
enum {
    TW_PLACE_OFFSET_BITS = 48
};

/* Keeps the first failure. `parcel` may be null. */
void tw_audit_fail(tw_audit *audit, tw_status status, const char *cause, const tw_parcel *parcel);

/* Passes the parcel's packets to their engines. Returns false at one that needs a survey first. */
bool tw_audit_route(tw_audit *audit, tw_parcel *parcel, const uint8_t *bytes);

/* Finds or adds the packet's route. Null on a failure. */
tw_route *tw_audit_open_route(tw_audit *audit, const tw_parcel *parcel, const tw_packet *packet);

/* Adds a parcel to the backlog, first deciding and draining some of it if it is full. */
void tw_survey_add(tw_audit *audit, const tw_parcel *parcel, const uint8_t *bytes);
void tw_survey_finish(tw_audit *audit);

/* Gives a channel to every route whose first data is before `backlog_end`. SIZE_MAX includes those
 * that never brought any. */
void tw_pair_routes(tw_audit *audit, size_t backlog_end);

/* Makes the route a line of the channel, or with a null channel the first line of a new one. */
void tw_channel_add_route(tw_audit *audit, tw_channel *channel, tw_route *route);
/* Makes it carry on a line that the channel already has. */
void tw_channel_attach(tw_channel *channel, tw_route *route, uint8_t line);
void tw_channel_destroy(tw_channel *channel);

#endif
