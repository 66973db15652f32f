"""Terminal output: progress, notes and one-line errors on stderr, and the summary on stdout."""

import json
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import click
lazy import rich.console
lazy import rich.progress

from geodense.cli.startup import import_libraries
from geodense.errors import GeodenseError, GeodenseWarning, Parameter
lazy from geodense._numba import jit, parallel
lazy from geodense.io.filesystem import Location
lazy from geodense.io.prefetch import prefetch_parquet

#: Until a command has run this long, a terminal shows the step's name without its progress.
_PROGRESS_DELAY_SECONDS = 1.0
#: Once a command has run this long, a redirected stderr gets one line per step.
_LOG_DELAY_SECONDS = 5.0


class Console:
    """The progress display and the notes of one command. `stack` closes the display."""

    def __init__(self, stack: ExitStack) -> None:
        self.notes: list[str] = []
        self._start_time = time.monotonic()
        self._context = click.get_current_context()
        self._current_step = ""
        self._logged_step = ""
        self._bar = stack.enter_context(_create_progress_bar()) if sys.stderr.isatty() else None

    def start_step(self, description: str) -> None:
        """Start the step named `description`."""
        self._current_step = description
        self.update_progress(0, 0)

    def update_progress(self, completed: int, total: int) -> None:
        """Show that `completed` of `total` tasks are done; a `total` of 0 means unknown."""
        elapsed_seconds = time.monotonic() - self._start_time
        if total and elapsed_seconds < _PROGRESS_DELAY_SECONDS:
            return
        step = self._current_step
        if self._bar:
            task_id = self._bar.task_ids[0]
            self._bar.reset(task_id, description=step, completed=completed, total=total or None)
        elif self._logged_step != step and elapsed_seconds > _LOG_DELAY_SECONDS:
            self._logged_step = step
            click.echo(f"{step}...", err=True)

    def add_note(self, warning: Warning | str) -> None:
        """Print `warning` and record it for the JSON summary, unless it is a duplicate."""
        text = _format_for_command(warning, self._context)
        if text not in self.notes:
            self.notes.append(text)
            print(f"Note: {text}", file=sys.stderr)

    def print_summary(
        self, summary: Mapping[str, Any], lines: Iterable[str], as_json: bool
    ) -> None:
        """Print `lines` or, with `as_json`, `summary` and the notes."""
        if self._bar:
            self._bar.stop()
        text = json.dumps({**summary, "notes": self.notes}) if as_json else "\n".join(lines)
        click.echo(text)


@contextmanager
def run_command(threads: int | None, prefetch_path: Location | None = None) -> Iterator[Console]:
    """Run a command's body on `threads` threads. Print warnings as notes, errors as one line.

    `prefetch_path` is an input that the body reads whole, which can start during the imports.
    """
    with ExitStack() as stack:
        stack.enter_context(prefetch_parquet(prefetch_path))
        import_libraries()
        console = Console(stack)
        stack.enter_context(warnings.catch_warnings(action="always", category=GeodenseWarning))
        warnings.showwarning = lambda message, *_, **__: console.add_note(message)
        stack.enter_context(jit.on_first_compile(_print_compilation_notice))
        stack.enter_context(parallel.progress_callback.set(console.update_progress))
        try:
            if threads is not None:
                stack.enter_context(parallel.threads(threads))
            yield console
        except (GeodenseError, OSError) as error:
            message = _format_for_command(error, click.get_current_context())
            raise click.ClickException(message) from error
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {error}") from error


def _format_for_command(exception: Exception | str, context: click.Context) -> str:
    """Return the text of an error or a warning, with parameters formatted as command options."""
    if not isinstance(exception, GeodenseError | GeodenseWarning):
        return str(exception)
    options = {p.name: p for p in context.command.params if isinstance(p, click.Option)}

    def format_parameter(parameter: Parameter) -> str:
        if parameter.name not in options:
            return str(parameter)
        option = options[parameter.name]
        flag = option.opts[-1]
        if option.secondary_opts and isinstance(parameter.value, bool):
            return flag if parameter.value else option.secondary_opts[-1]
        if isinstance(parameter.value, Mapping):
            return f"{flag} {','.join(f'{key}={item}' for key, item in parameter.value.items())}"
        return f"{flag} {parameter.value!r}" if parameter.has_value else flag

    return exception.message.to_text(format_parameter)


def _print_compilation_notice() -> None:
    print("Compiling for this machine; later runs use the cached code.", file=sys.stderr)


def _create_progress_bar() -> rich.progress.Progress:
    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        "{task.description}",
        rich.progress.BarColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
    )
    bar.add_task("", total=None)
    return bar
