"""The named choices of `kde` and `density_at`. Commands import this module, so it loads nothing."""

from typing import Literal

type KernelName = Literal["gaussian", "quartic", "epanechnikov"]
type EdgeCorrection = Literal["uniform", "diggle", "none"]
