"""The errors for bad input, and the commands' exit status."""

import difflib
import sys
from collections.abc import Callable, Iterable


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
    return f"{type(error).__name__}: {error}".strip().splitlines()[0][:200]


def exit_status(command: Callable[[], int]) -> int:
    """Run a command and return its exit status: 0 success, 1 failure, 2 bad input, 130 interrupted."""
    try:
        return command()
    except (BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        return 130
