"""Layering a preset, a YAML file and overrides into settings."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from importlib.resources import files
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from vpr.config.paths import located
from vpr.config.retired import RETIRED, upgraded, without_unchosen_capacity
from vpr.config.section import Section
from vpr.config.settings import Settings
from vpr.errors import VprError

DEFAULT_PRESET = "fast"
MAX_FILE_BYTES = 1 << 20


def preset_names() -> list[str]:
    names = (entry.name for entry in files("vpr.presets").iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def setting_fields(section: type[Section] = Settings, prefix: str = "") -> dict[str, FieldInfo]:
    """Every setting by its dotted key."""
    fields = {}
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            fields.update(setting_fields(field.annotation, f"{prefix}{name}."))
        else:
            fields[prefix + name] = field
    return fields


def listed_settings(settings: Settings) -> Iterator[tuple[str, Any, str]]:
    """Every setting's dotted key, its value as JSON holds it, and its meaning."""
    values = settings.model_dump(mode="json")
    for key, field in setting_fields().items():
        yield key, reduce(getitem, key.split("."), values), field.description or ""


def load_settings(
    preset: str | None = None,
    file: Path | str | Sequence[Path | str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Settings:
    """Overrides, by dotted key, beat the file, which beats the preset. Of several files, the last wins."""
    preset = (preset or DEFAULT_PRESET).lower()
    if preset not in preset_names():
        raise VprError(f"there is no preset {preset!r}; choose from {', '.join(preset_names())}")
    layers = [parse_yaml(files("vpr.presets").joinpath(f"{preset}.yaml").read_bytes(), preset)]
    paths = [Path(one) for one in ([file] if isinstance(file, Path | str) else file or ())]
    layers += [*map(_read_file, paths), overrides]

    known = setting_fields()
    nested: dict[str, Any] = {}
    for layer, path in zip(layers, [None, *paths, None], strict=True):
        given: set[str] = set()
        entries = _flatten(layer or {}, known)
        for key, value in upgraded(entries) if path else entries:
            if key in RETIRED:
                raise VprError(f"the setting {key} is retired, as its number is now fitted; leave it out")
            if key in given:
                raise VprError(f"the setting {key} is given twice; keep one")
            given.add(key)
            *sections, name = key.split(".")
            target = nested
            for section in sections:
                target = target.setdefault(section, {})
            target[name] = located(key, value, path.resolve().parent) if path else value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        first = error.errors()[0]
        key, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        got = "" if isinstance(first["input"], dict) else f" (got {str(first['input'])[:60]!r})"
        raise VprError(f"setting {key}: {problem}{got}") from error


def checked_settings(given: object) -> Settings:
    if not isinstance(given, Settings):
        raise VprError(f"the settings are a {type(given).__name__}; pass vpr.load_settings(preset, file)")
    return given


def dump_settings(settings: Settings) -> str:
    """YAML that `load_settings` reads back: only what differs from the defaults, which can then improve."""
    changed = _differences(settings.model_dump(mode="json"), Settings().model_dump(mode="json"))
    body = yaml.safe_dump(changed, sort_keys=False, allow_unicode=True) if changed else ""
    return "# What differs from the defaults; `vpr settings --config FILE` lists the rest.\n" + body


def _differences(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _differences(value, defaults[name]) if isinstance(defaults[name], dict) else value
        for name, value in values.items()
        if value != defaults[name]
    }


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML would drop silently, and aliases, which can expand without bound.

    Values stay text for the settings model to read, since YAML takes 0500 for 320 and `yes` for a number.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="write the value out", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            name = str(key.value).lower()
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"{name} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def parse_yaml(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise VprError(f"{origin}{line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise VprError(f"{origin} is not readable text; save it as UTF-8") from error
    except RecursionError as error:
        raise VprError(f"{origin} is nested too deeply to be settings") from error


def _read_file(path: Path) -> Any:
    if path.is_dir():
        raise VprError(f"{path} is a folder; give the settings file, such as {path / 'config.yaml'}")
    if not path.is_file():
        raise VprError(f"the settings file {path} does not exist; check the path")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise VprError(f"{path} is over 1 MiB, too large to be settings; check the path")
    content = parse_yaml(without_unchosen_capacity(path.read_bytes()), str(path))
    if content is not None and not isinstance(content, dict):
        raise VprError(f"{path} must hold `key: value` lines, such as `database.capacity: 5000`")
    return content


def _flatten(
    layer: Mapping[Any, Any], known: Mapping[str, FieldInfo], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in layer.items():
        key = prefix + str(name).strip().lower().replace("-", "_")
        is_section = any(other.startswith(key + ".") for other in known)
        if key in known or key in RETIRED:
            yield key, _expand_exponent(value)
        elif isinstance(value, Mapping) and value:
            yield from _flatten(value, known, key + ".")
        elif not is_section:
            raise VprError(f"there is no setting {key!r}; {_suggestion(key, known)}")
        elif value not in (None, {}):
            raise VprError(f"{key} is a group of settings; {_suggestion(key + '.', known)}")


def _expand_exponent(value: Any) -> Any:
    """The model reads "5000.0" as a count, but not "5e3"."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d+", value) else value


def _suggestion(key: str, known: Mapping[str, FieldInfo]) -> str:
    last = key.rpartition(".")[2]
    same_name = [other for other in known if other.rpartition(".")[2] == last]
    close = difflib.get_close_matches(key, same_name or known, n=1, cutoff=0 if same_name else 0.5)
    return f"did you mean {close[0]!r}?" if close else "`vpr settings` lists them all"
