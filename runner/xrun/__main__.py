"""The `xrun` command, and the one place where an error becomes an exit status."""

import atexit
import gc
import os
import sys

from xrun.cli.streams import Streams
from xrun.errors import Exit, XrunError


def main() -> None:
    # A run creates many small objects and almost no reference cycles, so garbage collection can be rare. Freezing the
    # objects at exit skips the final collection too.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    streams = Streams()
    status = _run_command(sys.argv[1:])
    sys.stdout.flush()
    if failure := streams.lost_output():
        print(f"xrun: cannot write to standard output: {failure.strerror}", file=sys.stderr)
        status = status or Exit.ERROR
    sys.exit(status)


def _run_command(arguments: list[str]) -> int | str | None:
    try:
        from xrun.cli.app import app, with_default_command

        app(with_default_command(arguments), prog_name="xrun")
    except SystemExit as exit_request:
        return exit_request.code
    except XrunError as error:
        from xrun.reports.wording import visible

        print(f"xrun: {visible(str(error))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"xrun: {where}{error.strerror or error}", file=sys.stderr)
        return Exit.ERROR
    except Exception as error:
        if isinstance(error, UnicodeEncodeError) and sys.getfilesystemencoding() != "utf-8":
            text = ascii(error.object[max(0, error.start - 20) : error.end + 20])
            print(f"xrun: this locale cannot express {text}. Set LC_ALL=C.UTF-8 or PYTHONUTF8=1.", file=sys.stderr)
            return Exit.ERROR
        # An uncaught exception would make Python exit with 1, which for xrun means a finding.
        sys.excepthook(*sys.exc_info())
        print("xrun: this is a bug in xrun, and says nothing of your code.", file=sys.stderr)
        return Exit.ERROR
    return Exit.OK


if __name__ == "__main__":
    main()
