# MNLI: entailment across genres.
# Data: the MNLI download at gluebenchmark.com/tasks (Williams et al. 2018).
model: google-bert/bert-base-cased
train: data/mnli/train.tsv
eval: data/mnli/dev_matched.tsv
text: [sentence1, sentence2]
label: gold_label
quoting: "off"
metric: accuracy
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
