"""python books.py FEED.toml LOOP [OPTION...]: a loop in C keeps books, and Python watches them.

LOOP is af_xdp_books or dpdk_books. Put the folder in which CMake built it on PYTHONPATH.
"""

import importlib
import signal
import sys
import threading
import time
from contextlib import suppress

from tickweave import Handler

path, name, *options = sys.argv[1:]
signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop cleanly, as on Ctrl-C
handler = Handler.from_toml(path, capture_loop=True, queue_records=0)
loop = threading.Thread(target=importlib.import_module(name).run, args=(handler, *options))
with suppress(KeyboardInterrupt), handler:
    loop.start()
    while loop.is_alive():
        for each in handler.health().channels.values():
            trust = "current" if each.current else "stale"
            sys.stdout.write(f"{each.delivered} delivered, {each.missing} missing, {trust}\n")
        sys.stdout.flush()
        time.sleep(0.2)
loop.join()  # the handler has stopped, so the loop's next burst returns TW_STOPPED
