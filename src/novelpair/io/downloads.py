"""Fetches photos from web addresses into the cache. A photo that is already there is not asked for again."""

import time
import urllib.request
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import httpx

from novelpair.io.cache_folders import cached_photo
from novelpair.io.files import write_whole
from novelpair.io.images import UnreadableImage, decode
from novelpair.progress import progress

_AT_ONCE = 8
_MOST_BYTES = 64 * 2**20
_SILENT_SECONDS = 20.0
_MOST_SECONDS = 120.0
_SECONDS_BEFORE_RETRIES = 1.0, 4.0
_LONGEST_RETRY_AFTER = 30
_MOST_REDIRECTS = 10
_PASSING_STATUSES = 408, 429, 500, 502, 503, 504
# Photos are compressed already, and the size limit could not stop a small body that unpacks to a huge one.
_HEADERS = {"User-Agent": "novelpair", "Accept-Encoding": "identity"}


class _PassingFailure(UnreadableImage):
    """Another attempt may succeed."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def download_photos(addresses: Iterable[str]) -> dict[str, Path | UnreadableImage]:
    """For each http or https address, its file or the reason why it has none."""
    outcomes: dict[str, Path | UnreadableImage] = {}
    wanted = []
    for address in dict.fromkeys(addresses):
        file = _file_of(address)
        if file.is_file():
            outcomes[address] = file
        else:
            wanted.append(address)
    if not wanted:
        return outcomes

    with ThreadPoolExecutor(_AT_ONCE) as pool, progress("Downloading photos", len(wanted)) as advance:
        try:
            for address, outcome in zip(wanted, pool.map(_download, wanted), strict=True):
                outcomes[address] = outcome
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)  # An interrupt must not wait for the whole queue.
    return outcomes


@cache
def _client(proxy: str | None) -> httpx.Client:
    """With a transport of its own it leaves NO_PROXY alone, whose IPv6 entries it cannot parse."""
    transport = httpx.HTTPTransport(proxy=proxy if not proxy or "://" in proxy else f"http://{proxy}")
    return httpx.Client(headers=_HEADERS, transport=transport)


def _file_of(address: str) -> Path:
    name = unquote(address.partition("?")[0])
    return cached_photo("downloads", address.encode(errors="backslashreplace"), name)


def _download(address: str) -> Path | UnreadableImage:
    try:
        content = _fetch_with_retries(address)
        decode(content, enough=1)  # An error page in the cache would never be asked for again.
    except UnreadableImage as error:
        return UnreadableImage(str(error))  # Without the traceback, which holds on to the content.
    file = _file_of(address)
    write_whole(file, content)
    return file


def _fetch_with_retries(address: str) -> bytes:
    for seconds in _SECONDS_BEFORE_RETRIES:
        try:
            return _fetch(address)
        except _PassingFailure as failure:
            time.sleep(max(seconds, min(failure.retry_after, _LONGEST_RETRY_AFTER)))
    return _fetch(address)


def _fetch(address: str) -> bytes:
    try:
        url = httpx.URL(address)
        for _ in range(_MOST_REDIRECTS):  # httpx itself would read a redirect's body, however long.
            proxies = {} if urllib.request.proxy_bypass(url.netloc.decode()) else urllib.request.getproxies()
            client = _client(proxies.get(url.scheme) or proxies.get("all"))
            with closing(
                client.send(client.build_request("GET", url, timeout=_SILENT_SECONDS), stream=True)
            ) as response:
                if not response.next_request:
                    _check_status(response)
                    return _body(response)
                url = response.next_request.url
        raise UnreadableImage("redirected too often")
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
        raise UnreadableImage("not a valid http or https address") from None
    except httpx.TimeoutException:
        raise _PassingFailure("the server did not answer in time") from None
    except httpx.TransportError as error:
        raise _PassingFailure(f"the connection failed: {error}") from None
    except httpx.HTTPError as error:
        raise UnreadableImage(f"the request failed: {error}") from None


def _check_status(response: httpx.Response) -> None:
    reason = f"the server answered {response.status_code}"
    if response.status_code in _PASSING_STATUSES:
        retry_after = response.headers.get("Retry-After", "")
        if date := parsedate_tz(retry_after):
            raise _PassingFailure(reason, mktime_tz(date) - time.time())
        raise _PassingFailure(reason, int(retry_after) if retry_after.isdecimal() else 0)
    if not response.is_success:
        raise UnreadableImage(reason)


def _body(response: httpx.Response) -> bytes:
    deadline = time.monotonic() + _MOST_SECONDS
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > _MOST_BYTES:
            raise UnreadableImage(f"larger than the limit of {_MOST_BYTES // 2**20} MiB")
        if time.monotonic() > deadline:
            raise UnreadableImage(f"not finished after {_MOST_SECONDS:.0f} seconds")
    return bytes(content)
