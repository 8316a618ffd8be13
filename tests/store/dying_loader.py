"""python dying_loader.py INPUT STORE exchange|renames: kills a load at each step in turn.

Every step that changes or syncs the file system counts. For each, it leaves a copy of the store as
the killed load left it, in STORE-0, STORE-1 and so on.
"""

import os
import shutil
import signal
import sys
from itertools import count

from tickweave import load
from tickweave._store import publishing

STEPS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "ctypes.dlopen", "sync"}
path, store, way = sys.argv[1:]
if way == "renames":
    publishing._exchange = lambda *_: False


def die_at(fatal):
    steps, fsync = count(), os.fsync

    def watch(event, _):
        if event in STEPS and next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    os.fsync = lambda descriptor: (sys.audit("sync"), fsync(descriptor))


for step in count():
    copy = shutil.copytree(store, f"{store}-{step}")
    if (child := os.fork()) == 0:
        die_at(step)
        load(path, store=copy, feed="f")
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(status)
