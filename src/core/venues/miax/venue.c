/* MIAX, over MACH. Its packets are arbitrated, and its messages are not decoded. */
#include "venues/venue.h"

const tw_venue tw_venue_miax = {.protocol = "mach", .framing = &tw_framing_mach};
