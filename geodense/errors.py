"""Errors and warnings. Every message gives the offending value and the remedy.

A message is a template string. Its `Parameter` and `Row` values stay structured, so that a command
can show `--min-samples 0` for `min_samples=0`, and a reader can show a line number for a row.
"""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert


@dataclass(frozen=True)
class Parameter:
    """A reference in a message to a public parameter, and optionally to a value of it."""

    name: str
    value: object = ...

    @property
    def has_value(self) -> bool:
        return self.value is not ...

    def __str__(self) -> str:
        return f"{self.name}={self.value!r}" if self.has_value else f"`{self.name}`"


@dataclass(frozen=True)
class Row:
    """A reference in a message to a zero-based row of the input."""

    index: int

    def __str__(self) -> str:
        return f"Row {self.index}"


type MessageLike = str | Template | Message


@dataclass(frozen=True)
class Message:
    """Text with structured references. Unlike a `Template`, it holds no other objects."""

    parts: tuple[str | Parameter | Row, ...]

    @classmethod
    def from_template(cls, template: MessageLike) -> Message:
        """Format the interpolations of `template`, and splice in nested templates and errors."""
        if isinstance(template, Message):
            return template
        parts: list[str | Parameter | Row] = []
        for item in [template] if isinstance(template, str) else template:
            match item:
                case str(part) | Interpolation(Parameter() | Row() as part):
                    parts.append(part)
                case Interpolation(Template() | Message() as nested):
                    parts += cls.from_template(nested).parts
                case Interpolation(GeodenseError() as error):
                    parts += error.message.parts
                case Interpolation(value, _, conversion, format_spec):
                    parts.append(format(convert(value, conversion), format_spec))
        return cls(tuple(parts))

    def to_text(self, format_parameter: Callable[[Parameter], str] = str) -> str:
        """Return the text, with each parameter formatted by `format_parameter`."""
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else str(part)
            for part in self.parts
        )

    def replace_rows(self, format_row: Callable[[int], str | Row]) -> Message:
        """Return a copy with each row replaced by `format_row(index)`, such as a line number."""
        return Message(
            tuple(format_row(part.index) if isinstance(part, Row) else part for part in self.parts)
        )


class _StructuredException(Exception):
    def __init__(self, message: MessageLike) -> None:
        self.message = Message.from_template(message)
        super().__init__(self.message.to_text())

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter in the message, or None."""
        return next((p.name for p in self.message.parts if isinstance(p, Parameter)), None)

    @property
    def row(self) -> int | None:
        """The zero-based index of the first input row in the message, or None."""
        return next((int(p.index) for p in self.message.parts if isinstance(p, Row)), None)


class GeodenseError(_StructuredException):
    """Base class of every error that a user can correct.

    Args:
        message: The offending value and the remedy.

    Attributes:
        parameter: The name of the first parameter that the message refers to, or None.
        row: The zero-based index of the offending input row, or None.

    Examples:
        >>> import geodense as gd
        >>> try:
        ...     gd.dbscan([[0, 0], [1, 0]], eps=1, min_samples=0)
        ... except gd.GeodenseError as error:
        ...     error.parameter
        'min_samples'
    """


class InputError(GeodenseError, ValueError):
    """An argument, or the content of a file, is invalid.

    Args:
        message: The offending value and the remedy.

    Examples:
        >>> import geodense as gd
        >>> try:
        ...     gd.dbscan([[0, 0], [1, 0]], eps=1, weights=[1, -1])
        ... except gd.InputError as error:
        ...     error.parameter, error.row
        ('weights', 1)
    """


class FileError(GeodenseError, OSError):
    """A file cannot be opened, read or written.

    Args:
        message: The path, the cause and the remedy.

    Examples:
        >>> import geodense as gd
        >>> try:
        ...     gd.read("missing.gpkg")
        ... except gd.FileError as error:
        ...     "missing.gpkg" in str(error)
        True
    """


class GeodenseWarning(_StructuredException, UserWarning):
    """The result is valid, but part of the input was changed or excluded.

    Args:
        message: What was changed or excluded.

    Examples:
        >>> import warnings
        >>> import geodense as gd
        >>> with warnings.catch_warnings(action="ignore", category=gd.GeodenseWarning):
        ...     empty_raster = gd.kde([[0, 0]], 1, bounds=(100, 100, 110, 110))
    """


def emit_warning(message: MessageLike) -> None:
    """Issue a `GeodenseWarning`. The commands print it as a note."""
    warnings.warn(GeodenseWarning(message), stacklevel=3)


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `InputError` unless `value`, the argument for parameter `name`, is in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(t"{Parameter(name, value)} is not known; use one of {', '.join(choices)}.")
