"""Progress bars on standard error."""

from collections.abc import Iterable, Iterator


def track[Item](
    items: Iterable[Item], description: str, show: bool | int, total: int | None = None
) -> Iterator[Item]:
    """Yield `items`, with a progress bar if `show`."""
    if not show:
        yield from items
        return
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    yield from progress.track(items, escape(description), total, console=Console(stderr=True))
