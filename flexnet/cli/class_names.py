"""Keeps class names as they were typed. YAML would read no, on and 010 as False, True and 8."""

import json
import re

import yaml

_TEXT = "tag:yaml.org,2002:str"
# In a setting as it is typed: a quoted name, or else what lies between brackets and commas.
_PIECE = re.compile(r"""\s*(?:"[^"]*"|'[^']*')|(?:[^][{},:]|:(?!\s*["']))+:?|:""")


def _as_text(node: yaml.Node, or_null: bool = False) -> None:
    for each in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        if isinstance(each, yaml.ScalarNode) and not (or_null and each.tag.endswith(":null")):
            each.tag = _TEXT


def _as_codes(node: yaml.Node) -> None:
    """A code is a decimal number, with or without leading zeros, or else a word."""
    for each in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        if isinstance(each, yaml.ScalarNode) and not each.style and each.value.isdecimal():
            each.tag, each.value = "tag:yaml.org,2002:int", str(int(each.value))
        elif isinstance(each, yaml.ScalarNode) and each.tag.endswith(":bool"):
            each.tag = _TEXT


def _mend(node: yaml.Node, key: str, seen: set[int]) -> None:
    if key == "classes" and isinstance(node, yaml.SequenceNode):
        _as_text(node)
    if not isinstance(node, yaml.MappingNode) or id(node) in seen:
        return
    seen.add(id(node))
    for name, value in node.value:
        if name.tag.endswith(":merge"):
            _mend(value, key, seen)
        elif key in ("classes", "output_codes"):
            _as_text(name)
            _as_codes(value)
        elif key == "label_map":
            _as_codes(name)
            _as_text(value, or_null=True)
        else:
            _mend(value, str(name.value), seen)


def with_names_quoted(text: str, key: str = "") -> str:
    """The same YAML. `key` is the setting that it is the value of."""
    if not (key or any(name in text for name in ("classes", "label_map", "output_codes"))):
        return text
    if (root := yaml.compose(text, yaml.SafeLoader)) is None:
        return text
    _mend(root, key, set())
    return yaml.serialize(root, Dumper=yaml.SafeDumper, allow_unicode=True)


def _name(text: str) -> str:
    return json.dumps(text.strip(), ensure_ascii=False) if ":" in text else text


def with_blanks(text: str, key: str) -> str:
    """After each key's colon, where YAML wants one. A name may have colons too, as 1:2 has."""

    def mended(piece: re.Match[str]) -> str:
        word, before = piece[0].strip(), text[: piece.start()]
        if ":" not in word or word[0] in "\"'":
            return piece[0]
        if word.endswith(":"):
            return f"{_name(word[:-1])}: "
        if before.count("[") > before.count("]"):
            return _name(word)
        # A code comes after its class's name, but for a label map, and a source's path, before.
        is_name_first = key in ("classes", "output_codes")
        first, _, second = word.rpartition(":") if is_name_first else word.partition(":")
        return f"{_name(first)}: {_name(second)}"

    return _PIECE.sub(mended, text)
