# RTE: entailment.
# Data: the RTE download at gluebenchmark.com/tasks (the PASCAL and TAC RTE challenges).
model: google-bert/bert-base-cased
train: data/rte/train.tsv
eval: data/rte/dev.tsv
text: [sentence1, sentence2]
label: label
quoting: "off"
metric: accuracy
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
