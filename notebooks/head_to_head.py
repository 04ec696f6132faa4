# %% [markdown]
# # Head to head
#
# ## Overview
#
# The four papers use different data and different splits, so their figures say nothing about which
# method is best. Here every method meets the same slices in the same folds. We ask:
#
# 1. Which method is most accurate on people that it has never seen?
# 2. Would a split by slice, as in the papers, have told us so?
# 3. What is left on another source, can the probabilities be trusted, and what does each cost?
#
# ## Prerequisites
#
# Each method has a chapter: [LHW-Net](lhw_net.ipynb), the [hybrid ensemble](hybrid_ensemble.ipynb),
# the [two-way paper's pair](two_way_detection.ipynb), [cGAN and XGBoost](cgan_xgboost.ipynb), and
# [ours](locate_and_classify.ipynb). [Evaluation](../docs/evaluation.md) defines the protocols and
# the intervals.

# %% tags=["parameters"]
edition = "demo"
seed = 0

# %%
import numpy as np
import pandas as pd

import brainlib as bl
from brainlib.book import Chapter, say

chapter = Chapter(edition, seed, minutes={"demo": 2, "standard": 60})

# %% [markdown]
# ## The data
#
# We use Figshare [@figshare], the only one of the book's sets with true patient IDs. The other source
# is the gliomas and meningiomas of Feltrin [@feltrin], on which nothing is trained or tuned.

# %%
# | label: tbl-h2h-data
# | caption: Slices and people. Feltrin's groups are estimated.
figshare = chapter.load("figshare")
feltrin = chapter.load("feltrin")
feltrin = feltrin[feltrin.labels != "notumor"]
pd.concat({"Figshare": figshare.summary(), "Feltrin": feltrin.summary()})

# %% [markdown]
# ## The methods
#
# **The published scores on this page are those of the first edition's builds.** The hybrid ensemble, the
# U-Net and the cGAN have since become stronger, so a new run will differ.
#
# Each paper's method runs with the settings of its own chapter, and none was tuned for this
# comparison. The exception is the cGAN, which is trained anew for every fold: in the standard
# edition it gets fewer epochs and draws fewer images than in its chapter. The two-way paper has two
# methods, both made to tell tumor from none; here they get three classes.

# %%
from brainlib.pipelines import ARCHITECTURES

wider = [{"filters": (32, 64, 128, 256, 256), "kernel": kernel} for kernel in (3, 5)]
hybrid = chapter.pick(
    demo={
        "network": "mobilenet_v2",
        "cnn_epochs": 1,
        "architectures": [{"filters": (4, 8, 8), "kernel": 3}],
        "mlp_epochs": 4,
    },
    standard={},
    paper={
        "network_size": 224,
        "cnn_epochs": 50,
        "architectures": [*ARCHITECTURES, *wider],
        "search_epochs": 10,
    },
)
unet = chapter.pick(
    demo={"size": 32, "epochs": 1},
    standard={},
    paper={"size": 220, "stride": 1, "epochs": 50},
)
vote = chapter.pick(demo={"filters": 50}, standard={}, paper={})
cgan = chapter.pick(
    demo={"networks": ["mobilenet_v2"], "per_class": 0, "rounds": 5, "bins": 16},
    standard={"per_class": 150, "gan_epochs": 10},
    paper={
        "gan_size": 224,
        "gan_width": 52,
        "gan_epochs": 100,
        "gan_learning_rate": 0.0001,
        "gan_beta_1": 0.9,
        "bins": 256,
    },
)
ours = chapter.pick(demo={"network": "dinov2_small", "size": 56}, standard={}, paper={})

# %% [markdown]
# Two baselines frame them. One always names the most common class. The other is a *linear probe*:
# logistic regression on the mean token of a frozen DINOv2-small [@dinov2].
# [Our method](locate_and_classify.ipynb) also runs without masks, since the others use none.

# %%
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from brainlib.features import Pretrained
from brainlib.pipelines import linear_classifier

frozen = Pretrained("dinov2_small", "pooled", size=ours.get("size", 224))
best, maskless, probe = "Ours, with masks", "Ours, without masks", "Linear probe"
papers = {
    "LHW-Net": bl.LHWNet(seed=seed),
    "Hybrid ensemble": bl.HybridEnsemble(**hybrid, seed=seed),
    "Two-way, U-Net": bl.UNetClassifier(**unet, seed=seed),
    "Two-way, vote": bl.VotingOnCnnFeatures(**vote, seed=seed),
    "cGAN and XGBoost": bl.CganXGBoost(**cgan, seed=seed),
}
methods = {
    "Majority class": DummyClassifier(),
    probe: make_pipeline(frozen, linear_classifier()),
    **papers,
    maskless: bl.LocateAndClassify(**ours, use_masks=False, seed=seed),
    best: bl.LocateAndClassify(**ours, seed=seed),
}

# %% [markdown]
# ## On unseen people
#
# Five folds, with no person on both sides. A person's answer is the mean of their slices'
# probabilities. Two CPU cores cannot train every network at its paper's scale, so each cut stands
# beside the score that it may have lowered.

