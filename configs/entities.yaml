# Named entities in posts. Capitals matter here, so the model is a cased one.
# Data: WNUT-17 (Derczynski et al. 2017, CC BY 4.0), in CoNLL form.
model: google-bert/bert-base-cased
train: data/wnut17/train.conll
