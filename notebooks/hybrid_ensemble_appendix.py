# %% [markdown]
# # The hybrid ensemble: tables and departures
#
# The full tables behind the [hybrid ensemble](hybrid_ensemble.ipynb), a verdict on each of the
# paper's claims, and every place where we had to choose.

# %% tags=["parameters"]
edition = "demo"
seed = 0
data = ""  # a folder or a public set, in place of the paper's data
out = ""  # where runs with other parameters go; by default _build/runs
network_size = None  # these three default to the edition's: 112, 50 and 30 in the published book
cnn_epochs = None
mlp_epochs = None

# %% tags=["hide-input"]
import pandas as pd

import brainlib as bl
from brainlib.book import Chapter, say
from brainlib.evaluation import LeakFree, RandomFolds
from brainlib.pipelines import HYBRID_EDITIONS, OWN_MLP

chapter = Chapter(edition, seed, {"demo": 1, "standard": 45}, data=data, out=out)
given = {"network_size": network_size, "cnn_epochs": cnn_epochs, "mlp_epochs": mlp_epochs}
method = bl.HybridEnsemble(**chapter.settings(given, **HYBRID_EDITIONS), seed=seed)
scans = chapter.own or chapter.load("nickparvar")
folds_run = chapter.pick(demo=1, standard=None, paper=None)  # None runs all five

ablating = method.assemble().set_params(ablate=True)
published = bl.evaluate(ablating, scans, RandomFolds(5, seed, folds_run))
leak_free = bl.evaluate(method, scans, LeakFree(5, seed, folds_run))
protocols = {"as published": published, "leak-free": leak_free}

# %% [markdown]
# ## Verdicts
#
# [Evaluation](../docs/evaluation.md#verdicts) has the rules. Sensitivity and specificity are
# averaged evenly over the classes. The paper's networks cannot be rebuilt exactly, so where ours
# exceed its figures, they are simply other networks.

# %% tags=["hide-input"]
# | label: tbl-hybrid-ablation
# | caption: The paper's Table 3 beside ours, with 95% intervals and a verdict on each figure.
from brainlib.evaluation import claims_table, comparisons_table, load_claims, paired_difference

singles, pairs = ["texture", "CNN", "ViT"], ["texture + CNN", "CNN + ViT", "texture + ViT"]
results = {name: published.variants[name] for name in [*singles, OWN_MLP, *pairs]}
results["all three"] = published
endings = {"accuracy": "", "sensitivity": ", sensitivity", "specificity": ", specificity"}

claims = load_claims("hybrid_ensemble")
own_mlp = claims[claims.index.str.match("CNN(,|$)")].rename(
    lambda name: name.replace("CNN", OWN_MLP)
)
measured = {
    name + ending: (result, leak_free if result is published else None)
    for name, result in results.items()
    for ending in endings.values()
}
cut = chapter.edition != "paper"
verdicts = claims_table(pd.concat([claims, own_mlp]), measured, cut)
table_3 = verdicts.replace({r" \(Table 3\)": "", ", estimated groups": ""}, regex=True)
table_3.set_axis(pd.MultiIndex.from_product([list(results), list(endings)]))

# %% [markdown]
# Where a claim in words has several rivals, the strongest one counts. Against the other branches, the CNN is
# scored through its own MLP, as the paper's Section 4 describes it. The last row is an observation
# from the paper's table, in which adding the CNN to the ViT costs almost four points. Weighting is
# judged in @tbl-hybrid-seeds.


# %% tags=["hide-input"]
# | label: tbl-hybrid-words
# | caption: The paper's claims in words, as published, with paired 95% intervals. Each network was trained once, so a difference under two points is undecided.
def lead(name: str, rivals: list[str]) -> tuple:
    return min(paired_difference(results[name], results[rival]) for rival in rivals)


differences = {
    "all three beat every pair": lead("all three", pairs),
    "ViT is the best branch": lead("ViT", ["texture", OWN_MLP]),
    "texture beats the CNN": lead("texture", [OWN_MLP]),
    "texture + ViT is the best pair": lead("texture + ViT", ["texture + CNN", "CNN + ViT"]),
    "adding the ViT helps texture": lead("texture + ViT", ["texture"]),
    "adding the ViT helps the CNN": lead("CNN + ViT", ["CNN"]),
    "ViT alone beats CNN + ViT": lead("ViT", ["CNN + ViT"]),
}
words = comparisons_table(differences, networks=True, cut=cut)
words

# %% tags=["hide-input"]
# | label: fig-hybrid-confusions
# | caption: Confusion matrices as published, for glioma, meningioma, no tumor (none) and pituitary. Compare the paper's Figures 4 and 5.
from brainlib.plots import plot_confusions, plot_learning_curves, plot_roc_curves

shown = {name: results[name] for name in [*singles, "all three"]}
plot_confusions(shown, columns=2)

# %% tags=["hide-input"]
# | label: fig-hybrid-roc
# | caption: ROC curves as published, of each class against the rest, with the area under each.
plot_roc_curves(shown, columns=2)

# %% [markdown]
# ## What the training did
#
# Training scores are taken on augmented images with dropout switched on, and validation scores on
# the original images.

# %% tags=["hide-input"]
# | label: fig-hybrid-cnn-curves
# | caption: Loss and accuracy of the CNN by epoch, with one dotted training line and one solid validation line per fold.
reports = {name: result.reports for name, result in protocols.items()}
plot_learning_curves({p: [r["CNN"]["history"] for r in folds] for p, folds in reports.items()})

# %% tags=["hide-input"]
# | label: fig-hybrid-mlp-curves
# | caption: Learning curves of the final MLP, one per fold, by pass over the images and their copies. It trains on the whole training side, so it has no validation curve.
plot_learning_curves({p: [r["history"] for r in folds] for p, folds in reports.items()})

