#include "transport/soupbintcp.h"

#include <stdio.h>

enum {
    SESSION_SIZE = 10
};

size_t tw_soup_write_login(char *frame, const char *user, const char *password) {
    tw_store_be16(frame, TW_SOUP_LOGIN_SIZE - 2);
    snprintf(frame + 2, TW_SOUP_LOGIN_SIZE - 1, "L%-6.6s%-10.10s%10s%20d", user, password, "", 1);
    return TW_SOUP_LOGIN_SIZE;
}

uint64_t tw_soup_read_number(const uint8_t *field) {
    uint64_t number = 0;
    for (const uint8_t *digit = field; digit < field + TW_SOUP_NUMBER_SIZE; digit++) {
        if (*digit == ' ')
            continue;
        if (*digit < '0' || *digit > '9' || number >= INT64_MAX / 10)
            return 0;
        number = 10 * number + (uint64_t)(*digit - '0');
    }
    return number;
}

/* SoupBinTCP pads a session's name on the left, and MoldUDP64 does not say how it is padded. */
static tw_bytes unpadded(const uint8_t *session) {
    const uint8_t *end = session + SESSION_SIZE;
    while (session < end && (*session == ' ' || *session == '0' || !*session))
        session++;
    while (session < end && (end[-1] == ' ' || !end[-1]))
        end--;
    return (tw_bytes){session, (size_t)(end - session)};
}

/* A blank session matches any. */
static bool is_of_session(tw_bytes accepted, const uint8_t *mold_session) {
    tw_bytes named = unpadded(accepted.start + 1), wanted = unpadded(mold_session);
    return memcmp(accepted.start + 1, "          ", SESSION_SIZE) == 0 ||
           (named.length == wanted.length && memcmp(named.start, wanted.start, named.length) == 0);
}

/* A stream that starts after its first message would leave orders out of the book. */
static const char *check_login(tw_bytes accepted, const uint8_t *session) {
    if (accepted.length < 1 + SESSION_SIZE + TW_SOUP_NUMBER_SIZE ||
        tw_soup_read_number(accepted.start + 1 + SESSION_SIZE) != 1)
        return "the server would not send the snapshot from its first message";
    return is_of_session(accepted, session) ? NULL
                                            : "the server's session is not that of the lines";
}

const char *tw_soup_read_frame(tw_bytes frame, const uint8_t *session, bool *is_logged_in,
                               tw_bytes *message) {
    uint8_t type = frame.length ? frame.start[0] : 0;
    if (type == 'S' && *is_logged_in) {
        *message = (tw_bytes){frame.start + 1, frame.length - 1};
        return NULL;
    }
    if (type == 'A' && !*is_logged_in) {
        *is_logged_in = true;
        return check_login(frame, session);
    }
    if (type == 'J')
        return frame.length > 1 && frame.start[1] == 'A'
                   ? "the login was refused: wrong user or password"
                   : "the login was refused: there is no such session";
    if (type == 'Z')
        return "the session ended before the snapshot did";
    return type == 'H' || type == '+' ? NULL : "the server does not speak SoupBinTCP";
}
