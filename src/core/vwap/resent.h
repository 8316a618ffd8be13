/* Rows that a venue marks as sent again. Each may repeat an earlier row, or may be new. */
#ifndef TW_VWAP_RESENT_H
#define TW_VWAP_RESENT_H

#include "vwap/state.h"

/* Returns true if the row is new, and so must be applied. A repeat is only counted. A row that may
 * be either is left out, and its symbol's figures are marked incomplete. */
bool tw_vwap_admit_resent(tw_vwap *vwap, uint8_t action, const tw_vwap_trade *trade);

#endif