# %% tags=["hide-input"]
# | label: tbl-hybrid-weights
# | caption: What each fold chose: the filters of the CNN's last block, and each branch's weight w, from its accuracy P on the held-out fifth.
choices = {
    (name, f"fold {fold + 1}"): {
        ("CNN", "filters"): method.architectures[report["CNN"]["chosen"]]["filters"][-1],
        **{("P", branch): f"{p:.1%}" for branch, p in report["accuracies"].items()},
        **{("w", branch): f"{w:.3f}" for branch, w in report["weights"].items()},
    }
    for name, folds in reports.items()
    for fold, report in enumerate(folds)
}
pd.DataFrame(choices).T

# %% [markdown]
# ## Time
#
# The paper reports 60 ± 0.29 s for testing from end to end on a workstation with a GPU, without
# saying for how many images. Most of our time goes to the frozen network.

# %% tags=["hide-input"]
import time

vit = ablating.branches["ViT"]
batch = [vit.prepare(source) for source in scans.sources[:32]]
vit.describe_batch(batch[:1])  # loads the network
started = time.process_time()
vit.describe_batch(batch)
seconds = (time.process_time() - started) / len(batch)
say(
    f"It takes {1000 * seconds:.0f} ms of processor time per image, or {seconds * len(scans) / 5:.0f} s "
    "for one test fold. [Head to head](head_to_head.ipynb) times whole methods."
)

# %% [markdown]
# ## The literature that the paper compares with
#
# These figures are quoted from the paper's Table 4, and we have checked none of them. Most come from
# other data sets, and all from other splits, so they are no ranking, and the paper grants that the comparison is not
# ideal. Its text gives 98% for Deepak and Ameer, says that Arumugam et al. tell only tumor from
# none, and describes Chaki et al.'s first set with Nickparvar's very counts.
#
# | Method | Data | Accuracy | Sensitivity | Specificity |
# | --- | --- | --- | --- | --- |
# | Rathi and Palani | Figshare | 83.00% | 88.00% | 80.00% |
# | Kumar et al. | Figshare | 95.23% | | |
# | Ismael and Abdel-Qader | Figshare | 91.9% | | |
# | Deepak and Ameer | Figshare | 97.12% | | |
# | Swati et al. | Figshare | 94.82% | 93.00% | 94.60% |
# | Gumaei et al. | Figshare | 94.23% | | |
# | Anaraki et al. | Figshare and four others | 94.20% | | |
# | Sahoo et al. | Figshare | 98.85% | | |
# | Chaki et al. | Two sets | 97.5% | | |
# | Arumugam et al. | Figshare and two others | 98.56% | 98.64% | 98.45% |
#
# ## Where we depart from the paper
#
# The standard edition uses every image, all five folds and the paper's epochs. To fit on two CPU
# cores it cuts:
#
# | Setting | The `paper` edition | Standard edition |
# | --- | --- | --- |
# | The search for the CNN | Four candidates, for 10 epochs | The two small ones, for 2 epochs |
# | Numbers in the CNN and the ViT | float32 | bfloat16, on a processor that has it |
# | Seeds for the test of the weights | Three, on five folds | Three, on two |
#
# Both run the ablations as published only. Where the paper's text is silent or cannot be followed, we chose:
#
# | The paper | This book |
# | --- | --- |
# | Converts to RGB and scales to 0..1 | The scans are gray, so the CNN takes one channel in 0..1. The ViT gets three, in the range that it was trained on. Texture uses the 256 levels |
# | Rotates by "15%" | Up to 15 degrees |
# | Trains its MLP for 30 epochs, on augmented images | 15 passes over each training image and one fixed copy of it. That is as many steps, and frozen features are computed once. The CNN gets new edits in each epoch, made after pooling |
# | Gives no pooling window | 2 by 2 |
# | Gives no LBP settings | Eight neighbors at radius 1, and a histogram of all 256 codes |
# | Reduces the CNN's learning rate "by default" | The CNN's is halved after five epochs without a new lowest validation loss. The fusion MLP's rises briefly and then falls to zero, which is our own addition |
# | Describes a ViT of 20 layers, 3,072 hidden dimensions and 12 heads | ViT-B/16, frozen. It has 12 heads, feed-forward layers of 3,072 units and tokens of 768 numbers, in 12 layers. We know of no released one with 20. Its images are resized straight to 112 px, and its learned grid of positions is resized to fit |
# | Gives three dense layers, and no widths | Two hidden ones and the output: 256 and 128 units on top of the CNN, and 128 and 64 for fusion |
# | Does not say how features are scaled | Standardized on the training rows and clipped at five deviations. Each branch is then scaled to the same total variance, and weighted |
# | Names no validation data, and none for the weights | A fifth of the training side. The CNN's convolutions are trained on the rest, and the final MLP on all of it |
# | Does not say how its folds are dealt | At random within each class |
# | Tests on a private cohort | Feltrin |
#
# ## Limits
#
# - Trial runs scored lower on the first as-published fold. We then settled the widths, the scaling
#   and the learning rates on that fold's inner validation images. The scaling mattered most: on those
#   images it took a trial from 96.0% to 97.7%. Other folds test on them, so our scores may be
#   slightly optimistic.
# - Apart from @tbl-hybrid-seeds, every network is trained once per fold.
# - Feltrin is one other source, in a copy that was shrunk and compressed, and with no pituitary tumors.

# %% tags=["hide-input"]
chapter.save_verdicts(
    "hybrid_ensemble_appendix", {"tbl-hybrid-ablation": verdicts, "tbl-hybrid-words": words}
)
chapter.finish()
