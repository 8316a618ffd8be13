/* The private headers that the bindings use. The build declares everything in them, and in the
 * headers that they include, for Cython. */
#include "arbiter/columns.h"
#include "arbiter/judge.h"
#include "audit/audit.h"
#include "decode/decoder.h"
#include "decode/row_columns.h"
#include "feed_queue.h"
#include "live.h"
#include "loading.h"
#include "platform.h"
#include "processing.h"
#include "vwap/columns.h"
