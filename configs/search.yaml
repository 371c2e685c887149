# An embedder for search, from questions and the paragraphs that answer them.
# Data: XQuAD (Artetxe, Ruder and Yogatama 2020, CC BY-SA 4.0), or any file in SQuAD's form.
model: sentence-transformers/all-MiniLM-L6-v2
train: data/xquad/train.en.json
eval: data/xquad/dev.en.json
task: embedding
text: [question, context]
batch_size: 32  # the other rows' paragraphs are each question's negatives, so more is better
