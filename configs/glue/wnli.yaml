# WNLI: what a pronoun refers to.
# Data: the WNLI download at gluebenchmark.com/tasks (Levesque et al. 2012).
model: google-bert/bert-base-cased
train: data/wnli/train.tsv
eval: data/wnli/dev.tsv
text: [sentence1, sentence2]
label: label
quoting: "off"
metric: accuracy
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 5
