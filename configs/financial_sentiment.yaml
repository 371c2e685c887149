# Sentiment in financial news: positive, negative or neutral.
# Data: Financial PhraseBank (Malo, Sinha et al. 2014, CC BY-NC-SA 3.0), either its
# Sentences_50Agree.txt (sentence@label) or Kaggle's all-data.csv (label,sentence).
model: google-bert/bert-base-uncased
train: data/financial_phrasebank/train.txt
max_length: 128
batch_size: 32
