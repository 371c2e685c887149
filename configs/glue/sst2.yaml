# SST-2: sentiment in film reviews.
# Data: the SST-2 download at gluebenchmark.com/tasks (Socher et al. 2013).
model: google-bert/bert-base-cased
train: data/sst2/train.tsv
eval: data/sst2/dev.tsv
text: sentence
label: label
quoting: "off"
metric: accuracy
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
