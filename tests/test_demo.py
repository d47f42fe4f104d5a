import re

from ctensor import _demo


def test_the_demo_learns_and_both_ways_agree(capsys):
    _demo.main()
    text = capsys.readouterr().out
    original, served = map(float, re.findall(r"([\d.]+)%", text))
    same, total = re.search(r"agree on (\d+) of (\d+)", text).groups()
    assert original == served > 70
    assert same == total
    assert "served sparse" in text
    for topic, example in zip(["archives", "numbers", "web"], _demo.EXAMPLES, strict=True):
        assert re.search(f"{topic} +{example}", text)
