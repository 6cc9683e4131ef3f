"""How commands talk, and how they stop."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from .._process import is_under_submitit, signal_handlers
from .._terminal import printable, say
from ..errors import InputError, describe, is_debugging, is_out_of_memory

log = logging.getLogger("flexnet")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            say(record.getMessage())
        else:
            print(
                f"{record.levelname.capitalize()}: {printable(record.getMessage())}",
                file=sys.stderr,
            )


def _terminate(number: int, _frame: Any) -> None:
    raise SystemExit(128 + number)  # unwinds, so that partial files are removed


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Ends the process with one message for a user's mistake. FLEXNET_DEBUG=1 shows the trace."""
    if not any(isinstance(handler, _Terminal) for handler in log.handlers):
        log.addHandler(_Terminal())
    log.setLevel(logging.INFO)
    log.propagate = False
    for codec in ("imagecodecs", "tifffile"):  # their remarks on files that read well
        logging.getLogger(codec).setLevel(logging.CRITICAL)
    try:
        with signal_handlers() if is_under_submitit() else signal_handlers(SIGTERM=_terminate):
            yield
    except (InputError, OSError, MemoryError, RuntimeError) as error:
        if is_debugging() or (isinstance(error, RuntimeError) and not is_out_of_memory(error)):
            raise
        log.error(describe(error))
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
