# Entailment between two sentences. A limit of 512 tokens costs nothing where texts are shorter.
# Data: SICK_train.txt of SICK (Marelli et al. 2014, CC BY-NC-SA 3.0), from SemEval-2014 Task 1.
model: sentence-transformers/all-MiniLM-L6-v2
train: data/sick/SICK_train.txt
text: [sentence_A, sentence_B]
label: entailment_judgment
max_length: 512
batch_size: 32
clip_norm: 1.0
