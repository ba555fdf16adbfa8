"""What a verification found, if it found no mismatch."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    reference: str | None
    """What ran the original. None means that nothing could, and the notes say why."""
    variants: tuple[str, ...]
    inputs: int
    """On how many inputs each variant was compared."""
    error: float
    """The worst, as a share of the largest value of its output."""
    tolerance: float
    notes: tuple[str, ...] = ()
    """What weakens the check."""
    scale: str = "the largest output"
    """What the error is a share of."""

    def __str__(self) -> str:
        if self.reference is None:
            return "NOT verified against the original model"
        return (
            f"{', '.join(self.variants)} verified against {self.reference} on {self.inputs:,} "
            f"input{'s' * (self.inputs != 1)}: worst error {self.error:.2g} of {self.scale} "
            f"(limit {self.tolerance:g})"
        )
