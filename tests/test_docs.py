"""The settings reference is current and complete, and the manual's links resolve."""

import re

import pytest
from support import PROJECT_ROOT

from docs.generate_settings import PAGE_PATH, Row, list_sections, render_page

PAGES = sorted([*PROJECT_ROOT.glob("*.md"), *PROJECT_ROOT.glob("docs/*.md")])


def list_all_rows():
    groups = [rows for section in list_sections().values() for rows in section.values()]
    return [row for rows in groups for row in rows]


def read_prose(path):
    return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.S)


def list_anchors(path):
    """Returns the page's explicit anchors, and those that GitHub derives from its headings."""
    prose = read_prose(path)
    headings = re.findall(r"^#+ (.+)$", prose, re.M)
    anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return anchors | set(re.findall(r'<a id="(.+?)">', prose))


def list_broken_links(page):
    broken_links = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", read_prose(page)):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / relative_path if relative_path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


def test_settings_reference_is_current():
    assert PAGE_PATH.read_text(encoding="utf-8") == render_page(), "run `make docs`"


def test_every_setting_has_a_description():
    assert [row.key for row in list_all_rows() if not row.meaning] == []


def test_nested_setting_has_its_type_default_and_unit():
    (row,) = [row for row in list_all_rows() if row.key == "task.fire.smoke_lead"]
    assert row == Row(row.key, "number", "`7.0`", "m", row.meaning)
    assert "Unit" not in row.meaning


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert list_broken_links(page) == []


def test_link_checker_reports_missing_files_and_anchors(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`: c\n[1](#a-b-c) [2](page.md#d) [3](missing.md)\n```\n# d\n```\n")
    assert list_broken_links(page) == ["page.md#d", "missing.md"]
