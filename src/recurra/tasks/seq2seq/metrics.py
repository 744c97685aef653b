"""BLEU and chrF, by sacreBLEU, and exact match."""

import re
from collections.abc import Sequence
from typing import Any

from recurra.data.text.pipeline import normalize

_HAN = re.compile(r"[\u3400-\u9fff]")
_OTHER_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]")  # Thai to Khmer, and kana


def output_scores(outputs: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """BLEU and chrF are cased and run from 0 to 100; exact match is a share, and ignores only spacing's width."""
    from sacrebleu.metrics import BLEU, CHRF

    outputs, references = ([" ".join(normalize(t, False).split()) for t in side] for side in (outputs, references))
    bleu = BLEU(tokenize=_tokenizer_for("".join(references)), force=True)
    return {
        "pairs": len(references),
        "bleu": bleu.corpus_score(outputs, [references]).score,
        "chrf": CHRF().corpus_score(outputs, [references]).score,
        "exact_match": sum(map(str.__eq__, outputs, references)) / len(references),
        "bleu_signature": str(bleu.get_signature()),
    }


def _tokenizer_for(text: str) -> str:
    """sacreBLEU's default splits at spaces, so it would take a Chinese sentence for one word."""
    if len(_OTHER_UNSPACED.findall(text)) > len(text) / 5:
        return "char"
    return "zh" if len(_HAN.findall(text)) > len(text) / 5 else "13a"
