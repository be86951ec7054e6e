"""What every verb that reads images does for those that are given by URL."""

import inspect
import os
from collections.abc import Callable, Iterator
from functools import wraps

from faintmorph.images.files import parse_urls
from faintmorph.runtime.paths import as_list
from faintmorph.runtime.remote.download_folder import downloading


def takes_urls[**Arguments, Result](verb: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hide the secrets of the URLs among a verb's `images`, and give it a folder for downloads until it returns."""
    signature = inspect.signature(verb)

    @wraps(verb)
    def run(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        call = signature.bind(*positional, **named)
        given = call.arguments
        is_dry = bool(given.get("dry_run") or given.get("inventory"))  # it may look on while the real run goes on
        with downloading(given.get("output"), None if is_dry else str(given.get("shard"))):
            if isinstance(images := given.get("images"), str | os.PathLike):
                given["images"] = parse_urls([images])[0]
            elif isinstance(images, list | tuple | set | Iterator):
                given["images"] = parse_urls(as_list(images))
            return verb(*call.args, **call.kwargs)

    return run
