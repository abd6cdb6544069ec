"""A clustering as a notebook shows it."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ._clustering import Clustering

_MOST_CLUSTERS = 20


def as_html(clustering: Clustering) -> str:
    """A table of the largest clusters. All text is escaped, as column names are the user's."""
    table, clusters = clustering._summary(), clustering.clusters
    shown = np.sort(np.argsort(-table["size"], kind="stable")[:_MOST_CLUSTERS])
    columns = {
        name: [
            format(value, ",d" if values.dtype.kind == "i" else ".4g") for value in values[shown]
        ]
        for name, values in table.items()
    }
    nodes = [clusters[label] for label in shown.tolist()]
    if nodes and nodes[0].dimensionality is not None:
        columns["dimensionality"] = [str(node.dimensionality) for node in nodes]
    if nodes and nodes[0].axes is not None:
        columns["axes"] = [", ".join(map(str, node.axes or ())) for node in nodes]

    def line(tag: str, cells: tuple[str, ...]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    caption = repr(clustering)[1:-1]
    if len(shown) < len(clusters):
        caption += f". These are the largest {len(shown)}."
    body = "".join(line("td", cells) for cells in zip(*columns.values(), strict=True))
    return (
        f"<p>{escape(caption)}</p><table><thead>{line('th', tuple(columns))}</thead>"
        f"<tbody>{body}</tbody></table>"
    )
