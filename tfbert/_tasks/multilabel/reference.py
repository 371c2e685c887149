"""A logit for each label, in PyTorch."""

import torch

from tfbert._tasks.classification.reference import ClassifierReference


class MultilabelReference(ClassifierReference):
    label_type = torch.float32
    loss = staticmethod(torch.nn.functional.binary_cross_entropy_with_logits)
