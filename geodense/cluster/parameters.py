"""The validated parameters of each clustering method."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from geodense.io.tabular.times import parse_duration
from geodense.typing import BorderRule, DurationLike, SpeedLike


@dataclass(frozen=True)
class ClusteringParameters:
    """Distances are in meters, or in the data's units for plain x, y."""

    method: ClassVar[str]
    #: The cause and the remedy when all points are noise, and when one cluster dominates.
    all_noise_advice: ClassVar[str]
    giant_cluster_advice: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the parameters that a summary reports."""
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        return {name: value for name, value in values.items() if value is not None}

    def __str__(self) -> str:
        items = [
            f"{name} {value:g}" if type(value) is float else f"{name} {value}"
            for name, value in self.to_dict().items()
        ]
        return ", ".join([self.method.upper(), *items])


@dataclass(frozen=True)
class DbscanParameters(ClusteringParameters):
    eps: float
    min_samples: int
    border: BorderRule = field(default="first", repr=False)
    #: These two are as the user wrote them, for the summary.
    time_eps: DurationLike | None = None
    max_speed: SpeedLike | None = None
    time_eps_seconds: float | None = field(init=False, repr=False)

    method = "dbscan"
    all_noise_advice = (
        "no point has min_samples points within eps. Raise eps (is its unit right?) or lower "
        "min_samples; `geodense eps` suggests a value"
    )
    giant_cluster_advice = (
        "eps may bridge the gaps between clusters. Lower it or raise min_samples; `geodense eps` "
        "suggests a value. If these are tracks, exclude the moving fixes with max_speed"
    )

    def __post_init__(self) -> None:
        seconds = None if self.time_eps is None else parse_duration(self.time_eps, "time_eps")
        object.__setattr__(self, "time_eps_seconds", seconds)


@dataclass(frozen=True)
class HdbscanParameters(ClusteringParameters):
    min_cluster_size: int
    min_samples: int

    method = "hdbscan"
    all_noise_advice = (
        "they never split into two groups of min_cluster_size. Lower that, or min_samples"
    )
    giant_cluster_advice = (
        "its subclusters are too small or less stable than it is. Lower min_cluster_size"
    )


@dataclass(frozen=True)
class OpticsParameters(ClusteringParameters):
    min_samples: int
    max_eps: float | None
    #: Either `eps` is set, or `xi` and `min_cluster_size` are.
    eps: float | None = None
    xi: float | None = None
    min_cluster_size: int | None = None
    predecessor_correction: bool = field(default=True, repr=False)

    method = "optics"
    all_noise_advice = (
        "the reachability plot has no cluster at these settings. Lower min_samples, xi or "
        "min_cluster_size, or raise eps or max_eps"
    )
    giant_cluster_advice = "the reachability plot may show subclusters. Lower xi, or eps for a cut"


@dataclass(frozen=True)
class DenclueParameters(ClusteringParameters):
    bandwidth: float
    #: "auto" only when there are no points to derive a level from.
    xi: float | str
    merge: bool

    method = "denclue"
    all_noise_advice = "the density reaches xi nowhere. Lower xi or raise the bandwidth"
    giant_cluster_advice = (
        "the density stays above xi between its peaks. Raise xi or lower the bandwidth"
    )
