# Tweet sentiment: 0 is negative and 4 positive. The labels come from emoticons.
# Data: training.1600000.processed.noemoticon.csv of Sentiment140 (Go, Bhayani and Huang 2009),
# also on Kaggle. It has no header, and its id and date columns give the label away.
model: FacebookAI/roberta-base
train: data/sentiment140/train.csv
text: 5
label: 0
max_length: 128
batch_size: 64
