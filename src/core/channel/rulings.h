/* Decides whether a doubtful packet is believed. */
#ifndef TW_CHANNEL_RULINGS_H
#define TW_CHANNEL_RULINGS_H

#include "channel/twins.h"

typedef enum tw_ruling {
    TW_RULING_WAIT,
    TW_RULING_BELIEVE,
    TW_RULING_DISMISS
} tw_ruling;

typedef enum tw_urgency {
    TW_CAN_WAIT,
    TW_OUT_OF_ROOM,
    TW_LAST_CHANCE /* the input has ended, or the session is about to */
} tw_urgency;

/* Rules on the run's first packet. Only TW_CAN_WAIT can give TW_RULING_WAIT, and then the engine's
 * `review_ns` and `may_have_loss` are brought up to date. */
tw_ruling tw_rule(const tw_case *at, tw_urgency urgency);

/* Whether the run's line has brought nothing to any session, and no second line has confirmed the
 * newest: so either of the two may be the wrong one. */
bool tw_is_rival(const tw_case *at);

/* ---- resolution.c ---- */

/* Carries out a ruling on the run's first packet. Returns whether the run has more. */
bool tw_resolve(const tw_case *at, tw_ruling ruling);

/* Admits the packet. Its twin is flagged as a conflict, and so is the packet, unless the twin is
 * known to be the wrong one. */
void tw_quarantined_admit(tw_engine *engine, tw_session *session, const tw_quarantined *quarantined,
                          tw_twin twin);

#endif
