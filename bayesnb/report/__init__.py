"""Pages and files made from what ``bayesnb.comparison`` found."""

from html import escape
from typing import Any


def page(findings: Any) -> str:
    sentences = "".join(f"<p>{escape(sentence)}</p>" for sentence in findings.verdict)
    return f"<!doctype html><meta charset=utf-8><title>bayesnb</title>{sentences}{findings.scores.to_html()}"
