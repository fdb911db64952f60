"""The base of every group of settings."""

import re

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def as_list(value: object) -> object:
    """Accept `5`, `1,5,10` and `322x322` as well as lists."""
    if not isinstance(value, str | int | float):
        return value
    return re.sub(r",|(?<=\d)[xX](?=\d)", " ", str(value)).split()


def in_lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value
