# Three learning rates by two seeds, for `tfbert sweep`.
# Data: SICK (Marelli et al. 2014, CC BY-NC-SA 3.0), from SemEval-2014 Task 1.
model: google/bert_uncased_L-2_H-128_A-2
train: data/sick/SICK_train.txt
eval: data/sick/SICK_trial.txt
text: [sentence_A, sentence_B]
label: entailment_judgment
sweep:
  learning_rate: [3e-5, 1e-4, 3e-4]
  seed: [1, 2]
