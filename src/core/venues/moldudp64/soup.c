#include "venues/moldudp64/soup.h"

#include <stdio.h>

enum {
    END_SIZE = 21
};

void tw_soup_login(char frame[TW_SOUP_LOGIN_SIZE + 1], const char *user, const char *password) {
    tw_store_be16(frame, TW_SOUP_LOGIN_SIZE - 2);
    snprintf(frame + 2, TW_SOUP_LOGIN_SIZE - 1, "L%-6.6s%-10.10s%10s%20d", user, password, "", 1);
}

uint64_t tw_glimpse_end(tw_bytes message) {
    uint64_t number = 0;
    if (message.length < END_SIZE || message.start[0] != 'G')
        return 0;
    for (const uint8_t *digit = message.start + 1; digit < message.start + END_SIZE; digit++) {
        if (*digit == ' ')
            continue;
        if (*digit < '0' || *digit > '9' || number >= INT64_MAX / 10)
            return 0;
        number = 10 * number + (uint64_t)(*digit - '0');
    }
    return number;
}
