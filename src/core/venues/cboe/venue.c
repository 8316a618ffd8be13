/* Cboe Multicast PITCH. Its packets are arbitrated, and its messages are not decoded. */
#include "venues/venue.h"

const tw_venue tw_venue_cboe = {.protocol = "pitch", .framing = &tw_framing_pitch};
