"""The HTML page."""

from html.parser import HTMLParser

import numpy as np

from command_support import assert_failed, ingot
from graphs import Graph
from tools.layers.reports import prepare

NAMES = ["</script><script>alert(1)</script>", '"><img src=x> &amp; ${x} %s', "层/Mul:0"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_and_nothing_is_fetched(tmp_path):
    graph = Graph()
    x = graph.input(np.linspace(1, 9, 16, dtype=np.float32))
    for name in NAMES:
        x = graph.op("Mul", x, x, name=name)
    graph.output(x)
    words = [*prepare(graph, tmp_path), "--precision_mode_v2=fp16", "--exact", "--layers", "-o", tmp_path]
    path = tmp_path / "layers.html"

    path.write_text("mine")
    assert_failed(ingot(*words), 2, "layers.html", "in the way")
    assert path.read_text() == "mine"
    path.unlink()

    result = ingot(*words)
    assert result.returncode == 1, result.stderr
    assert f"The first overflow is at node '{NAMES[2]}'" in result.stdout
    assert f"  {NAMES[2]}::InputDtype:float32,float32,OutputDtype:float32\n" in result.stdout
    page = Page(path.read_text())
    assert set(NAMES) <= set(page.texts)
    assert not {tag for tag, _ in page.tags} & {"script", "img", "link"}
    assert [each["href"] for _, each in page.tags if "href" in each] == ["#node0", "#node1", "#node2"]
    (points,) = (each["points"] for tag, each in page.tags if tag == "polyline")
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert heights[0] > heights[1] > heights[2]  # the error grows, and y points down
