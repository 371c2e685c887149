# The topic of whole news articles, read in overlapping windows.
# Data: BBC News (Greene and Cunningham 2006), as a CSV file with the columns below.
model: sentence-transformers/all-MiniLM-L6-v2
train: data/bbc_news/train.csv
text: text
label: category
max_length: 128
long_texts: windows
batch_size: 16
