"""Every kind of store. Among kinds that the evidence cannot tell apart, the DSL's default comes first."""

from typing import Final

from streamctl.formats.base import StoreFormat
from streamctl.formats.envelopes import PLAIN, TIMESTAMPED, WITH_HEADERS, Envelope
from streamctl.formats.grace_buffer import GraceBuffer
from streamctl.formats.key_value import KeyValue
from streamctl.formats.outer_join import OuterJoin
from streamctl.formats.session import Session
from streamctl.formats.subscription import Subscription
from streamctl.formats.suppress_buffer import SuppressBuffer
from streamctl.formats.time_ordered import TimeOrderedSession, TimeOrderedWindow, UnindexedTimeOrderedWindow
from streamctl.formats.versioned import Versioned
from streamctl.formats.window import Window

_TIMESTAMPED = (TIMESTAMPED, PLAIN)
_HEADERS = (WITH_HEADERS, TIMESTAMPED, PLAIN)
_TIME_ORDERED = Envelope("default", has_timestamp=True)
_TIME_ORDERED_HEADERS = Envelope("windowKeyValueWithHeaders", has_timestamp=True, has_headers=True)
_SESSION_HEADERS = Envelope("sessionKeyValueWithHeaders", has_headers=True)
# Streams opens this family for the time-ordered variant too, but writes the values without headers.
_TIME_ORDERED_SESSION_HEADERS = Envelope("sessionKeyValueWithHeaders")

_ALL = (
    KeyValue("timestamped-key-value", _TIMESTAMPED),
    KeyValue("key-value", (PLAIN,)),
    KeyValue("headers-key-value", _HEADERS),
    Versioned("versioned", (PLAIN,)),
    Window("timestamped-window", _TIMESTAMPED),
    Window("window", (PLAIN,)),
    Window("headers-window", _HEADERS),
    UnindexedTimeOrderedWindow("time-ordered-window", (_TIME_ORDERED,)),
    TimeOrderedWindow("indexed-time-ordered-window", (_TIME_ORDERED,)),
    TimeOrderedWindow("headers-time-ordered-window", (_TIME_ORDERED_HEADERS, _TIME_ORDERED)),
    Session("session", (PLAIN,)),
    Session("headers-session", (_SESSION_HEADERS, PLAIN)),
    TimeOrderedSession("time-ordered-session", (PLAIN,)),
    TimeOrderedSession("headers-time-ordered-session", (_TIME_ORDERED_SESSION_HEADERS, PLAIN)),
    OuterJoin("outer-join", (PLAIN,)),
    Subscription("foreign-key-subscription", _TIMESTAMPED),
    Subscription("headers-foreign-key-subscription", _HEADERS),
    GraceBuffer("grace-buffer", (PLAIN,)),
    KeyValue("in-memory-key-value", _HEADERS, in_memory=True),
    Window("in-memory-window", _HEADERS, in_memory=True),
    Session("in-memory-session", (_SESSION_HEADERS,), in_memory=True),
    OuterJoin("in-memory-outer-join", (PLAIN,), in_memory=True),
    Subscription("in-memory-foreign-key-subscription", _HEADERS, in_memory=True),
    SuppressBuffer("suppress-buffer", _HEADERS, in_memory=True),
)

FORMATS: Final[dict[str, StoreFormat]] = {each.kind: each for each in _ALL}

CUSTOM: Final = "custom"
"""The kind of a persistent store that is none of Streams' own. It has no format."""

KINDS: Final = (*FORMATS, CUSTOM)
