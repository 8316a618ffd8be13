/* NYSE XDP and Pillar. Its packets are arbitrated, and its messages are not decoded. */
#include "venues/venue.h"

const tw_venue tw_venue_nyse = {.protocol = "xdp", .framing = &tw_framing_xdp};
