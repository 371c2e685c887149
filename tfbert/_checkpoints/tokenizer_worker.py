"""A script: save a folder's tokenizer as transformers builds it, with a few facts about it."""

import json
import sys
from pathlib import Path

_LACKS_A_PACKAGE = 3  # the exit status by which the parent knows


def main(source: str, target: str, facts_name: str, model_type: str, options: str) -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]  # unneeded, and seconds to import
    from transformers import AutoConfig, AutoTokenizer

    settings = json.loads(options)
    config = Path(source, "config.json")
    if not (config.is_file() and "model_type" in json.loads(config.read_bytes())):
        settings["config"] = AutoConfig.for_model(model_type)
    tokenizer = AutoTokenizer.from_pretrained(
        source, trust_remote_code=False, local_files_only=True, **settings
    )
    tokenizer(["a probe, since a vocabulary without its unknown token fails only in use: \u16a0"])
    tokenizer.save_pretrained(target)
    facts = {
        "pad_id": tokenizer.pad_token_id,
        "gives_segments": any(tokenizer("a", "b").get("token_type_ids", ())),
        "truncation_side": tokenizer.truncation_side,
        "splits_special_tokens": tokenizer.split_special_tokens,
    }
    Path(target, facts_name).write_text(json.dumps(facts))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except ImportError as error:
        print(" ".join(str(error).split()))
        sys.exit(_LACKS_A_PACKAGE)
    except Exception as error:  # whatever it is, the parent puts it in its message
        print(" ".join(str(error).split()) or type(error).__name__)
        sys.exit(1)
