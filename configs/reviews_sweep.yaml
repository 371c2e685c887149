# Two learning rates by two seeds, for `tfbert sweep`.
# Data: 100 reviews written and labelled by a language model; see docs/examples/README.md.
model: google/bert_uncased_L-2_H-128_A-2
train: docs/examples/reviews.csv
holdout: 0.2
batch_size: 8
sweep:
  learning_rate: [1e-4, 1e-3]
  seed: [1, 2]
