/* What the plant's roles need of a handler, beyond its public calls. */
#ifndef TW_HANDLER_OWNER_H
#define TW_HANDLER_OWNER_H

#include "base/hash.h"
#include "tickweave/handler.h"

/* Whether it hears its lines and has delivered all that they have shown, whatever its books. */
bool tw_handler_keeps_up(const tw_handler *handler, int64_t now_ns);

/* That session's holes below `next` will be reported as gaps at once, and not asked for. */
void tw_handler_skip_to(tw_handler *handler, tw_words session, uint64_t next);

#endif
