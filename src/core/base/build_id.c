#include "tickweave/base.h"

const char *tw_build_id(void) {
    return TW_BUILD_ID;
}
