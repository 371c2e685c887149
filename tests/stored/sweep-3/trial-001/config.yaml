eval: e
format_version: 3
learning_rate: 0.1
metric: accuracy
model: absent
seed: 42
train: absent.csv