# %%
from brainlib.evaluation import External, LeakFree, RandomFolds

folds_run = chapter.pick(demo=1, standard=None, paper=None)  # None runs all five
by_person = {
    name: bl.evaluate(method, figshare, LeakFree(5, seed, folds_run))
    for name, method in methods.items()
}

# %% tags=["hide-input"]
# | label: tbl-h2h-people
# | caption: Accuracy on Figshare's unseen people, with 95% intervals.
h, u, g = (papers[name] for name in ("Hybrid ensemble", "Two-way, U-Net", "cGAN and XGBoost"))
cuts = {
    "Hybrid ensemble": f"ViT at {h.network_size} of 224 px; CNN for {h.cnn_epochs} of 50 epochs",
    "Two-way, U-Net": f"{u.size} of 220 px, stride {u.stride}; {u.epochs} of 50 epochs",
    "cGAN and XGBoost": (
        f"a smaller GAN at {g.gan_size} of 224 px for {g.gan_epochs} of 100 epochs; "
        f"{g.per_class} of 1,000 images per class; {g.bins} bins"
    ),
}
pd.DataFrame(
    {
        "per slice": {name: str(result.interval()) for name, result in by_person.items()},
        "per person": {name: str(r.by_person().interval()) for name, r in by_person.items()},
        "cuts": {} if edition == "paper" else cuts,
    }
).fillna("none")

# %% [markdown]
# Two intervals may overlap while one method is still clearly better, because hard people are hard
# for both. A *paired* difference compares the methods on the same slices.

# %%
# | label: tbl-h2h-paired
# | caption: Each row's accuracy minus each column's, per slice, with paired 95% intervals.
from brainlib.evaluation import paired_difference

leader = max(papers, key=lambda name: by_person[name].accuracy)
differences = {
    rival: {name: paired_difference(by_person[name], by_person[rival]) for name in methods}
    for rival in (leader, probe, best)
}
pd.DataFrame(
    {
        f"minus {rival}": {name: "" if name == rival else d.points() for name, d in column.items()}
        for rival, column in differences.items()
    }
)

# %% [markdown]
# Other folds would give other numbers. For the cheap methods we deal the people into folds three
# times.

# %%
# | label: tbl-h2h-seeds
# | caption: Accuracy per slice under three seeds for the folds.
cheap = ["Majority class", probe, "LHW-Net"]
reseeded = pd.DataFrame(
    {
        f"seed {other}": [
            bl.evaluate(methods[name], figshare, LeakFree(5, other, folds_run)).accuracy
            for name in cheap
        ]
        for other in range(seed, seed + 3)
    },
    index=cheap,
)
spread = 100 * np.ptp(reseeded.to_numpy(), axis=1)
reseeded.map("{:.1%}".format).assign(range=[f"{points:.1f} points" for points in spread])

# %% [markdown]
# ## By slice, by person, and on another source
#
# *By slice* tests a random fifth of the slices, whose people are nearly all in training too. *By
# person* is the five folds above. *On another source* trains on all of Figshare and tests on Feltrin,
# where an answer of pituitary is always wrong. All three are scored per slice.

# %%
# | label: fig-h2h-three
# | caption: Accuracy per slice under three protocols. Feltrin has two classes and Figshare three.
from brainlib.plots import plot_scores

by_slice = {n: bl.evaluate(m, figshare, RandomFolds(5, seed, run=1)) for n, m in methods.items()}
elsewhere = {n: bl.evaluate(m, figshare, External(feltrin)) for n, m in methods.items()}
protocols = {"by slice": by_slice, "by person": by_person, "on another source": elsewhere}
plot_scores(protocols)

# %% tags=["hide-input"]
# | label: tbl-h2h-three
# | caption: The same accuracies, and the balanced accuracy on Feltrin, where a guess between its two classes gets 50%.
accuracies = pd.DataFrame(
    {
        protocol: {n: r.accuracy for n, r in results.items()}
        for protocol, results in protocols.items()
    }
)
lost = 100 * (accuracies["by slice"] - accuracies["by person"])
accuracies.map("{:.1%}".format).assign(
    **{"there, balanced": [str(r.interval("balanced_accuracy")) for r in elsewhere.values()]}
)

# %% tags=["hide-input"]
astray = pd.Series(
    {n: elsewhere[n].predictions["predicted"].eq("pituitary").mean() for n in papers}
)
say(
    "A method can fall below a guess on Feltrin by naming the class that is not there. The papers' "
    f"methods call {astray.min():.0%} to {astray.max():.0%} of its slices pituitary, "
    f"{astray.idxmax()} the most."
)

# %% [markdown]
# ## Can the probabilities be trusted?
#
# The *calibration error* is the mean gap between confidence and accuracy, over tenths of confidence.
# The *Brier score*, from 0 to 2, is the mean squared distance between the probabilities and the
# truth, so it rewards being right as well. Lower is better for both.

# %%
# | label: tbl-h2h-calibration
# | caption: Calibration error in points, and Brier score.
from brainlib.evaluation import brier_score, calibration_error

