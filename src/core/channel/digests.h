/* Keeps a short digest of each number that leaves a ledger before some line has brought it, so that
 * a line that lags far behind is still compared. It serves an engine whose ledger cannot grow. */
#ifndef TW_CHANNEL_DIGESTS_H
#define TW_CHANNEL_DIGESTS_H

#include "channel/ledger.h"

#define TW_DIGESTS (1 << 18)

typedef struct tw_digests {
    uint16_t *slots; /* null if there is no room; 0 is a number that had no record */
    uint64_t session, first, end;
} tw_digests;

/* Takes in the numbers from `first` to just before `end`, but for those that it has. */
void tw_digests_keep(tw_digests *digests, const tw_ledger *ledger, uint64_t session, uint64_t first,
                     uint64_t end);

tw_likeness tw_digests_compare(const tw_digests *digests, uint64_t session, uint64_t number,
                               uint32_t checksum);

#endif
