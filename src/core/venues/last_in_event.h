/* For a venue whose events may change several instruments' books, in any order. Once an event has
 * ended, each instrument's last book row gets the flag LAST_IN_EVENT. No row is held back for this,
 * so only the rows of the packet that ends the event can have it. */
#ifndef TW_VENUES_LAST_IN_EVENT_H
#define TW_VENUES_LAST_IN_EVENT_H

#include "venues/decoding.h"

/* The symbols that have been met, going back from the event's end. */
typedef struct tw_flagged_symbols {
    size_t count;
    uint32_t symbols[TW_ROW_KINDS * TW_STAGED_ROWS];
} tw_flagged_symbols;

TW_INLINE uint16_t tw_flag_if_last(tw_flagged_symbols *flagged, uint32_t symbol) {
    for (size_t index = flagged->count; index--;)
        if (flagged->symbols[index] == symbol)
            return 0;
    flagged->symbols[flagged->count++] = symbol;
    return symbol == TW_NO_SYMBOL ? 0 : TW_FLAG(LAST_IN_EVENT);
}

/* Call it after each message that has been decoded. */
TW_INLINE void tw_flag_last_rows(tw_decoding *decoding, tw_decoder_output output) {
    tw_book_columns *columns = &decoding->book_columns;
    tw_flagged_symbols flagged;
    flagged.count = 0;
    if (!(decoding->blank.flags & TW_FLAG(END_OF_EVENT)))
        return;
    if (output == TW_TO_COLUMNS) {
        for (size_t at = columns->count; at-- > columns->count - columns->open_event_rows;)
            columns->flags[at] |= tw_flag_if_last(&flagged, columns->symbol[at]);
        columns->open_event_rows = 0;
    } else if (output == TW_TO_ROWS) {
        const tw_row *first = decoding->stages + decoding->open_event_row;
        for (tw_row *end = decoding->stages + decoding->staged[0]; end > first; end--)
            if (end[-1].kind == TW_ROW_BOOK)
                end[-1].flags |= tw_flag_if_last(&flagged, end[-1].symbol);
    }
}

#endif