pd.DataFrame(
    {
        (where, measure): {name: score(result) for name, result in results.items()}
        for where, results in {"Figshare, by person": by_person, "Feltrin": elsewhere}.items()
        for measure, score in {
            "calibration error": lambda result: round(100 * calibration_error(result), 1),
            "Brier score": lambda result: round(brier_score(result), 3),
        }.items()
    }
)

# %%
# | label: fig-h2h-confidence
# | caption: On Figshare's unseen people. Left, calibration; the gray line is perfect. Right, accuracy on the most confident slices.
from brainlib.plots import plot_confidence

plot_confidence({name: by_person[name] for name in (best, probe, leader)})

# %% [markdown]
# ## What each costs
#
# The folds above share cached features, so their times would mislead. Instead each method starts
# from an empty cache, fits on a small sample, and predicts other slices from their files. We count
# processor time, summed over the cores. Fitting includes loading any network that is not loaded yet,
# so it grows more slowly than the number of slices.

# %%
# | label: tbl-h2h-time
# | caption: Processor time with no features cached.
from brainlib.benchmarks import Bench, fit_and_predict, hardware

train, test = LeakFree(5, seed).folds(figshare)[0]
train, test = train[:: chapter.pick(demo=5, standard=12, paper=12)], test[::12]
timed = chapter.pick(demo=[*cheap, best], standard=list(methods), paper=list(methods))
costs = {
    n: Bench(in_process=True).cost(fit_and_predict, methods[n], train, test).value for n in timed
}
pd.DataFrame(
    {
        f"fit on {len(train)} slices, s": {n: fit.cpu_seconds for n, (fit, _) in costs.items()},
        "predict, ms per slice": {
            n: 1000 * predict.cpu_seconds / (len(test) - 1) for n, (_, predict) in costs.items()
        },
    }
).round().astype(int)

# %% tags=["hide-input"]
say(f"Measured once each, on {hardware()}.")

# %% [markdown]
# ## Limits
#
# - Three methods run below their papers' scale, and might do better at full scale.
# - Our method was designed on Figshare, on the training people of the first fold. Of the others, only
#   the cGAN's layers and its region rule were chosen on Figshare's images. Feltrin is equally new to all.
# - Our method and the probe owe much to DINOv2, a newer network than those in the papers.
# - Each network was trained once per fold. The intervals cover the choice of people, not the luck of
#   training, and are not adjusted for the number of comparisons.
# - Feltrin is one source, with few people.
#
# ## Summary


# %% tags=["hide-input"]
def ranking(results: dict[str, bl.Result]) -> str:
    return " > ".join(sorted(papers, key=lambda name: -results[name].accuracy))


close = [n for n in papers if n != leader and differences[leader][n].high >= 0]
traveled = accuracies.loc[list(papers), "on another source"]
gaps = [100 * calibration_error(by_person[name]) for name in papers]
slowest = max(costs, key=lambda name: costs[name][1].cpu_seconds)
say(
    f"- On unseen people the best of the papers' methods is **{leader}**, at "
    f"{by_person[leader].accuracy:.1%}. Not clearly behind it: {'; '.join(close) or 'none'}. "
    "It differs from a plain linear probe by "
    f"{differences[probe][leader].points()}.\n"
    f"- Our method gets **{by_person[best].accuracy:.1%}**, and {by_person[maskless].accuracy:.1%} "
    f"without masks. Against {leader}, that is {differences[leader][best].points()} and "
    f"{differences[leader][maskless].points()}.\n"
    f"- A split by slice changes the papers' methods by {lost[list(papers)].min():+.1f} to "
    f"{lost[list(papers)].max():+.1f} points, and ours by {lost[best]:+.1f}. It would rank them: "
    f"{ranking(by_slice)}. By person the order is: {ranking(by_person)}.\n"
    f"- On Feltrin the papers' methods get {traveled.min():.1%} to {traveled.max():.1%}, and ours "
    f"{elsewhere[best].accuracy:.1%}. Always naming the most common class gets "
    f"{elsewhere['Majority class'].accuracy:.1%}.\n"
    f"- On unseen people, the confidence of the papers' methods is off by {min(gaps):.1f} to "
    f"{max(gaps):.1f} points, and ours by {100 * calibration_error(by_person[best]):.1f}. On Feltrin "
    f"ours is off by {100 * calibration_error(elsewhere[best]):.1f}.\n"
    f"- The slowest to predict: {slowest} (@tbl-h2h-time)."
)

# %% [markdown]
# The chapters of LHW-Net and of our method save their own predictions for these folds.

# %%
files = {
    "Majority class": "majority_class",
    probe: "linear_probe",
    "Hybrid ensemble": "hybrid_ensemble",
    "Two-way, U-Net": "unet_classifier",
    "Two-way, vote": "voting_on_cnn_features",
    "cGAN and XGBoost": "cgan_xgboost",
}
for name, file in files.items():
    chapter.save(by_person[name], "figshare", file)
files |= {"LHW-Net": "lhw_net", maskless: "locate_and_classify_without_masks"}
for name, file in files.items():
    chapter.save(elsewhere[name], "feltrin", f"{file}_from_figshare")
chapter.finish()
