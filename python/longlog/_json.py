"""JSON values on their way to and from the extension."""

import json
from decimal import Decimal
from typing import Any

from longlog.errors import InvalidError

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_LENIENT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_ESCAPING = json.JSONEncoder(separators=(",", ":"))


def dumps(value: object) -> str:
    try:
        text = _ENCODER.encode(value)
        text.encode()  # A lone surrogate has no UTF-8.
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"the value has no JSON form: {error}") from error
    return text


def payload(value: object) -> bytes:
    """A framework's own data, of which Python's `json` takes more: NaN, and lone surrogates."""
    try:
        return _LENIENT.encode(value).encode()
    except UnicodeEncodeError:
        return _ESCAPING.encode(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"the value has no JSON form: {error}") from error


def nearest(value: object) -> Any:
    """What a checkpoint or a state can hold of such data: `None` for NaN, `?` for a surrogate."""
    text = _LENIENT.encode(value).encode(errors="replace")
    return json.loads(text, parse_constant=lambda _: None)


def loads(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        # A client in another language may have stored an integer past Python's limit on digits.
        return json.loads(text, parse_int=lambda digits: int(Decimal(digits)))
