"""Speed targets, and what became of each."""

import pandas as pd

VERDICTS = {True: "met", False: "missed", None: "not shown"}


class Targets:
    def __init__(self) -> None:
        self._rows: dict[str, tuple[str, str, str]] = {}

    def judge(self, target: str, measured: str, met: bool | None, why: str) -> None:
        """`met` is None if the measurement cannot tell. `why` explains any verdict but "met"."""
        self._rows[target] = measured, VERDICTS[None if met is None else bool(met)], why

    def table(self) -> pd.DataFrame:
        rows = {target: row[:2] for target, row in self._rows.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["measured", "verdict"])

    def summary(self) -> str:
        """Markdown that gives the reason for every target that was not met."""
        counts = self.table()["verdict"].value_counts()
        tally = ", ".join(f"{counts[name]} {name}" for name in VERDICTS.values() if name in counts)
        reasons = [
            f"- **{verdict.capitalize()}: {target}.** {why}"
            for target, (_, verdict, why) in self._rows.items()
            if verdict != VERDICTS[True]
        ]
        return "\n".join([f"Of {len(self._rows)} targets: {tally}.", "", *reasons])
