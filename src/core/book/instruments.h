/* The instrument table: symbols by dense index, and what is known of each id that a venue uses.
 *
 * A symbol's index changes only when a handler frees symbols. An instrument with no definition
 * has its id, in digits, for a symbol. One thread at a time. */
#ifndef TW_BOOK_INSTRUMENTS_H
#define TW_BOOK_INSTRUMENTS_H

#include "base/names.h"
#include "tickweave/row.h"

typedef struct tw_instrument {
    uint32_t id;
    uint32_t symbol, id_symbol; /* the second is its id in digits */
    /* A handler's own: its book's index + 1, or 0; and the recovery that last defined it. A
     * replay keeps in the second the channel + 1 that was last given its definition. */
    uint32_t book_after, defined_in;
    uint32_t ended_second;       /* a handler's own too: the event time of its deletion */
    uint32_t defined_in_session; /* likewise: its count of sessions at the last definition */
    uint64_t defined_ns;         /* the time of that recovery's latest definition */
    uint64_t defined_at;         /* the packet of this session that defined it, or 0 */
    uint32_t final_rpt_seq;      /* once it has ended, so that late statistics still follow on */
    bool has_ended;
    bool is_described, is_selected; /* a replica's own */
    uint8_t depth, implied_depth;   /* of its price-level book; 0 if it is not known */
    double display_factor;
    /* Its latest numbered update, the packet that held it, and that channel's session then. */
    uint32_t rpt_seq, session_serial;
    uint64_t seq;
} tw_instrument;

#define TW_RECENT_IDS 256
#define TW_RECENT_SYMBOL_BITS 10

/* A field of eight bytes, and its symbol's index + 1. */
typedef struct tw_recent_symbol {
    uint64_t field;
    uint32_t symbol_after;
} tw_recent_symbol;

/* It is given a symbol's index, which may be TW_NO_SYMBOL, and returns the index to keep. */
typedef uint32_t tw_symbol_visitor(uint32_t symbol, uint32_t *numbers);

typedef struct tw_instruments {
    tw_names symbols, ids;
    tw_instrument *by_id; /* in the order of `ids` */
    /* Messages come in runs for the same few instruments, so these spare most of the hashing. */
    tw_instrument *recent_ids[TW_RECENT_IDS];
    tw_recent_symbol recent_symbols[1 << TW_RECENT_SYMBOL_BITS];
} tw_instruments;

void tw_instruments_lay_out(tw_instruments *table, tw_layout *layout, uint32_t capacity);
void tw_instruments_init(tw_instruments *table);

/* Call it when symbols or instruments have moved. */
void tw_instruments_forget_recent(tw_instruments *table);

/* Null if the id is not in the table. */
tw_instrument *tw_instruments_find(const tw_instruments *table, uint32_t id);

/* These return TW_NO_SYMBOL, or null, if the table is full. */

/* From a field that is padded with spaces or NULs. A blank one is named by a lone space. */
uint32_t tw_instruments_symbol_slowly(tw_instruments *table, const uint8_t *field, size_t width);

TW_INLINE uint32_t tw_instruments_symbol(tw_instruments *table, const uint8_t *field,
                                         size_t width) {
    if (width != sizeof(uint64_t))
        return tw_instruments_symbol_slowly(table, field, width);
    uint64_t text = tw_load_le64(field);
    tw_recent_symbol *recent =
        &table->recent_symbols[text * TW_HASH_ODD_A >> (64 - TW_RECENT_SYMBOL_BITS)];
    if (recent->field != text || !recent->symbol_after)
        *recent = (tw_recent_symbol){text, tw_instruments_symbol_slowly(table, field, width) + 1};
    return recent->symbol_after - 1;
}

uint32_t tw_instruments_symbol_of_number(tw_instruments *table, int64_t number);
tw_instrument *tw_instruments_open_slowly(tw_instruments *table, uint32_t id);

/* Fetches what looking up these fields of eight bytes will need, so that the misses overlap. */
#define TW_MOST_PREFETCHED 64
void tw_instruments_prefetch(const tw_instruments *table, const uint8_t *const *fields,
                             size_t count);

TW_INLINE tw_instrument *tw_instruments_open(tw_instruments *table, uint32_t id) {
    tw_instrument *recent = table->recent_ids[id % TW_RECENT_IDS];
    return TW_LIKELY(recent && recent->id == id) ? recent : tw_instruments_open_slowly(table, id);
}

#endif
