"""This has a bug on purpose: one that is too large for the repair templates, and small enough for a small model."""


def median(values: list[float]) -> float:
    """The middle value, or the mean of the two middle values."""
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
