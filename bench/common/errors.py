"""The errors for bad input, the wording of other errors, and the commands' exit status."""

import difflib
import errno
import os
import re
import socket
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

PRIVATE_VARIABLES = re.compile(r"TOKEN|SECRET|PASS|_KEY|ACCOUNT|MAIL|PROXY", re.IGNORECASE)


class BadInput(ValueError):
    """An error that the user can fix. The message names the file or key at fault, and the fix."""


class Damaged(BadInput):
    """A stored file is corrupt or missing."""


def nearest(word: object, choices: Iterable[object]) -> str:
    """Suggest the choice that is closest to a mistyped word, or list all choices if none is close."""
    options = [str(choice) for choice in choices]
    close = difflib.get_close_matches(str(word).lower(), options, n=1, cutoff=0.55)
    if close:
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(options)}" if options else "there are none to choose from"


def first_line(error: BaseException) -> str:
    return without_private_details(f"{type(error).__name__}: {error}").strip().splitlines()[0][:200]


def without_private_details(text: str) -> str:
    """Put a shell variable's name in place of the home folder, the user, the host and the environment's secrets."""
    home, host = Path.home(), socket.gethostname()
    private = {name: value for name, value in os.environ.items() if PRIVATE_VARIABLES.search(name)}
    names = {value: f"${name}" for name, value in private.items() if len(value) > 2}  # a shorter one is a switch
    names |= {host: "$HOSTNAME", host.partition(".")[0]: "$HOSTNAME", f"/{home.name}": "/$USER"}
    names |= {str(home): "$HOME", str(home.resolve()): "$HOME"}
    for value in sorted(names.keys() - {"", "/"}, key=len, reverse=True):
        start = "" if value.startswith("/") else r"(?<!\w)"
        text = re.sub(rf"{start}{re.escape(value)}(?!\w)", names[value], text)
    return text


def why_not_written(error: BaseException) -> str | None:
    """If the error comes from a read-only folder or a full disk, say so. Its own path is often a temporary file's."""
    if not (isinstance(error, OSError) and isinstance(error.filename, str | Path)):
        return None
    path = Path(error.filename).absolute()
    place = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{place}: {error.strerror}; make room, and run the same command again"
    if error.errno in (errno.EROFS, errno.EACCES) and os.access(place, os.R_OK) and not os.access(place, os.W_OK):
        return f"{place} is read-only ({error.strerror}); make it writable or use a copy, and run the command again"
    return None


def exit_status(command: Callable[[], int]) -> int:
    """Run a command and return its exit status: 0 success, 1 failure, 2 bad input, 130 interrupted."""
    try:
        return command()
    except (BadInput, OSError) as error:
        print(f"error: {why_not_written(error) or error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        return 130
