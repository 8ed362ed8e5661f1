"""An answer in its form for the wire. moto's serializers decide the form; their slowest steps are replaced."""

import warnings
from functools import cache
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from moto.core.serialize import get_serializer_class

from bed.aws.call import Json, Lasting

XML_PROLOGS = {"query": "", "ec2": '<?xml version="1.0" encoding="utf-8"?>\n'}


def serialized(operation: Any, protocol: str, answer: object) -> Json:
    if isinstance(answer, Lasting) and answer.wire:
        return answer.wire
    with warnings.catch_warnings():
        # The models leave out the errors that all services share, such as AccessDenied.
        warnings.filterwarnings("ignore", ".*does not match an error shape")
        wire = dict(_serializer(operation.service_model.service_name, protocol)(operation).serialize(answer))
    if isinstance(answer, Lasting):
        answer.wire = wire
    return wire


@cache
def _serializer(service: str, protocol: str) -> Any:
    motos: Any = get_serializer_class(service, protocol)
    # SQS escapes its text in a way of its own.
    if protocol not in XML_PROLOGS or service == "sqs":
        return motos

    class Quick(motos):  # type: ignore[misc]
        def get_value(self, value: Any, key: str, shape: Any) -> Any:
            return value.get(key) if isinstance(value, dict) else super().get_value(value, key, shape)

        def _serialize_body(self, body: Json) -> str:
            return XML_PROLOGS[protocol] + _children(body)

    return Quick


def _children(members: Json) -> str:
    return "".join([_element(name, value) for name, value in members.items() if name[0] != "@"])


def _element(name: str, value: object) -> str:
    """As in xmltodict, a list repeats the element, and a key that begins with @ is an attribute."""
    if isinstance(value, list):
        return "".join([_element(name, item) for item in value])
    if isinstance(value, dict):
        attributes = "".join([f" {key[1:]}={quoteattr(text)}" for key, text in value.items() if key[0] == "@"])
        content = _children(value)
    else:
        attributes, content = "", "" if value is None else escape(str(value)).replace("\r", "&#13;")
    return f"<{name}{attributes}>{content}</{name}>" if content else f"<{name}{attributes}/>"
