# QQP: whether two questions are one.
# Data: the QQP download at gluebenchmark.com/tasks (Quora 2017).
model: google-bert/bert-base-cased
train: data/qqp/train.tsv
eval: data/qqp/dev.tsv
text: [question1, question2]
label: is_duplicate
quoting: "off"
metric: accuracy
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
