# %% [markdown]
# # LHW-Net: three descriptors and a product

# %% tags=["parameters", "hide-input"]
edition = "demo"
seed = 0

# %% tags=["hide-input"]
import numpy as np

import brainlib as bl
from brainlib.book import Chapter, say

chapter = Chapter(edition, seed, minutes={"demo": 0.2, "standard": 1, "paper": 1})


def scored(dataset: str, pipeline: str, protocol: str) -> str:
    return f"{chapter.published(dataset, pipeline, protocol).accuracy:.1%}"


say(
    "LHW-Net [@lhwnet2026] needs no neural network: it describes a brain MRI picture, a *slice*, in three classic ways, "
    "trains an ordinary classifier on each description, and multiplies their answers. In our "
    "run it gets "
    f"**{scored('nickparvar', 'lhw_net', 'as_published')}** of the test images right in Nickparvar, a public set with three kinds of tumor and healthy slices, and "
    f"**{scored('nickparvar', 'lhw_net_searched', 'as_published')}** once the paper's own grid of "
    "settings is searched. With related images kept apart, "
    f"**{scored('nickparvar', 'lhw_net', 'leak_free')}** and "
    f"**{scored('nickparvar', 'lhw_net_searched', 'leak_free')}** are left."
)

# %% tags=["hide-input"]
# | label: fig-lhw-diagram
# | caption: LHW-Net. Each of three descriptions of a slice has its own classifier.
from brainlib.plots import plot_pipeline

plot_pipeline(
    "a slice, 128 × 128 pixels",
    ["local binary\npatterns (L)", "oriented\ngradients (H)", "wavelets (W)"],
    ["support vectors", "nearest neighbors", "support vectors"],
    "product of the probabilities",
    "the class with the largest product",
)

# %% [markdown]
# This page builds the method. The next ones [run it as the paper does](lhw_net_reproduction.ipynb)
# and [on unseen people](lhw_net_unseen.ipynb). You need scikit-learn's `fit` and `predict`, and
# the [glossary](../docs/glossary.md) has the rest.
#
# ## What the model sees
#
# A *slice* is one flat picture through the head. The task is to name the tumor in it. A *glioma*
# grows inside the brain, a *meningioma* on the membranes around it, and a *pituitary* tumor at its
# base. Two of the paper's sets also have slices with no tumor, and one of them asks only yes or no.

# %%
# | label: fig-lhw-scans
# | caption: Two slices of each tumor type, from Figshare or, in the demo, phantoms. The tumor is outlined here, but LHW-Net never sees an outline.
from brainlib.plots import plot_images, plot_scans

scans = chapter.illustrations()
shown = scans[scans.table.groupby("label").sample(2, random_state=seed).index]
plot_scans(shown, columns=3)

# %% [markdown]
# Every image becomes gray and 128 by 128 pixels. The smaller classes of the training side are then
# filled up with edited copies, until all are equally large. Making such copies is called
# *augmentation*.

# %%
# | label: fig-lhw-augmentation
# | caption: One of those Figshare slices or phantoms, and three copies that are mirrored, turned, scaled and made noisy.
from brainlib.data import Augmentation, resize

size = 128
augmentation = Augmentation(size, flip_x=True, rotation=15, zoom=0.1, noise=10, seed=seed)

example = shown[2]
pixels = resize(example.image(0), size)
copies = {f"copy {n}": augmentation.copies(example, n).image(0) for n in (1, 2, 3)}
plot_images({"slice": pixels, **copies})

# %% [markdown]
# ## Three descriptors
#
# A *descriptor* is a fixed recipe that turns an image into a row of numbers, its *features*.
#
# ### Local binary patterns
#
# LBP describes fine texture. It compares each pixel $g_c$ with $P = 8$ points $g_p$ on a circle
# around it. If the ring switches between darker and brighter at most twice, its code is the number
# of points that are at least as bright as the center:
#
# $$
# \mathrm{LBP} = \sum_{p=0}^{P-1} [\,g_p \ge g_c\,].
# $$
#
# Every other ring gets the code $P + 1$. We read the paper as flattening the image of codes into one row, so
# each feature belongs to one place in the slice.

# %%
# | label: fig-lhw-lbp
# | caption: Local binary patterns of the Figshare slice or phantom. In the middle, light squares are at least as bright as the center. The ring's four diagonal points are interpolated between these pixels.
from brainlib.features import Hog, Lbp, Pixels, Wavelet
from brainlib.plots import plot_hog, plot_lbp, plot_wavelet

