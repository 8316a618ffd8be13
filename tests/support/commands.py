"""Running the command line and other programs."""

import subprocess
import sys


def tickweave(*arguments, **options):
    command = [sys.executable, "-m", "tickweave", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=120, check=False, **options)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def run(*command, timeout=600, **options):
    """Return what the program prints, and fail with all of it unless the program succeeds."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done.stdout
