/* Carries out rulings: admits a quarantined packet, changes the session for it, or dismisses it. */
#ifndef TW_CHANNEL_RESOLUTION_H
#define TW_CHANNEL_RESOLUTION_H

#include "channel/rulings.h"

/* Carries out a ruling on the run's first packet. Returns whether the run has more. */
bool tw_resolve(const tw_case *at, tw_ruling ruling);

/* Admits the packet. Its twin is flagged as a conflict, and so is the packet, unless the twin is
 * known to be the wrong one. */
void tw_quarantined_admit(tw_engine *engine, tw_session *session, const tw_quarantined *quarantined,
                          tw_twin twin);

#endif
