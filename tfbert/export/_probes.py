"""The texts that an export is checked on."""

import random
from dataclasses import dataclass
from itertools import pairwise

Example = tuple[str, ...]  # a text, or a pair

_PLAIN = (
    "Good.",
    "A fine film, and a very good cast!",
    "The plot was awful; I left early and asked for my money back.",
    "Operating profit rose to EUR 13.1 mn from EUR 8.7 mn in 2007, up 50% (unaudited).",
    "why won't it load?? it's been 3 hours",
    "Two dogs are playing in the snow while a child in a red coat looks on.",
    "THIS IS THE WORST SERVICE EVER",
    "Thanks so much, that was kind of you.",
)
GENERATION_SOURCES: list[Example] = [(_PLAIN[5],), (_PLAIN[1],)]
AWKWARD = (
    "",
    " \t\r\n",
    "Café naïve Ångström, cafe\u0301 İstanbul ΟΔΟΣ",
    "Straße ﬁnal \uff21\uff22\uff23 ½ x² ™",
    "no\u00a0break soft\u00adhyphen zero\u200bwidth \ufeffmark \x00\x07bell \ufffd",
    "中文和日本語のテキスト 한국어 ภาษาไทย العربية हिन्दी",
    "👍🏽 👨‍👩‍👧 🇫🇮 ❤️",
    "a [MASK] and [SEP], a  <mask> and </s>x",
    "  two  spaces\n\nand\tlines \n 'tis WE'LL",
    "ha" * 80,
)
_BATCH_SIZES = (1, 2, 7, 16)
_MOST_TOKENS_IN_A_BATCH = 4096


@dataclass(frozen=True)
class Probes:
    plain: list[Example]
    awkward: list[Example]
    given: list[Example]  # by the user

    @property
    def examples(self) -> list[Example]:
        """All of them, with the user's own last."""
        return self.awkward + self.plain + self.given

    def without_empty_second_texts(self) -> "Probes":
        def spaced(examples: list[Example]) -> list[Example]:
            return [(first, *(text or " " for text in rest)) for first, *rest in examples]

        return Probes(spaced(self.plain), self.awkward, spaced(self.given))


def make_probes(pairs: bool, max_length: int, given: list[Example], start: str) -> Probes:
    """Each plain text begins with `start`."""
    rng = random.Random(0)
    words = " ".join(_PLAIN).split()
    made = [" ".join(rng.choices(words, k=max_length // part + 1)) for part in (40, 20, 10, 5)]
    overlong = [" ".join(rng.choices(words, k=max_length + extra)) for extra in (1, 9)]
    texts = [start + text for text in (*_PLAIN, *made)]
    if not pairs:
        return Probes([(text,) for text in texts + overlong], [(t,) for t in AWKWARD], given)
    ordinary: list[Example] = [(text, rng.choice(_PLAIN)) for text in texts]
    # Libraries share out the room in different ways when both texts are cut.
    awkward = [tuple(overlong), tuple(overlong[::-1]), *pairwise(AWKWARD)]
    return Probes([*ordinary, (overlong[0], "")], awkward, given)


def batches_of(lengths: list[int]) -> list[list[int]]:
    """Return the examples' numbers in batches of several sizes, and so of several widths."""
    batches: list[list[int]] = [[]]
    for number in sorted(range(len(lengths)), key=lengths.__getitem__):
        count = len(batches[-1])
        is_full = count == _BATCH_SIZES[min(len(batches), len(_BATCH_SIZES)) - 1]
        if is_full or (count and (count + 1) * lengths[number] > _MOST_TOKENS_IN_A_BATCH):
            batches.append([])
        batches[-1].append(number)
    return batches
