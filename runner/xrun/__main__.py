"""The `xrun` command, and the one place where an error becomes an exit status."""

import atexit
import gc
import os
import sys

from xrun.errors import Exit, XrunError


def main() -> None:
    gc.set_threshold(200_000, 50, 100)  # a run makes many small records and next to no cycles
    atexit.register(gc.freeze)  # and spares the collection on the way out
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from xrun.cli.app import app, with_default_command

        app(with_default_command(sys.argv[1:]), prog_name="xrun")
    except XrunError as error:
        from xrun.reports.wording import visible

        print(f"xrun: {visible(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except OSError as error:
        print(
            f"xrun: {f'{os.fsdecode(error.filename)}: ' if error.filename else ''}{error.strerror or error}",
            file=sys.stderr,
        )
        sys.exit(Exit.ERROR)
    except Exception:
        # Python would exit 1, which here means that the code under test is at fault.
        sys.excepthook(*sys.exc_info())
        print("xrun: this is a bug in xrun, and says nothing of your code.", file=sys.stderr)
        sys.exit(Exit.ERROR)


if __name__ == "__main__":
    main()
