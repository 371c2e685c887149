# The three ways to read a long text, for `tfbert sweep`.
# Data: BBC News (Greene and Cunningham 2006), as a CSV file with the columns below.
model: sentence-transformers/all-MiniLM-L6-v2
train: data/bbc_news/train.csv
eval: data/bbc_news/dev.csv
text: text
label: category
max_length: 128
batch_size: 16
epochs: 1
sweep:
  long_texts: [head, head_tail, windows]
  seed: [1, 2, 3]
