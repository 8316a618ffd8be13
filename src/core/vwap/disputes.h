/* Times that are believed, but that the trades around them may dispute.
 *
 * A leap is a trade that moves the time by several seconds, though not far enough to be an outlier.
 * That is normal on a quiet feed, so the windows roll at once. If the next trade carries on from
 * the old time instead, the figures that the leap changed are incomplete. If a second one does, the
 * leap is undone. A leap that started a session cannot be undone, so those figures stay incomplete
 * until the feed reaches the leap's time.
 *
 * A straggler is a lone trade from far in the past. Its time may be wrong, and then it is missing
 * from the figures in which it belongs. */
#ifndef TW_VWAP_DISPUTES_H
#define TW_VWAP_DISPUTES_H

#include "vwap/state.h"

/* Call it with each trade that is about to be counted at its own time. */
void tw_vwap_note_trade_time(tw_vwap *vwap, const tw_vwap_trade *trade);

/* The same for each time that the caller gives. */
void tw_vwap_note_trusted_time(tw_vwap *vwap, int64_t ts_event);

/* Call it before the outlier moves to its own time. The next trade has borne out that the time has
 * jumped, but only as far as its own time. The rest of the way is a leap. */
void tw_vwap_note_confirmed_outlier(tw_vwap *vwap, int64_t confirming_ns);

/* A wild trade of this symbol belongs somewhere between the present and the first time reached
 * after `next_ns`, the time of the trade that followed it, because that one may have been late. */
void tw_vwap_doubt_through_next_leap(tw_vwap *vwap, uint32_t symbol, int64_t next_ns);

/* Ends the doubt about a leap if this time, a trade's or the caller's, bears it out. */
void tw_vwap_confirm_leap(tw_vwap *vwap, int64_t ts_event);

/* Whether a disputed time touches this figure. The symbol may be TW_NO_SYMBOL. */
bool tw_vwap_is_disputed(const tw_vwap *vwap, uint32_t symbol, uint32_t window);

#endif
