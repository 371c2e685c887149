# A summary of each dialogue.
# Data: DialogSum (Chen et al. 2021, CC BY-NC-SA 4.0), as JSON Lines.
model: google-t5/t5-small
train: data/dialogsum/train.jsonl
text: dialogue
label: summary
prefix: "summarize:"
batch_size: 8
