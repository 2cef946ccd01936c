"""Rough rules for the Wisconsin breast cancer data: the ideas are sound, and the numbers are guesses."""

from typing import Any

from warm_snorkel import soft_labeling_function

ABSTAIN, BENIGN, MALIGNANT = -1, 0, 1
classes = ["benign", "malignant"]


@soft_labeling_function(params={"radius": 13.0})
def large_nuclei(x: Any, radius: float) -> int:
    return MALIGNANT if x.worst_radius > radius else BENIGN


@soft_labeling_function(params={"dents": 0.08})
def dented_outline(x: Any, dents: float) -> int:
    return MALIGNANT if x.worst_concave_points > dents else BENIGN


@soft_labeling_function(params={"texture": 20.0})
def coarse_texture(x: Any, texture: float) -> int:
    return MALIGNANT if x.worst_texture > texture else ABSTAIN


@soft_labeling_function(params={"spread": 20.0})
def uneven_sizes(x: Any, spread: float) -> int:
    return MALIGNANT if x.area_error > spread else ABSTAIN


@soft_labeling_function(params={"area": 450.0, "concavity": 0.04})
def small_and_round(x: Any, area: float, concavity: float) -> int:
    if x.mean_area < area and x.mean_concavity < concavity:
        return BENIGN
    return ABSTAIN


lfs = [large_nuclei, dented_outline, coarse_texture, uneven_sizes, small_and_round]
