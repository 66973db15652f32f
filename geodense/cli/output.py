"""The output pipeline of a command: validate the paths, render, write, and print the summary.

A command adds its outputs before it reads any input::

    pipeline = OutputPipeline[Raster](console, [source], overwrite=overwrite, as_json=as_json)
    pipeline.add_layer(peaks, "peaks", lambda raster: raster.peaks(top))
    raster = geodense.kde(source)
    pipeline.write_and_report(raster, summary, lines)
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import click
lazy import pandas as pd

from geodense.cli.options import Decorator
from geodense.errors import GeodenseError, InputError, Parameter
lazy from geodense import io
lazy from geodense.cli.console import Console
lazy from geodense.io import output_paths
lazy from geodense.io.file_reading import expand_paths
lazy from geodense.io.filesystem import Location
lazy from geodense.io.geotiff import validate_raster_path
lazy from geodense.plot import is_web_map_path, save, validate_plot_path
lazy from geodense.raster.raster import Raster
lazy from geodense.raster.stack import RasterStack
lazy from geodense.typing import LayerLike

#: The `columns` and `tiles` arguments of a web map, for commands whose `--plot` can be one.
plot_columns_option: Decorator = click.option(
    "--plot-columns",
    metavar="COLUMN",
    multiple=True,
    help="Another input column to embed in a web map's popups. May be repeated.",
)
tiles_option: Decorator = click.option(
    "--tiles",
    metavar="PROVIDER",
    default="land",
    show_default=True,
    help="Base map of a web map: the embedded land, or a tile provider such as OpenTopoMap.",
)


class _Output[Result](NamedTuple):
    #: Derives the content from the command's result, without writing.
    render: Callable[[Result], Any]
    write: Callable[[Any], object]


class OutputPipeline[Result]:
    """The output files of a command whose result has type `Result`.

    Each `add_*` method validates its path immediately, and ignores a path that is None.
    The outputs are published together, so that an error in one leaves every file unchanged.
    """

    def __init__(
        self, console: Console, inputs: Iterable[Location | None], *, overwrite: bool, as_json: bool
    ) -> None:
        self._console = console
        self._inputs = list(filter(None, inputs))
        self._overwrite = overwrite
        self._as_json = as_json
        self._paths: list[Location] = []
        self._file_paths: list[Location | None] = []
        self._outputs: list[_Output[Result]] = []

    def reserve_paths(self, *paths: Location | None) -> None:
        """Validate `paths` and list them in the summary. The caller writes them."""
        self._paths += filter(None, paths)
        validate_command_outputs(self._inputs, self._paths, self._overwrite)

    def add_layer(
        self,
        path: Location | None,
        name: str,
        render: Callable[[Result], LayerLike],
        *,
        style: str | None = None,
    ) -> None:
        """Write `render(result)` as the vector layer `name`, with the QGIS `style` if any."""
        if path:
            self._reserve_files(path)
            io.validate_output_format(path)
            styles = {name: style} if style else None
            self._add_output(
                render, lambda layer: io.write_layers({name: layer}, path, styles=styles)
            )

    def add_layer_files(
        self, paths: Sequence[Location | None], write: Callable[[Result], object]
    ) -> None:
        """Write the vector files `paths` with one call of `write`, such as a `to_file` method."""
        if any(paths):
            self._reserve_files(*paths)
            for path in filter(None, paths):
                io.validate_output_format(path)
            self._add_output(lambda result: result, write)

    def add_raster(
        self, path: Location | None, render: Callable[[Result], Raster | RasterStack]
    ) -> None:
        """Write `render(result)` as a GeoTIFF."""
        if path:
            self._reserve_files(path)
            validate_raster_path(path)
            self._add_output(render, lambda raster: raster.to_file(path))

    def add_table(self, path: Location | None, render: Callable[[Result], pd.DataFrame]) -> None:
        """Write `render(result)`, a table without geometry, as CSV."""
        if path:
            self._reserve_files(path)
            if path.suffix.lower() != ".csv":
                raise InputError(
                    t"Cannot write the table to {path}; end the name in .csv, "
                    t"or use {Parameter('plot')} for a figure."
                )
            self._add_output(render, lambda table: _write_csv(table, path))

    def add_plot(
        self,
        path: Location | None,
        render_figure: Callable[[Result], object],
        render_web_map: Callable[[Result], object] | None = None,
    ) -> None:
        """Save a Matplotlib figure or, if `path` ends in .html, a folium map."""
        if path:
            self._reserve_files(path)
            validate_plot_path(path)
            render = render_web_map if is_web_map_path(path) else render_figure
            if render is None:
                raise InputError(
                    t"Cannot write {path}: this command has no web map; use .png, .pdf or .svg."
                )
            self._add_output(render, lambda plot: save(plot, path))

    def write_and_report(
        self,
        result: Result,
        summary: Mapping[str, Any],
        lines: Iterable[str],
        *,
        closing_lines: Iterable[str] | None = None,
    ) -> None:
        """Render and write the outputs, and print `summary` as JSON or `lines` as text.

        Both get the list of written paths. `closing_lines` follow it; their default is a hint
        to add `-o`, if there is no output.
        """
        if self._outputs:
            self._console.start_step("Rendering")
            contents = [output.render(result) for output in self._outputs]
            self._console.start_step("Writing")
            with io.write_transaction():
                for output, content in zip(self._outputs, contents, strict=True):
                    output.write(content)
        paths = [str(path) for path in self._paths]
        text_lines = list(lines)
        if paths:
            text_lines.append(f"Wrote {', '.join(paths)}.")
        elif closing_lines is None:
            text_lines.append("Nothing was written; add -o FILE to save the result.")
        text_lines += closing_lines or []
        self._console.print_summary({**summary, "outputs": paths}, text_lines, self._as_json)

    def _reserve_files(self, *paths: Location | None) -> None:
        self.reserve_paths(*paths)
        self._file_paths += paths
        output_paths.validate_output_paths(*self._file_paths)

    def _add_output(self, render: Callable[[Result], Any], write: Callable[[Any], object]) -> None:
        self._outputs.append(_Output(render, write))


def validate_command_outputs(
    inputs: Iterable[Location], outputs: Iterable[Location | None], overwrite: bool
) -> None:
    """Reject `outputs` that would replace an input, each other or, unless `overwrite`, any file."""
    existing_inputs = [match for path in inputs for match in _expand_input(path)]
    resolved_outputs: set[Location] = set()
    for path in filter(None, outputs):
        if path.resolve() in resolved_outputs:
            raise InputError(t"{path} is the path of two outputs; use a different path for each.")
        resolved_outputs.add(path.resolve())
        if isinstance(path, Path) and not path.parent.is_dir():
            raise InputError(t"The directory {path.parent} does not exist; create it first.")
        if any(_is_same_dataset(path, input_path) for input_path in existing_inputs):
            raise InputError(t"The output {path} is the input; use a different path.")
        if path.exists() and not overwrite:
            raise InputError(t"{path} exists; add {Parameter('overwrite')} to replace it.")


def _expand_input(path: Location) -> list[Location]:
    """Return the existing files that `path` names. Reading it reports any fault."""
    with warnings.catch_warnings(action="ignore"), suppress(GeodenseError):
        return [*([path] if path.exists() else []), *expand_paths(path)]
    return [path] if path.exists() else []


def _is_same_dataset(output_path: Location, input_path: Location) -> bool:
    """Like `Path.samefile`, but `a.SHP` equals `a.shp`, because both use `a.dbf`."""
    if output_path.suffix.lower() == input_path.suffix.lower() == ".shp":
        output_path = output_path.with_suffix(input_path.suffix)
    if not (isinstance(output_path, Path) and isinstance(input_path, Path)):
        return str(output_path) == str(input_path)
    return output_path.exists() and output_path.samefile(input_path)


def _write_csv(table: pd.DataFrame, path: Location) -> None:
    with io.write_atomically(path) as temporary_path:
        table.to_csv(temporary_path, index=False)
