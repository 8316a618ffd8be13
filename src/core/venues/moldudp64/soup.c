#include "venues/moldudp64/soup.h"

#include <stdio.h>

enum {
    SESSION_SIZE = 10,
    NUMBER_SIZE = 20
};

void tw_soup_login(char frame[TW_SOUP_LOGIN_SIZE + 1], const char *user, const char *password) {
    tw_store_be16(frame, TW_SOUP_LOGIN_SIZE - 2);
    snprintf(frame + 2, TW_SOUP_LOGIN_SIZE - 1, "L%-6.6s%-10.10s%10s%20d", user, password, "", 1);
}

/* Returns 0 if the field holds no number. */
static uint64_t read_number(const uint8_t *field) {
    uint64_t number = 0;
    for (const uint8_t *digit = field; digit < field + NUMBER_SIZE; digit++) {
        if (*digit == ' ')
            continue;
        if (*digit < '0' || *digit > '9' || number >= INT64_MAX / 10)
            return 0;
        number = 10 * number + (uint64_t)(*digit - '0');
    }
    return number;
}

uint64_t tw_soup_first_number(tw_bytes accepted) {
    return accepted.length < 1 + SESSION_SIZE + NUMBER_SIZE
               ? 0
               : read_number(accepted.start + 1 + SESSION_SIZE);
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

bool tw_soup_is_of_session(tw_bytes accepted, const uint8_t *mold_session) {
    tw_bytes named = unpadded(accepted.start + 1), wanted = unpadded(mold_session);
    return memcmp(accepted.start + 1, "          ", SESSION_SIZE) == 0 ||
           (named.length == wanted.length && memcmp(named.start, wanted.start, named.length) == 0);
}

uint64_t tw_glimpse_end(tw_bytes message) {
    return message.length > NUMBER_SIZE && message.start[0] == 'G' ? read_number(message.start + 1)
                                                                   : 0;
}
