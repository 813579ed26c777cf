"""Whose side does each model take where the robust-feature and the non-robust-feature model disagree?

python recipes/analyses/sides.py runs/style-sides
"""

import sys

import pandas as pd

from aca_lightning.runs.folder import RunFolder


def sides(predictions):
    """For an (image, model) table: the % of its rows on which each other model agrees with R, and with NR."""
    others = predictions.drop(columns=["R", "NR"])
    shares = {f"with {side}": 100 * others.eq(predictions[side], axis=0).mean() for side in ("R", "NR")}
    return pd.DataFrame(shares).round(1)


def main(folder):
    records = RunFolder(folder).records()
    clean, attacked = (
        records.pivot(index="id", columns="victim", values=v) for v in ("clean_prediction", "prediction")
    )
    goals = records.groupby("id").first()
    split = attacked.R.eq(goals.label) & attacked.NR.eq(goals.target)
    cases = {"Attacked: R sees the label, NR the target": attacked[split], "Clean": clean[clean.R != clean.NR]}
    for title, predictions in cases.items():
        print(f"\n{title}; n = {len(predictions)} of {len(goals)}\n{sides(predictions)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
