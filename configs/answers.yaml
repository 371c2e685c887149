# Extractive question answering.
# Data: XQuAD (Artetxe, Ruder and Yogatama 2020, CC BY-SA 4.0), or SQuAD 1.1 or 2.0 as it is.
model: distilbert/distilbert-base-cased-distilled-squad
train: data/xquad/train.en.json
eval: data/xquad/dev.en.json
epochs: 1
batch_size: 12
