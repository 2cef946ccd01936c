"""Snorkel's own fit, less the bookkeeping that takes seconds for each few hundred rules."""

import numpy as np
import torch
from snorkel.labeling.model import LabelModel


class LeanLabelModel(LabelModel):
    """Snorkel builds a clique tree pair by pair, though it always takes the rules to be independent."""

    def _create_tree(self) -> None:
        pass

    def _get_augmented_label_matrix(self, L: np.ndarray, higher_order: bool = False) -> np.ndarray:
        return (L[:, :, None] == np.arange(1, self.cardinality + 1)).reshape(len(L), -1).astype(np.float32)

    def _build_mask(self) -> None:
        rule = torch.arange(self.d) // self.cardinality
        self.mask = rule[:, None] != rule

    def _loss_mu(self, l2: float = 0) -> torch.Tensor:
        joint = self.mu @ self.P
        overlaps = (self.O - joint @ self.mu.t()) * self.mask
        coverage = joint.sum(dim=1) - self.O.diagonal()
        pull = torch.as_tensor(l2, dtype=torch.float32).reshape(-1, 1) * (self.mu - self.mu_init)
        return overlaps.square().sum() + coverage.square().sum() + pull.square().sum()
