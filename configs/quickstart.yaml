# Emotions in Reddit comments: 28 labels, any number for each text.
# Data: a sample of GoEmotions (Demszky et al. 2020, CC BY 4.0) that comes inside the package.
model: sentence-transformers/all-MiniLM-L6-v2
train: sample:goemotions/train.tsv
eval: sample:goemotions/dev.tsv
label_names: sample:goemotions/labels.txt
epochs: 2
batch_size: 16
learning_rate: 2e-4
prior_bias: true
