"""How fsspec must speak HTTP for a container, and what a server's refusals mean."""

import email.utils
import re
import time
from typing import Any

SECONDS_OF_SILENCE = 10
"""A request fails after so long without a byte."""

_ENCODED_URL = re.compile(r"([\w!#$&'()*+,./:;=?@\[\]~-]|%[0-9A-Fa-f]{2})*", re.ASCII)


class NoRangesError(OSError):
    def __init__(self) -> None:
        super().__init__(
            "its server does not send parts of a file; put simplecache:: before the URL, which "
            "downloads all of it"
        )


def fsspec_options(url: str) -> dict[str, Any]:
    """For the HTTP link of a URL or a chain, if any. fsspec's own configuration overrides them."""
    if not (link := re.search(r"(?:^|::)(https?)://", url)):
        return {}
    import aiohttp
    from fsspec.config import conf

    configured = conf.get("http", {}) | conf.get("https", {})
    client = {
        "timeout": aiohttp.ClientTimeout(
            sock_connect=SECONDS_OF_SILENCE, sock_read=SECONDS_OF_SILENCE
        ),
        "trust_env": True,
        "raise_for_status": _require_the_part_asked_for,
        "requote_redirect_url": False,
    }
    options = {
        # A signature covers the URL's very spelling, so one that is encoded must stay as it is.
        "encoded": configured.get("encoded", bool(_ENCODED_URL.fullmatch(url))),
        # A range of a gzipped reply would count the gzipped bytes.
        "headers": {"Accept-Encoding": "identity"} | configured.get("headers", {}),
        "client_kwargs": client | configured.get("client_kwargs", {}),
    }
    return {link[1]: options}


async def _require_the_part_asked_for(response: Any) -> None:
    """Give up before the body if a server answers a range with all that it has."""
    asked = response.request_info.headers.get("Range")
    all_of_the_body = f"bytes=0-{(response.content_length or 0) - 1}"
    is_whole = response.status == 200 and "Content-Range" not in response.headers
    if is_whole and asked not in (None, all_of_the_body):
        response.close()
        raise NoRangesError


def status_of(error: BaseException) -> int | None:
    status = getattr(error, "status", None)
    return status if isinstance(status, int) else None


def seconds_asked_for(error: BaseException) -> float:
    """What a refusal's Retry-After says, as a number or a date. It is 0 without one."""
    text = (getattr(error, "headers", None) or {}).get("Retry-After", "")
    if text.isdecimal():
        return float(text)
    date = email.utils.parsedate_tz(text)
    return email.utils.mktime_tz(date) - time.time() if date else 0
