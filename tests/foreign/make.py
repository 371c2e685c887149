"""Write this folder's files with libraries that tfbert's environment does not have.

They are the model of tests/stored/run-1 as transformers 4 saves it from TensorFlow, and a small
data set. In a separate environment:

    pip install transformers==4.46.3 tensorflow-cpu==2.18.0 tf-keras==2.18.0 datasets
    python tests/foreign/make.py
"""

from pathlib import Path

import datasets
import transformers

HERE = Path(__file__).parent

model = transformers.TFAutoModelForSequenceClassification.from_pretrained(
    HERE.parent / "stored/run-1/model"
)
for name, size in (("h5", "1GB"), ("h5-shards", "40KB")):
    model.save_pretrained(HERE / name, max_shard_size=size)
    (HERE / name / "config.json").unlink()

features = datasets.Features(
    text=datasets.Value("string"), label=datasets.ClassLabel(names=["good", "bad", "mixed"])
)
splits = {
    name: datasets.Dataset.from_dict(
        {"text": [f"{name} text number {i}" for i in range(len(labels))], "label": labels}, features
    )
    for name, labels in (("train", [0, 1] * 5 + [0, -1]), ("validation", [0, 1, 2, 0]))
}
datasets.DatasetDict(splits).save_to_disk(HERE / "save_to_disk", num_shards={"train": 2})
