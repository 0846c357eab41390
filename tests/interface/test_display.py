from xml.etree import ElementTree

from convexmc.interface.display import html_table


def test_markup_in_a_title_a_name_or_a_value_stays_text():
    table = ElementTree.fromstring(html_table("<b>", {"a & b": "</td><i>", "rank": 3}))
    assert table.find("caption").text == "<b>"
    cells = [[cell.text for cell in row] for row in table.iter("tr")]
    assert cells == [["a & b", "</td><i>"], ["rank", "3"]]
