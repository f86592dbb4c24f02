"""Which tokens of a conversation the assistant wrote.

A reply is what the chat template tags as generated. Most templates have no such tags, and then it is the content of an
assistant's message, with the special token that ends the turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.core.input_files import within_limit
from maslov.text.chat import CLOSING_MARK, OPENING_MARK, render_conversations, template_for
from maslov.text.conversation import ASSISTANT, Conversation
from maslov.text.template_runner import GENERATION_TAG
from maslov.text.tokenizer import Tokenizer

LONGEST_CONVERSATION = 1 << 24  # characters, since it is tokenised whole


@dataclass(frozen=True)
class TokenisedConversation:
    ids: np.ndarray  # [tokens]
    replies: np.ndarray  # [replies, 2], the first token of each and the one after its last


def find_replies(tokenizer: Tokenizer, conversations: Sequence[Conversation]) -> Iterator[TokenisedConversation]:
    """Each conversation is written twice, plainly and with marks around its replies, and the two must agree."""
    plain_texts = render_conversations(tokenizer, conversations)
    is_tagged = [GENERATION_TAG.search(template_for(tokenizer, each)) is not None for each in conversations]
    to_mark = [each if tagged else _with_replies_marked(each) for each, tagged in zip(conversations, is_tagged)]
    marked_texts = render_conversations(tokenizer, to_mark, marked=True)
    special_ids = {token_id for token_id, token in tokenizer.engine.get_added_tokens_decoder().items() if token.special}

    for conversation, plain, marked, tagged in zip(conversations, plain_texts, marked_texts, is_tagged):
        within_limit(plain, conversation.place, LONGEST_CONVERSATION)
        encoding = tokenizer.engine.encode(plain, add_special_tokens=False)
        ids = tokenizer.checked(np.array(encoding.ids, np.int64), conversation.place)
        replies = _token_spans(_marked_spans(plain, marked, conversation.place), encoding.offsets)
        if not tagged:
            replies[:, 1] = [_end_of_turn(tokenizer, ids, stop, special_ids) for stop in replies[:, 1]]
        yield TokenisedConversation(ids, _predictable(replies))


def _with_replies_marked(conversation: Conversation) -> Conversation:
    messages = []
    for message in conversation.messages:
        if message["role"] == ASSISTANT:
            message = message | {"content": _marked(message["content"])}
        messages.append(message)
    return replace(conversation, messages=messages)


def _marked(content: Any) -> Any:
    """The marks go inside any blank space at the ends, so that a template can still trim it."""
    if isinstance(content, list):  # parts, such as {"type": "text", "text": "..."}
        return [_marked(part) for part in content]
    if isinstance(content, dict) and "text" in content:
        return content | {"text": _marked(content["text"])}
    if isinstance(content, str) and content.strip():
        words = content.strip()
        return content.replace(words, OPENING_MARK + words + CLOSING_MARK, 1)
    return content


def _marked_spans(plain: str, marked: str, place: str) -> np.ndarray:
    """[replies, 2], where each begins and ends in `plain`, in characters."""
    unmarked, *stretches = marked.split(OPENING_MARK)
    spans = []
    for stretch in stretches:
        reply, _, rest = stretch.partition(CLOSING_MARK)
        spans.append((len(unmarked), len(unmarked) + len(reply)))
        unmarked += reply + rest
    if unmarked != plain or marked.count(CLOSING_MARK) != len(spans):
        raise InputError(
            f"the chat template rewrites a reply in {place}, so its tokens cannot be told apart; "
            f"delete that row, or leave out {argument('replies', True)}"
        )
    return np.array(spans, np.int64).reshape(-1, 2)


def _token_spans(spans: np.ndarray, offsets: list[tuple[int, int]]) -> np.ndarray:
    """[replies, 2], the tokens that have a character in each span. `offsets` has each token's own span."""
    token_starts, token_ends = np.array(offsets, np.int64).reshape(-1, 2).T  # each [tokens]
    firsts = np.searchsorted(token_ends, spans[:, 0], side="right")
    stops = np.searchsorted(token_starts, spans[:, 1], side="left")
    return np.column_stack([firsts, stops])


def _predictable(replies: np.ndarray) -> np.ndarray:
    """Without the first token of all, which nothing predicts, and with no token in two replies."""
    kept = []
    earliest = 1
    for first, stop in replies.tolist():
        if max(first, earliest) < stop:
            kept.append((max(first, earliest), stop))
            earliest = stop
    return np.array(kept, np.int64).reshape(-1, 2)


def _end_of_turn(tokenizer: Tokenizer, ids: np.ndarray, stop: int, special_ids: set[int]) -> int:
    """Where a reply whose words end before `stop` ends, with the special token that may follow after blank space."""
    for position in range(stop, len(ids)):
        token_id = int(ids[position])
        if token_id in special_ids:
            return position + 1
        if tokenizer.spelling(token_id).strip():
            break
    return stop
