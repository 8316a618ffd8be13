/* The client's side of SoupBinTCP 3.00, and the end of a GLIMPSE snapshot. Pure functions. */
#ifndef TW_VENUES_MOLDUDP64_SOUP_H
#define TW_VENUES_MOLDUDP64_SOUP_H

#include "recovery/stream.h"

#define TW_SOUP_HEARTBEAT "\0\001R"
#define TW_SOUP_LOGOUT "\0\001O"

enum {
    TW_SOUP_BARE_SIZE = 3,
    TW_SOUP_LOGIN_SIZE = 49,
    TW_SOUP_USER_SIZE = 6,
    TW_SOUP_PASSWORD_SIZE = 10
};

/* Asks for the current session from its first message. */
void tw_soup_login(char frame[TW_SOUP_LOGIN_SIZE + 1], const char *user, const char *password);

/* These read a Login Accepted frame. The number is that of the first message, or 0 if the frame is
 * malformed. A blank session matches any. */
uint64_t tw_soup_first_number(tw_bytes accepted);
bool tw_soup_is_of_session(tw_bytes accepted, const uint8_t *mold_session);

/* The first live number to apply, from the `G` message; 0 if it is not one, or is malformed. */
uint64_t tw_glimpse_end(tw_bytes message);

#endif
