# QNLI: whether a sentence answers a question.
# Data: the QNLI download at gluebenchmark.com/tasks (Rajpurkar et al. 2016).
model: google-bert/bert-base-cased
train: data/qnli/train.tsv
eval: data/qnli/dev.tsv
text: [question, sentence]
label: label
quoting: "off"
metric: accuracy
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
