# Adapt BERT to financial news by masked language modelling. The files' labels are not used.
# Data: Financial PhraseBank (Malo, Sinha et al. 2014, CC BY-NC-SA 3.0).
model: google-bert/bert-base-uncased
train: data/financial_phrasebank/train.txt
eval: data/financial_phrasebank/dev.txt
task: mlm
max_length: 128
