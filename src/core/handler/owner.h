/* What the plant's roles need of a handler, beyond its public calls. */
#ifndef TW_HANDLER_OWNER_H
#define TW_HANDLER_OWNER_H

#include "base/hash.h"
#include "tickweave/handler.h"

#define TW_HANDLER_MAX_SYMBOLS 8000000

/* Cancels and statistics can follow a deletion, so its instrument is kept for a week, or for a day
 * if room is short. */
#define TW_USUAL_GRACE_NS (7 * TW_DAY_NS)
#define TW_SHORT_GRACE_NS TW_DAY_NS

/* Replaces the sink's `rows`, which may be null. Call it between packets. */
void tw_handler_set_rows(tw_handler *handler,
                         void (*rows)(void *context, const tw_row *rows, size_t count));

/* From now on the sink's `rows` is given the notes of notes.h too. */
void tw_handler_give_notes(tw_handler *handler);

/* Whether it hears its lines and has delivered all that they have shown, whatever its books. */
bool tw_handler_keeps_up(const tw_handler *handler, int64_t now_ns);

int64_t tw_handler_silence_threshold(const tw_handler *handler);

/* When the venue sent the last packet that was delivered in this session, or 0. */
int64_t tw_handler_last_send_time(const tw_handler *handler);

/* A round of the books that is made a few at a time. All zeros begins one. */
typedef struct tw_book_survey {
    uint32_t next;
    uint32_t owed; /* books still to be found whole since the last flaw */
} tw_book_survey;

/* tw_handler_read_health in a time that does not grow with the books: it looks at `most_books` of
 * them, so a flaw in one alone shows only when the survey comes to it. Leads are left empty. */
void tw_handler_glance(const tw_handler *handler, int64_t now_ns, tw_book_survey *survey,
                       uint32_t most_books, tw_handler_health *health);

/* Fills in the leads. Any thread may call it while the handler is driven. It is wait-free. */
void tw_handler_read_leads(const tw_handler *handler, tw_handler_health *health);

/* That session's holes below `next` will be reported as gaps at once, and not asked for. */
void tw_handler_skip_to(tw_handler *handler, tw_words session, uint64_t next);

/* For the owner of a relay channel that keeps the names itself, and has `in_use` of them. Call it
 * as each `rows` callback ends. If the handler's own table is nearly full, or holds many more than
 * that, it is emptied: rows are then UNDEFINED until their symbols are next defined. */
void tw_handler_shed_names(tw_handler *handler, uint32_t in_use);

/* For the owner of a channel whose instruments go by id, as a `rows` callback ends. It frees the
 * instruments that were deleted before this event time, and the names that no instrument has. The
 * other symbols are numbered again, in the same order. `numbers` needs max_symbols places, and is
 * given each symbol's new index, or TW_NO_SYMBOL. Returns how many symbols there were, or 0 if none
 * has been freed. */
uint32_t tw_handler_free_ended(tw_handler *handler, int64_t before_ns, uint32_t *numbers);
uint32_t tw_handler_symbol_count(const tw_handler *handler);

#endif
