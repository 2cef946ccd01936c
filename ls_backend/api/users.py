"""The names of those who annotate."""

from typing import Any

from ls_backend.api.client import Studio


class Users:
    """Label Studio is asked at the start, and again only when an annotation names somebody new."""

    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._names: dict[int | None, str] = {None: "Imported"}
        self._read()

    def author(self, annotation: dict[str, Any]) -> str:
        by = annotation.get("completed_by")
        user = by.get("id") if isinstance(by, dict) else by
        if user not in self._names:
            self._read()
        return self._names.setdefault(user, f"User {user}")

    def _read(self) -> None:
        with self._studio.calling():
            for user in self._studio.client.users.list():
                name = f"{user.first_name or ''} {user.last_name or ''}".strip()
                self._names.setdefault(user.id, f"{name} ({user.email})" if name else str(user.email))
