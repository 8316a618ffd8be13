"""Asks a running role for its status."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException


def read_status(address):
    """None unless a role is running there."""
    with suppress(OSError, HTTPException), closing(HTTPConnection(address, timeout=5)) as server:
        server.request("GET", "/status")
        if (reply := server.getresponse()).status == 200:
            return dict(json.load(reply))
    return None


def status_of(plant, name):
    status = read_status(plant.servers[name])
    assert status is not None, f"{name} does not answer; it said: {plant.log(name)[-2000:]}"
    return status
