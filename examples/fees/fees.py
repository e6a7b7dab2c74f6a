"""This has a bug on purpose, for `switchback fix` to find."""


def shipping(total: int) -> int:
    """Orders of 50 or more are shipped for free."""
    if total > 50:
        return 0
    return 5
