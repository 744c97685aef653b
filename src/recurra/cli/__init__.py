"""The `recurra` command. Until a command runs, it imports neither torch nor pandas."""

import gc
import re
import sys

from recurra.errors import InputError

_TORCH_OUT_OF_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory")


def main() -> None:
    # Importing torch makes a million lasting objects. Searching them for cycles, then and at exit, is wasted time.
    gc.set_threshold(200_000)
    code = run(sys.argv[1:])
    if "triton" not in sys.modules:  # it reports every object that outlives it as a leak
        gc.freeze()
    sys.exit(code)


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    from recurra.cli.app import build_app
    from recurra.cli.output import say
    from recurra.cli.training import as_one_process

    try:
        with as_one_process(arguments):
            return build_app(arguments[:2])(arguments, prog_name="recurra", standalone_mode=False) or 0
    except InputError as error:
        say(f"Error: {error}")
        return 2
    except (OSError, MemoryError) as error:
        say(f"Error: {error if isinstance(error, OSError) else 'out of memory'}")
        return 1
    except ModuleNotFoundError as error:
        say(f"Error: This needs the package {error.name}. An install without torch runs exported models only.")
        return 1
    except Exception as error:
        if isinstance(error, RuntimeError) and _TORCH_OUT_OF_MEMORY.search(str(error)):
            say("Error: out of memory. A smaller --batch-size or --hidden-size needs less.")
            return 1
        if not hasattr(error, "format_message"):  # Typer's usage errors, whose class moves between its releases
            raise
        if message := error.format_message():
            say(f"Error: {message}")
        return 2
