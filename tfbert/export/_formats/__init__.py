"""A file for each format. None loads a framework before it writes."""

from tfbert.export._formats.base import Format
from tfbert.export._formats.hugging_face import HuggingFace
from tfbert.export._formats.keras_file import KerasFile
from tfbert.export._formats.kerashub import KerasHub
from tfbert.export._formats.litert import LiteRT
from tfbert.export._formats.onnx_file import OnnxFile
from tfbert.export._formats.saved_model import SavedModel

FORMATS: dict[str, type[Format]] = {
    kind.name: kind for kind in (KerasFile, SavedModel, KerasHub, HuggingFace, OnnxFile, LiteRT)
}
