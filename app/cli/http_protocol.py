"""Uvicorn's fast HTTP protocol, changed so that it declines an upgrade and still reads the request's body.

Java's client and `curl --http2` offer an upgrade with ordinary requests, and httptools then skips the body. Uvicorn's
other parser, h11, reads it, but takes a fifth off the rate of small posts.
"""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_INVALID = "Invalid HTTP request received."


class HttpProtocol(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserError:
                self.send_400_response(_INVALID)
                return
            except HttpParserUpgrade as offer:
                if self.parser.get_method() == b"CONNECT":  # The parser takes it for an upgrade whatever its headers.
                    self.send_400_response(_INVALID)
                    return
                data = self._head_without_upgrade() + data[offer.args[0] :]
                self.parser = HttpRequestParser(self)

    def _should_upgrade(self) -> bool:
        """This makes uvicorn leave such a request alone until it has been parsed again."""
        return True

    def _head_without_upgrade(self) -> bytes:
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return b"\r\n".join(
            [start, *(b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"), b"", b""]
        )
