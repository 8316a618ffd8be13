/* UDP destinations. */
#ifndef TW_BASE_ADDRESS_H
#define TW_BASE_ADDRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct tw_address {
    uint8_t bytes[16];
    uint16_t port;
    uint8_t length; /* 4 or 16 */
} tw_address;

/* Reads "233.252.0.1:31001" or "[ff3e::1]:31001". The platform layer supplies it. */
bool tw_address_parse(const char *text, tw_address *address);

#endif
