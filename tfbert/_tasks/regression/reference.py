"""Numbers for whole texts, in PyTorch."""

import torch

from tfbert._tasks.classification.reference import ClassifierReference


class RegressorReference(ClassifierReference):
    label_type = torch.float32
    loss = staticmethod(torch.nn.functional.mse_loss)
