"""Reading back a page that Recurra wrote."""

from html.parser import HTMLParser

ODD = "<script>alert('$x^$')</script> 销量"


class Page(HTMLParser):
    """Reading a page checks that it is self-contained, and that no user's text became markup."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))
        assert "script" not in self.tags
        assert all(link.startswith(("#", "data:image/png;")) for link in self.links)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]
        assert not any(name.startswith("on") for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
