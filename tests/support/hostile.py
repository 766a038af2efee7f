"""Text that would act on a page or a terminal, and the checks that it did not."""

import re

EVIL = "<evil>\u202e\x1b"


def assert_inert_html(html):
    assert "&lt;evil" in html
    assert "<evil" not in html
    assert "\u202e" not in re.sub(r"<a [^>]*>", "", html)


def assert_inert_text(text):
    assert "<evil>" in text
    assert not {"\u202e", "\x1b"} & set(text)
