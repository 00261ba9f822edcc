from html import unescape

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from oloproof_core.reports.blocks import Table, Toned, View, printable
from oloproof_core.reports.markdown import as_markdown
from oloproof_core.reports.wording import number


@given(st.text(st.sampled_from("ab _*`|<>[]()!&#\\~\n\x1b:/")))
@example("<script>alert(1)</script> a|b ![x](http://y) **z**")
def test_any_text_is_one_literal_markdown_cell(text):
    text = f"a{text}b"
    view = View(Toned("", "plain"), [], [Table("t", ["one", "two"], [[text, "end"]])])
    html = MarkdownIt().enable(["table", "strikethrough"]).render(as_markdown(view))
    cell, last = (part.partition("</td>")[0] for part in html.split("<td>")[1:])
    assert "<" not in cell
    assert (unescape(cell), last) == (printable(text), "end")


def test_a_near_miss_is_not_rounded_to_perfect():
    assert [number(rate, True) for rate in (1, 0.9999, 0.00002, 0)] == [
        *("100.0%", "99.99%", "0.002%", "0.0%")
    ]
