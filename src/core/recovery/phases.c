#include "recovery/phases.h"

#include "base/compiler.h"

typedef struct transition {
    tw_phase from;
    tw_trigger trigger;
    tw_phase to;
} transition;

/* Every recovery leads back through CATCHING_UP, which decides afresh what is needed next. */
/* clang-format off */
static const transition TRANSITIONS[] = {
    {TW_PHASE_STOPPED,             TW_ON_START,               TW_PHASE_CATCHING_UP},

    {TW_PHASE_CATCHING_UP,         TW_ON_QUEUE_EMPTY,         TW_PHASE_REALTIME},
    {TW_PHASE_CATCHING_UP,         TW_ON_HOLE_TO_REQUEST,     TW_PHASE_RETRANSMISSION},
    {TW_PHASE_CATCHING_UP,         TW_ON_NEED_OF_INSTRUMENTS, TW_PHASE_INSTRUMENT_RECOVERY},
    {TW_PHASE_CATCHING_UP,         TW_ON_NEED_OF_MARKET,      TW_PHASE_MARKET_RECOVERY},
    {TW_PHASE_CATCHING_UP,         TW_ON_STOP,                TW_PHASE_STOPPED},

    {TW_PHASE_REALTIME,            TW_ON_HOLE_TO_REQUEST,     TW_PHASE_RETRANSMISSION},
    {TW_PHASE_REALTIME,            TW_ON_NEED_OF_INSTRUMENTS, TW_PHASE_INSTRUMENT_RECOVERY},
    {TW_PHASE_REALTIME,            TW_ON_NEED_OF_MARKET,      TW_PHASE_MARKET_RECOVERY},
    {TW_PHASE_REALTIME,            TW_ON_STOP,                TW_PHASE_STOPPED},

    {TW_PHASE_RETRANSMISSION,      TW_ON_ANOTHER_ATTEMPT,     TW_PHASE_RETRANSMISSION},
    {TW_PHASE_RETRANSMISSION,      TW_ON_LAST_ATTEMPT_OVER,   TW_PHASE_CATCHING_UP},

    {TW_PHASE_INSTRUMENT_RECOVERY, TW_ON_ANOTHER_ATTEMPT,     TW_PHASE_INSTRUMENT_RECOVERY},
    {TW_PHASE_INSTRUMENT_RECOVERY, TW_ON_LAST_ATTEMPT_OVER,   TW_PHASE_CATCHING_UP},

    {TW_PHASE_MARKET_RECOVERY,     TW_ON_ANOTHER_ATTEMPT,     TW_PHASE_MARKET_RECOVERY},
    {TW_PHASE_MARKET_RECOVERY,     TW_ON_LAST_ATTEMPT_OVER,   TW_PHASE_CATCHING_UP},
};
/* clang-format on */

bool tw_phase_after(tw_phase phase, tw_trigger trigger, tw_phase *next) {
    for (const transition *row = TRANSITIONS; row < TRANSITIONS + TW_COUNT_OF(TRANSITIONS); row++) {
        if (row->from == phase && row->trigger == trigger) {
            *next = row->to;
            return true;
        }
    }
    return false;
}

bool tw_phase_is_announced(tw_phase phase) {
    return phase != TW_PHASE_STOPPED && phase != TW_PHASE_CATCHING_UP;
}

bool tw_phase_pauses(tw_phase phase) {
    return phase == TW_PHASE_INSTRUMENT_RECOVERY || phase == TW_PHASE_MARKET_RECOVERY;
}
