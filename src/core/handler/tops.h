/* Follows the top of each of a handler's books, and tells a sink of each change. Changes are noted
 * as they happen and given later, so the thread that gives them need not be the one that made them.
 * One thread at a time. */
#ifndef TW_HANDLER_TOPS_H
#define TW_HANDLER_TOPS_H

#include "base/memory.h"
#include "tickweave/capture.h"

/* What the sink was last told of one symbol. All zeros is a symbol that it has not heard of. */
typedef struct tw_known_top {
    tw_book_level bid, ask;
    double display_factor;
    int64_t ts_event, ts_recv;
    uint64_t seq;
    bool was_given, is_stale, lacks_display_factor;
    bool is_listed; /* in `changed` */
} tw_known_top;

/* The state of a channel that can change many books, or the trust in them, without any row. */
typedef struct tw_channel_trust {
    uint32_t is_listening, is_level, is_releasing_newest;
    uint32_t epoch, indirect_doubts, holes_seen, market_recovery;
} tw_channel_trust;

typedef struct tw_tops {
    tw_known_top *known; /* by symbol */
    uint32_t *changed;   /* the symbols whose tops may have changed */
    uint32_t changed_count;
    bool has_any_changed; /* every symbol must be looked at */
    tw_channel_trust trust;
    tw_vector freed_names; /* of symbols whose end is still to be given; each ends with a zero */
} tw_tops;

/* The memory must be zeros. Most of it is never touched. */
void tw_tops_lay_out(tw_tops *tops, tw_layout *layout, const tw_handler *handler);

/* Starts to follow the handler's books. From then on, its owner must pass every row that the
 * handler gives to tw_tops_note_rows. */
void tw_tops_follow(tw_tops *tops, tw_handler *handler);
void tw_tops_note_rows(tw_handler *handler, const tw_row *rows, size_t count);

/* Whether rows have come since tw_tops_give, or a book is waiting for its event to end. */
static inline bool tw_tops_have_rows(const tw_tops *tops) {
    return tops->changed_count || tops->has_any_changed;
}

/* Whether tw_tops_give may have anything to give, for any reason. */
bool tw_tops_are_due(const tw_handler *handler, int64_t now_ns);

/* Call it between packets. */
void tw_tops_give(tw_handler *handler, int64_t now_ns, const tw_top_sink *sink);

/* ---- For the handler's own files. Each does nothing unless tops are followed. ---- */

/* The symbol's book has changed without a row. */
void tw_tops_note_symbol(tw_handler *handler, uint32_t symbol);

/* Call it before the symbols get their new indexes, with the arguments of tw_renumber_symbols. */
void tw_tops_renumber(tw_handler *handler, const uint32_t *numbers, uint32_t count);

#endif
