/* The table of venues. All of it is constant, and its functions are pure. */
#ifndef TW_VENUES_REGISTRY_H
#define TW_VENUES_REGISTRY_H

#include "venues/venue.h"

/* The row X(name) stands for `tw_venue_name`, which is defined in the folder of that name. */
/* clang-format off */
#define TW_VENUES(X) \
    X(cme) \
    X(nasdaq) \
    X(iex) \
    X(cboe) \
    X(nyse) \
    X(miax) \
    X(relay)
/* clang-format on */

#define TW_AS_VENUE_INDEX(name) tw_venue_index_##name,
enum {
    TW_VENUES(TW_AS_VENUE_INDEX) TW_VENUE_COUNT
};
#undef TW_AS_VENUE_INDEX

extern const tw_venue *const tw_venues[TW_VENUE_COUNT];

/* These return null if there is no such venue. The relay has no framing of its own to be named. */
const tw_venue *tw_venue_named(const char *protocol);
const tw_framing *tw_framing_named(const char *protocol);

/* The venue that has this code on the relay's wire. The last code stands for every source that has
 * no code of its own, and gives a row that has nothing. */
const tw_venue *tw_relayed_venue(uint8_t code);

/* An archive does not say whose replay it holds, so this tries each venue that has a replay server.
 */
tw_read_reply tw_read_any_reply;

#endif
