"""The type of a JSON, TOML or YAML document at the edge of the program: just parsed, or about to be written."""

from typing import Any

Json = dict[str, Any]
