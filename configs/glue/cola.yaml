# CoLA: whether a sentence is grammatical.
# Data: the CoLA download at gluebenchmark.com/tasks (Warstadt et al. 2019).
model: google-bert/bert-base-cased
train: data/cola/train.tsv
eval: data/cola/dev.tsv
text: 3
label: 1
quoting: "off"
metric: mcc
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
