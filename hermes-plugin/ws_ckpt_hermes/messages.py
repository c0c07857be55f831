"""Reads the messages that Hermes gives to hooks and keeps in its database."""

import re
from typing import Any

# What Hermes puts before the user's words for a model that cannot see, and after them for one that can.
IMAGE_NOTES = re.compile(
    r"\A(\[The user (attached|sent) an image.*?image_url: [^\n]*\]\s*)+|\[Image attached[^\n]*\]", re.DOTALL
)


def text_of(content: object) -> str:
    """A message's words. One with an image may be a list of parts, one of which holds its data."""
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    words = IMAGE_NOTES.sub("", " ".join(text for text in texts if isinstance(text, str)))
    return words.strip() or "(no text)"


def call_ids(message: dict[str, Any]) -> list[str]:
    """The ids of the tool calls that an assistant's message makes."""
    return [call["id"] for call in message.get("tool_calls") or [] if isinstance(call, dict) and call.get("id")]