lbp = Lbp(size, points=8, radius=1)
tumor_edge = tuple(np.argwhere(resize(example.mask(0), size))[0])
plot_lbp(lbp, pixels, at=tumor_edge)

# %% [markdown]
# ### Histograms of oriented gradients
#
# HOG [@dalal2005] describes shape. It cuts the image into cells of 8 by 8 pixels, and in each cell
# counts which way the edges run. The counts are normalized over blocks of 2 by 2 cells, which
# removes brightness and contrast.

# %%
# | label: fig-lhw-hog
# | caption: Oriented gradients of the Figshare slice or phantom. On the right, each cell's strokes run along its edges.
hog = Hog(size, cell=8, block=2, orientations=9)
plot_hog(hog, pixels, at=tumor_edge)

# %% [markdown]
# ### Wavelets
#
# The `db1` (Haar) wavelet replaces each square of four pixels by their scaled sum and by their
# horizontal, vertical and diagonal differences. Repeating that on the sums gives four levels.

# %%
# | label: fig-lhw-wavelet
# | caption: The wavelet transform of the Figshare slice or phantom. The finest details fill the three large squares, and the coarse image is in the top left corner.
wavelet = Wavelet(size, wavelet="db1", levels=4)
plot_wavelet(wavelet, pixels)

# %% [markdown]
# This transform is orthogonal, like PCA with every component. If all its coefficients are kept
# unscaled, as we keep them, two images are exactly as far apart after it as before. A
# classifier that goes by distances or dot products, as both of LHW-Net's do, cannot tell wavelets
# from raw pixels.

# %%
for name, descriptor in {"pixels": Pixels(size), "wavelets": wavelet}.items():
    a, b = descriptor.transform(shown[:2]).astype(float)
    print(f"distance between two slices, in {name}: {np.linalg.norm(a - b):.1f}")

# %% [markdown]
# ## The idea: multiply the probabilities
#
# Each descriptor $f$ gets a classifier of its own, which gives a probability $P_f(k)$ for each
# class $k$. The answer is the class with the largest product:
#
# $$
# \hat{y} = \arg\max_k \prod_f P_f(k).
# $$
#
# A class wins only if no member rules it out. Here is the whole method, on a sample of the slices.
# A support vector classifier (SVC) draws the widest margin between the classes, and `GramSVC` is
# scikit-learn's, made fast for wide rows. Nearest neighbors (KNN) lets the three most similar
# training slices vote.

# %%
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from brainlib.evaluation import RandomHoldout
from brainlib.pipelines import GramSVC

((train, test),) = RandomHoldout(0.2, seed).folds(scans[:: 1 + len(scans) // 1000])
members = {
    "LBP and SVC": make_pipeline(lbp, GramSVC(kernel="linear", C=1.0)),
    "HOG and KNN": make_pipeline(hog, KNeighborsClassifier(n_neighbors=3)),
    "wavelets and SVC": make_pipeline(wavelet, GramSVC(kernel="linear", C=1.0)),
}
votes = {name: m.fit(train, train.labels).predict_proba(test) for name, m in members.items()}
votes["their product"] = np.prod(list(votes.values()), axis=0)

for name, scores in votes.items():
    answers = np.array(train.classes)[scores.argmax(axis=1)]
    print(f"{name}: {(answers == test.labels).mean():.1%}")

# %% [markdown]
# On a sample this small, the product need not beat its best member. The next page tests that on all
# the images.
#
# The paper tries three classifiers with each descriptor, the third being a random forest (RF), and
# every product of one, two or three such pairs. That makes 63 *combinations*, and the one above is
# its winner.
#
# One case is left open. Three neighbors give most classes a probability of exactly zero, so two
# KNNs that disagree can leave *every* product at zero. We add $10^{-6}$ to each factor, so that the
# stronger vote wins, and settle exact ties by a seeded random draw.

# %%
from brainlib.pipelines import product_rule

split_and_sure = np.array([[[2 / 3, 1 / 3, 0]], [[0, 0, 1]]])
print("plain product:", split_and_sure.prod(axis=0)[0])
print("with a floor: ", product_rule(split_and_sure, lots=np.zeros((1, 3)))[0].round(2))

# %% [markdown]
# ## The library's version
#
# `bl.LHWNet` is this product, with the floor and the augmentation. `assemble()` gives it with its
# parts in sight, and the next pages use that to try the other combinations.

# %%
model = bl.LHWNet(size=size, neighbors=3, C=1.0, seed=seed)
print(model.assemble().fuse)
print(f"{model.fit(train).score(test):.1%}")

# %% tags=["hide-input"]
chapter.finish()
