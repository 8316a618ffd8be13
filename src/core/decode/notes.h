/* Notes tell a replica of those changes to books that no record shows. A note is a row of its own
 * kind, so that it keeps its place among the records. No user ever sees one. */
#ifndef TW_DECODE_NOTES_H
#define TW_DECODE_NOTES_H

#include "tickweave/row.h"

#define TW_ROW_NOTE TW_ROW_KINDS

/* The row's `event` is one of these, and its `level` is a tw_view_kind. */
typedef enum tw_note {
    /* These three are about the book of `instrument_id`. */
    TW_NOTE_RESTORED, /* a snapshot reflects `seq`, `rpt_seq` and `ts_event` */
    TW_NOTE_DISCARDED,
    TW_NOTE_LACKS_SNAPSHOT,
    /* These are about the whole channel. */
    TW_NOTE_LOOP_COMPLETE, /* every book is now whole, but for those that lack a snapshot */
    TW_NOTE_COVERED,       /* every snapshot reflects `seq`; books by order are now whole */
    TW_NOTE_CAUGHT_UP,     /* the rows have passed every snapshot */
    TW_NOTE_STALE,
    TW_NOTE_ROWS_DROPPED, /* the handler's books must be copied */
    /* A file ends here, whole, though its session has not. The times are those of a gap row. */
    TW_NOTE_INPUT_ENDS
} tw_note;

#endif
