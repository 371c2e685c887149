# 77 intents from eight rows each.
# Data: BANKING77 (Casanueva et al. 2020, CC BY 4.0).
model: sentence-transformers/all-MiniLM-L6-v2
train: data/banking77/train_8_per_class.csv
eval: data/banking77/dev.csv
few_shot: true
