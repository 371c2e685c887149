# MRPC: whether two sentences say the same.
# Data: the MRPC download at gluebenchmark.com/tasks (Dolan and Brockett 2005).
model: google-bert/bert-base-cased
train: data/mrpc/train.tsv
eval: data/mrpc/dev.tsv
text: ["#1 String", "#2 String"]
label: Quality
quoting: "off"
metric: accuracy
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 5
