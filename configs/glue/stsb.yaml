# STS-B: how alike two sentences are, from 0 to 5.
# Data: the STS-B download at gluebenchmark.com/tasks (Cer et al. 2017).
model: google-bert/bert-base-cased
train: data/stsb/train.tsv
eval: data/stsb/dev.tsv
text: [sentence1, sentence2]
label: score
quoting: "off"
metric: pearson
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
