"""Work in plain Python that may be long, such as parsing a document, and cannot be sliced."""

import asyncio
import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    pass


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    """As `asyncio.to_thread`, but a client that leaves interrupts the work, as Ctrl-C would."""
    running, lock = list[int](), threading.Lock()

    def run() -> T:
        running.append(threading.get_ident())
        try:
            return work(*arguments)
        finally:
            with lock:  # so that the thread's next work is not the one to be interrupted
                running.clear()

    try:
        return await asyncio.to_thread(run)
    finally:
        with lock:
            for thread in running:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(_Abandoned)
                )
