"""Runs first in every process of these tests. It stops and notes any look-up off this machine."""

import os
import sys


def _loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        with open(os.environ["STOPPED_LOOKUPS"], "a") as file:
            print(arguments[0], file=file)
        raise OSError("the tests stay on loopback")


sys.addaudithook(_loopback_only)
