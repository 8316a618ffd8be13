#include "channel/digests.h"

static uint16_t digest_of(uint32_t checksum) {
    return (uint16_t)(checksum % UINT16_MAX + 1);
}

void tw_digests_keep(tw_digests *digests, const tw_ledger *ledger, uint64_t session, uint64_t first,
                     uint64_t end) {
    if (session != digests->session || first > digests->end)
        *digests = (tw_digests){digests->slots, session, first, first};
    for (; digests->end < end; digests->end++) {
        const tw_record *record = tw_ledger_find(ledger, digests->end);
        /* A late number has every line's bit, and was never delivered. */
        bool is_open = record && !record->conflicted && record->lines != UINT16_MAX;
        digests->slots[digests->end % TW_DIGESTS] = is_open ? digest_of(record->checksum) : 0;
    }
}

tw_likeness tw_digests_compare(const tw_digests *digests, uint64_t session, uint64_t number,
                               uint32_t checksum) {
    bool is_kept = session == digests->session && number >= digests->first &&
                   number < digests->end && digests->end - number <= TW_DIGESTS;
    uint16_t digest = is_kept ? digests->slots[number % TW_DIGESTS] : 0;
    return !digest                         ? TW_NOT_REMEMBERED
           : digest == digest_of(checksum) ? TW_SAME_BYTES
                                           : TW_OTHER_BYTES;
}
