"""Follow the edits of a rules file, and of the modules beside it that it imports."""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ls_backend.api.client import StudioError, describe
from warm_snorkel.files import RulesFile, load_rules

log = logging.getLogger(__name__)

OWN_PACKAGES = ("warm_snorkel", "ls_backend")
STARTED = time.time_ns()  # before any rules were read


class RulesWatch:
    """`error` says why the last edit has no effect."""

    def __init__(self, path: Path | None) -> None:
        self.error: str | None = None
        self._path, self._tried_with = path, ""
        self._files = {str(path), *self._neighbours().values()} if path else set()
        self._seen = {file: stamp for file, stamp in self._stamps().items() if stamp[0] < STARTED}

    def follow(self, take: Callable[[RulesFile], None], labeling_config: str) -> bool:
        """After an edit, `take` the new rules, and say whether that worked.

        Rules that failed are tried again once the labeling config changes, since it may lack a new class.
        """
        stamps = self._stamps()
        if stamps == self._seen and (not self.error or labeling_config == self._tried_with):
            return False
        earlier = {name: sys.modules.pop(name) for name in self._neighbours()}
        try:
            take(load_rules(self._path))
        except Exception as error:
            self._files |= {*self._neighbours().values()}
            sys.modules.update(earlier)
            if isinstance(error, StudioError):  # no fault of the edit, so the next look tries again
                raise
            self.error = describe(error)
            log.warning("The edit of the rules has no effect, and the earlier ones go on. %s", self.error)
        else:
            self._files |= {*self._neighbours().values()}
            self.error = None
            log.info("The edited rules are in use.")
        self._seen, self._tried_with = self._stamps() | stamps, labeling_config
        return not self.error

    def _stamps(self) -> dict[str, tuple[int, int]]:
        found = {}
        for file in self._files:
            with suppress(OSError):
                found[file] = (status := os.stat(file)).st_mtime_ns, status.st_size
        return found

    def _neighbours(self) -> dict[str, str]:
        """The file of each module that Python found in the rules file's folder."""
        folder, found = Path(self._path or "").resolve().parent, {}
        for name, module in list(sys.modules.items()):
            package, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__") or ""
            home = os.path.join(folder, package)
            if package not in OWN_PACKAGES and file.startswith((f"{home}.py", home + os.sep)):
                found[name] = file
        return found
