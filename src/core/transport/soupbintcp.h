/* The client's side of SoupBinTCP 3.00. Pure functions. */
#ifndef TW_TRANSPORT_SOUPBINTCP_H
#define TW_TRANSPORT_SOUPBINTCP_H

#include "transport/stream.h"

#define TW_SOUP_HEARTBEAT "\0\001R"
#define TW_SOUP_LOGOUT "\0\001O"

enum {
    TW_SOUP_BARE_SIZE = 3,
    TW_SOUP_LOGIN_SIZE = 49,
    TW_SOUP_NUMBER_SIZE = 20,
    TW_SOUP_USER_SIZE = 6,
    TW_SOUP_PASSWORD_SIZE = 10
};

/* Asks for the current session from its first message. Returns TW_SOUP_LOGIN_SIZE, and writes one
 * byte more than that. */
size_t tw_soup_write_login(char *frame, const char *user, const char *password);

/* Reads a number in digits that is padded with spaces. Returns 0 if the field holds no number. */
uint64_t tw_soup_read_number(const uint8_t *field);

/* Reads one of the server's frames, and sets `*message` if it holds one. Returns null, or why the
 * connection is of no more use. The server must send `session` from its first message. */
const char *tw_soup_read_frame(tw_bytes frame, const uint8_t *session, bool *is_logged_in,
                               tw_bytes *message);

#endif
