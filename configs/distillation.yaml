# A two-layer BERT learns from a DistilBERT. Add more texts with --unlabelled.
# Data: SST-2 (Socher et al. 2013), as GLUE has it.
model: google/bert_uncased_L-2_H-128_A-2
teacher: distilbert/distilbert-base-uncased-finetuned-sst-2-english
train: data/sst2/train.tsv
eval: data/sst2/dev.tsv
