/* Lets a relay channel's names go, for an owner that keeps them itself. */
#include "handler/state.h"
#include "venues/relay/wire.h"

/* One callback has no more rows than this, so no more names can come before the next call. */
#define MOST_ROWS (TW_ROW_KINDS * TW_STAGED_ROWS)

/* A table this small is not worth emptying. */
#define SPARE_NAMES 16384

void tw_handler_shed_names(tw_handler *handler, uint32_t in_use) {
    tw_decoding *decoding = &handler->decoding;
    const tw_names *names = &decoding->instruments.symbols;
    size_t reserve = tw_min(MOST_ROWS, names->capacity / 2);
    if (TW_LIKELY(names->count + reserve <= names->capacity &&
                  names->text_used + reserve * TW_RELAY_LONGEST_NAME <= names->text_capacity &&
                  names->count <= 2 * (size_t)in_use + SPARE_NAMES))
        return;
    tw_instruments_init(&decoding->instruments);
    decoding->era = ++decoding->eras;
}
