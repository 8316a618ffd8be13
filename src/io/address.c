#define _POSIX_C_SOURCE 200809L
#include "base/address.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

bool tw_address_parse(const char *text, tw_address *address) {
    const char *colon = strrchr(text, ':');
    if (!colon || colon[1] < '0' || colon[1] > '9')
        return false;
    char *end, host[INET6_ADDRSTRLEN] = {0};
    unsigned long port = strtoul(colon + 1, &end, 10);
    bool is_ipv6 = text[0] == '[' && colon[-1] == ']';
    size_t length = (size_t)(colon - text) - 2 * (size_t)is_ipv6;
    if (*end || port > UINT16_MAX || length >= sizeof host)
        return false;
    memcpy(host, text + is_ipv6, length);
    *address = (tw_address){.port = (uint16_t)port, .length = is_ipv6 ? 16 : 4};
    return inet_pton(is_ipv6 ? AF_INET6 : AF_INET, host, address->bytes) == 1;
}
