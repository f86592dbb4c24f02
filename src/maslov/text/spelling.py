"""The bytes that a piece of a vocabulary stands for. There are two ways to write them."""

import re

SPACE_MARK = "\u2581"  # how SentencePiece writes a space
BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")  # how it writes a byte of a character that it lacks


def _byte_of_character() -> dict[str, int]:
    """A byte-level vocabulary writes each visible byte as its Latin-1 character, and the rest from U+0100 on."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    invisible = [byte for byte in range(256) if byte not in visible]
    table = {chr(byte): byte for byte in visible}
    for code_point, byte in enumerate(invisible, start=0x100):
        table[chr(code_point)] = byte
    return table


BYTE_OF_CHARACTER = _byte_of_character()


def byte_level_spelling(piece: str) -> bytes:
    """The bytes of a piece of a byte-level vocabulary, such as GPT-2's."""
    spelling = bytearray()
    for character in piece:
        if character in BYTE_OF_CHARACTER:
            spelling.append(BYTE_OF_CHARACTER[character])
        else:
            spelling.extend(character.encode())
    return bytes(spelling)


def sentencepiece_spelling(piece: str) -> bytes:
    """The bytes of a piece of a SentencePiece vocabulary, such as Llama 2's."""
    single_byte = BYTE_PIECE.fullmatch(piece)
    if single_byte:
        return bytes.fromhex(single_byte[1])
    return piece.replace(SPACE_MARK, " ").encode()
