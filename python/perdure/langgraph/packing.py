"""LangGraph's values as text without secrets, and back."""

from collections.abc import Callable
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol

from perdure.stand_ins import hide, reveal


def _repacked(data: bytes, change: Callable[[Any], Any]) -> bytes:
    """MessagePack has each text's length before it, so no text can be changed where it stands.
    LangGraph packs an object as an extension that holds MessagePack again."""

    def extension(code: int, inner: bytes) -> ormsgpack.Ext:
        return ormsgpack.Ext(code, _repacked(inner, change))

    value = ormsgpack.unpackb(data, ext_hook=extension, option=ormsgpack.OPT_NON_STR_KEYS)
    return ormsgpack.packb(change(value), option=ormsgpack.OPT_NON_STR_KEYS)


def _changed(kind: str, data: bytes, change: Callable[[Any], Any]) -> bytes:
    changed: bytes = change(data)
    return _repacked(data, change) if kind == "msgpack" and changed != data else changed


def dump(serde: SerializerProtocol, value: object) -> str:
    """A character for each byte, which unlike base64 leaves the text inside fit to compress."""
    kind, data = serde.dumps_typed(value)
    return f"{kind} {_changed(kind, data, hide).decode('latin-1')}"


def load(serde: SerializerProtocol, text: str) -> Any:
    kind, data = text.split(" ", 1)
    return serde.loads_typed((kind, _changed(kind, data.encode("latin-1"), reveal)))
