"""The `peerfix` command: its signals, its log, and its exit codes."""

import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from peerfix.cli.parsing import parse
from peerfix.shared.errors import InputError, PeerfixError
from peerfix.shared.process import tune_process

FAILED, BAD_INPUT = 1, 2
"""A service is started again after the first, and not after the second."""
_WRONG_PATH = {
    *(errno.ENOENT, errno.EACCES, errno.EPERM, errno.EEXIST, errno.EISDIR, errno.ENOTDIR),
    *(errno.EROFS, errno.ELOOP, errno.ENAMETOOLONG),
}


def main(argv: Sequence[str] | None = None) -> int:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not fail a finished job
    logging.basicConfig(format="%(message)s")
    logging.getLogger("peerfix").setLevel(logging.INFO)
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` leaves it ignored
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        print(f"peerfix: {cause}", file=sys.stderr)
        return BAD_INPUT if error.errno in _WRONG_PATH else FAILED  # a full disk or a busy port may pass
    except PeerfixError as error:
        print(f"peerfix: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    return 0
