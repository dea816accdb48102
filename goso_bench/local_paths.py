"""Keeping a machine's folders, which spell its user's name, out of what is published."""

import os
import re
from pathlib import Path, PureWindowsPath

_START = r"(?:file://|/(?!/|dev/(?:null|std))|~\w*/|\.\.[\\/]|[A-Za-z]:[\\/]|\\\\\w)"
_IN_TEXT = re.compile(rf"""(?<=['"]){_START}[^'"]+(?=['"])|(?<![^\s=:,;'"(>]){_START}(?:\\ |[^\s'",;)])+""")


def command_without_local_paths(command: str) -> str:
    """A path under the working folder becomes relative; any other keeps only its last part."""
    return _IN_TEXT.sub(lambda match: _shortened(match[0]), command)


def without_local_paths(text: str) -> str:
    """The same for a name or a label, which may be one whole path with spaces in it."""
    return _shortened(text) if re.match(_START, text) else command_without_local_paths(text)


def _shortened(given: str) -> str:
    path = Path(os.path.normpath(given))
    if path == Path.home():
        return "~"
    # From above the home folder, a relative path would still spell the user's name.
    if path.is_relative_to(Path.cwd()) and Path.cwd() not in Path.home().parents:
        return path.relative_to(Path.cwd()).as_posix()
    return PureWindowsPath(given.replace("\\ ", "_")).name  # which reads both kinds of slash
