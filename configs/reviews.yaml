# Positive and negative film reviews: the example of docs/training.md.
# Data: 100 reviews written and labelled by a language model; see docs/examples/README.md.
model: sentence-transformers/all-MiniLM-L6-v2
train: docs/examples/reviews.csv
holdout: 0.2
epochs: 4
batch_size: 8
learning_rate: 1e-4
keep_best: true
