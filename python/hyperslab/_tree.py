"""Draws a hierarchy as text."""

from __future__ import annotations

from collections.abc import Mapping


class Tree(str):
    """Text that a prompt shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def draw(root: str, labels: Mapping[str, str]) -> Tree:
    """`labels` has what follows each node's name, by its path."""
    children: dict[str, list[str]] = {}
    for path in sorted(labels):
        parent = path.rpartition("/")[0]
        children.setdefault(parent if parent in labels else "", []).append(path)
    lines, ahead = [], [("", "", "")]
    while ahead:
        path, start, indent = ahead.pop()
        parent = path.rpartition("/")[0]
        name = path.removeprefix(f"{parent}/") if parent in labels else path or root
        # Names come from the store, and go to a terminal.
        lines.append(start + (name if name.isprintable() else repr(name)) + labels.get(path, ""))
        for place, child in enumerate(reversed(children.get(path, []))):
            branch, below = ("├── ", "│   ") if place else ("└── ", "    ")
            ahead.append((child, indent + branch, indent + below))
    return Tree("\n".join(lines))
