/* Hardware timestamp trailers. They have no magic number, and a new frame checksum may follow
 * them, so each position is tried and a time is believed if it is near the capture's own. */
#include "capture/link.h"

enum {
    TRAILER_SIZE = 16,
    CHECKSUM_SIZE = 4
};

static int64_t read_metamako(const uint8_t *end) {
    uint32_t ns = tw_load_be32(end - 8);
    return ns < TW_SECOND_NS ? tw_load_be32(end - 12) * TW_SECOND_NS + ns : TW_NO_TIME;
}

static int64_t read_exablaze(const uint8_t *end) {
    uint64_t fraction = tw_load_be64(end - 8) >> 8 & ((UINT64_C(1) << 40) - 1);
    return tw_load_be32(end - 10) * TW_SECOND_NS +
           (int64_t)((tw_uint128)fraction * TW_SECOND_NS >> 40);
}

/* If both positions give a believable time, the nearer is the true one. */
int64_t tw_link_trailer_time(const tw_frame *frame, const tw_udp *udp, tw_clock clock) {
    const uint8_t *end = frame->bytes + frame->length;
    size_t spare = frame->was_cut ? 0 : (size_t)(end - (udp->payload + udp->length));
    uint64_t best_distance = (clock == TW_CLOCK_METAMAKO ? 30 : 7) * TW_DAY_NS;
    int64_t best_ns = TW_NO_TIME;
    for (size_t after = 0; after <= CHECKSUM_SIZE && after + TRAILER_SIZE <= spare;
         after += CHECKSUM_SIZE) {
        int64_t ts_ns =
            clock == TW_CLOCK_METAMAKO ? read_metamako(end - after) : read_exablaze(end - after);
        uint64_t distance = tw_distance((uint64_t)ts_ns, (uint64_t)frame->ts_ns);
        if (ts_ns != TW_NO_TIME && distance < best_distance) {
            best_distance = distance;
            best_ns = ts_ns;
        }
    }
    return best_ns;
}
