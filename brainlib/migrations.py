"""Model files of earlier formats, brought to today's before anything in them is rebuilt."""

from typing import Any

# Format 1 named our code by its module. Format 2 has the bare names, and these have changed.
MODULES = ("brainlib.features.", "brainlib.pipelines.", "brainlib.data.augment.")
RENAMED = {
    "Copies": "AugmentedCopies",
    "Coverage": "MaskCoverage",
    "Enlarged": "FeatureClassifier",
    "Familiarity": "NoveltyDetector",
    "Look": "AttentionPooling",
    "Patches": "PatchTokens",
    "Sight": "PooledTokens",
    "Synthesis": "GanOversampler",
    "Tokens": "QuantileTokens",
    "Trained": "TrainedNetwork",
    "unet": "build_unet",
}
ATTRIBUTES = {
    "FeatureClassifier": {"enlarger": "oversampler"},
    "HybridEnsemble": {"fusion_": "model_"},
    "LHWNet": {"fusion_": "model_"},
    "LocateAndClassify": {"looks_": "poolings_", "familiarity_": "novelty_"},
    "UNetClassifier": {"network_": "model_"},
    "VotingOnCnnFeatures": {"voting_": "model_"},
}
# What format 1 computed in bfloat16 on a processor that has it. Its models go on doing so.
ROUNDED = {"vgg16": ("pooled", "logits"), "resnet50": ("logits",)}
ROUNDED |= dict.fromkeys(["vit_base", "dinov2_small"], ("pooled",))
ALWAYS_ROUNDED = {"AttentionPooling", "PatchTokens", "LocateAndClassify"}


def from_format_1(node: Any) -> Any:
    """The tree of a file's `model.json`, as format 2 has it."""
    if isinstance(node, list):
        return [from_format_1(child) for child in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "code":
        return {kind: _renamed(content)}
    content = from_format_1(content)
    if kind != "object":
        return {kind: content}
    name, state = _renamed(content[0]), content[1]["dict"]
    ours = name.removeprefix("brainlib.")
    state = {ATTRIBUTES.get(ours, {}).get(key, key): value for key, value in state}
    if ours in ALWAYS_ROUNDED:
        state["exact"] = False
    elif ours == "Pretrained":
        rounded = state["output"] in ROUNDED.get(state["network"], ())
        state["exact"] = state.get("exact", False) or not rounded
    elif ours == "UNetClassifier":
        state["encoder"] = None
    elif ours == "HybridEnsemble":
        state["flatten"] = False
    elif ours == "Cgan":
        state["sees_images"] = False
    elif ours == "CganXGBoost":
        state["gan_sees_images"] = False
        (networks,) = state["networks"].values()
        state["rounded_"] = {"list": [n for n in networks if "logits" in ROUNDED.get(n, ())]}
    return {kind: [name, {"dict": list(state.items())}]}


def _renamed(name: str) -> str:
    bare = name.rpartition(".")[2]
    return f"brainlib.{RENAMED.get(bare, bare)}" if name.startswith(MODULES) else name
