# Toxic comments: six labels, any number for each text.
# Data: train.csv of Kaggle's "Toxic Comment Classification Challenge" (Jigsaw, 2018).
# A tenth of it is held out for scoring, unless you give --eval.
model: google-bert/bert-base-uncased
train: data/jigsaw_toxic/train.csv
text: comment_text
label: [toxic, severe_toxic, obscene, threat, insult, identity_hate]
max_length: 256
batch_size: 32
