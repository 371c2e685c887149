"""The optional packages that some features need."""

from importlib.util import find_spec

from tfbert._base.errors import TfbertError

INSTALL_ONNX = 'Install the onnx extra, with pip install ".[onnx]" in tfbert\'s folder.'


def has_onnx_extra() -> bool:
    return all(find_spec(name) for name in ("tf2onnx", "onnxruntime"))


def require_onnx_extra(feature: str) -> None:
    if not has_onnx_extra():
        raise TfbertError(f"{feature} needs ONNX Runtime. {INSTALL_ONNX}")


def require_extra(extra: str, package: str, feature: str) -> None:
    if not find_spec(package):
        raise TfbertError(
            f'{feature} needs the {extra} extra. Run pip install ".[{extra}]" in tfbert\'s folder.'
        )
