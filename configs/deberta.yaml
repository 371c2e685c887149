# Entailment with DeBERTa-v3, from a checkpoint that has learned it already.
# Data: RTE (Dagan et al. 2006, and later challenges), as GLUE has it.
model: MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33
train: data/rte/train.tsv
eval: data/rte/dev.tsv
max_length: 256
batch_size: 16
epochs: 1
