"""The manual agrees with the code."""

import re
import runpy
from pathlib import Path

import pytest

from support.needs import need_module

ROOT = Path(__file__).parents[1]
PAGES = runpy.run_path(str(ROOT / "tools/generate_docs.py"))["PAGES"]


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    need_module("torch"), need_module("onnx")
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name](), "run tools/generate_docs.py"


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
