# English to German, from two line-aligned files.
# Data: Multi30k (Elliott et al. 2016, for non-commercial research).
model: google-t5/t5-small
train: data/multi30k/train.en,data/multi30k/train.de
prefix: "translate English to German:"
holdout: 0.02
metric: bleu
epochs: 1
