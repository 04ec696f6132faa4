"""Who is who: joining people who share an image, and names that give nobody away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from brainlib.data.groups.find import find_groups, find_links
from brainlib.data.groups.measure import digests
from brainlib.data.groups.rule import EDITED_COPY, EXACT_COPY
from brainlib.data.scans import Scans

COPIES = [EXACT_COPY, EDITED_COPY]


def leak_proof(scans: Scans) -> Scans:
    """Groups for splitting: known patients, joined where one's image is a copy of another's.

    Mere likeness never joins two patients, since scans that are aligned to an atlas all look alike.
    """
    if scans.table["group"].isna().any():
        return scans.with_groups(find_groups(scans), estimated=True)
    people = DisjointSet(scans.groups)
    links = find_links(scans)
    for first, second in links.loc[links["kind"].isin(COPIES), ["first", "second"]].to_numpy():
        pair = scans.groups[[first, second]]
        if not people.connected(*pair) and np.ptp(scans.image(first)):  # all blanks are alike
            people.merge(*pair)
    return scans.with_groups([people[name] for name in scans.groups], estimated=False)


def with_people(scans: Scans) -> Scans:
    """Groups for answering: two known patients stay two, and only the rest are estimated."""
    unknown, groups = scans.table["group"].isna().to_numpy(), scans.groups.astype(object)
    if unknown.any():
        groups[unknown] = find_groups(scans[unknown])
    return scans.with_groups(groups, estimated=bool(unknown.any()))


def pseudonymized(scans: Scans) -> Scans:
    """The same rows, with numbers for ids, groups and volumes, and no other text from a path.

    People are numbered by their images' content, so not even the order of their names shows.
    """
    table = scans.table
    rank = pd.Series(digests(scans)).groupby(scans.groups).min().sort_values(kind="stable")
    person = rank.index.get_indexer(scans.groups)
    image = np.argsort(np.argsort(person, kind="stable"))
    hidden = table[table.columns.intersection(["label", "split", "slice", "chosen_by"])].assign(
        id=numbered("scan", image),
        group=numbered("group" if scans.groups_estimated else "person", person),
    )
    if "volume" in table:
        hidden["volume"] = hidden["id"].groupby(table["volume"]).transform("first")
    return Scans(hidden, scans.sources, groups_estimated=scans.groups_estimated)


def numbered(kind: str, positions: Sequence[int] | np.ndarray) -> list[str]:
    digits = max(3, len(str(len(positions))))
    return [f"{kind}-{position + 1:0{digits}d}" for position in positions]
