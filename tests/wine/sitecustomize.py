"""Run by every process of the tests on Windows. Wine 8 lacks these, and their users do without."""

import _winapi
import socket

vars(_winapi).pop("CopyFile2", None)
for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"):
    vars(socket).pop(name, None)
