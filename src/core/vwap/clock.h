/* Event time: the windows roll and sessions start as it moves. */
#ifndef TW_VWAP_CLOCK_H
#define TW_VWAP_CLOCK_H

#include "vwap/state.h"

/* Moves the time there, if that is later. The first time of all leaves the footing firm. */
void tw_vwap_move_time(tw_vwap *vwap, int64_t ts_event);
void tw_vwap_open_session(tw_vwap *vwap, int64_t open_ns);

/* Works out all that follows from the timeline. Call it after changing that by hand. */
void tw_vwap_derive_time(tw_vwap *vwap);

/* Undoes a leap, within the present session, from the seconds that were set aside. The trades that
 * are then ahead, none of which was kept before `kept_position`, move to the new time. */
void tw_vwap_turn_time_back(tw_vwap *vwap, int64_t ts_event, uint64_t kept_position);

/* Forgets the time, the buckets and the kept trades, but not the symbols' sums. */
void tw_vwap_forget_time(tw_vwap *vwap);

#endif
