"""What dnf and zypper are both asked, about the node or about a scratch copy of its state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from ..._common.host import Completed, Host
from ..preview import Simulation
from .database import Rpm

HOUR = 3600


class Tool(ABC):
    """A request is name[:architecture][=version], or the path of a package file."""

    name: str
    repository_directory: str
    # What a scratch copy needs besides rpm's database, and where the repositories' metadata is cached.
    state: tuple[str, ...]
    cache: str

    def __init__(self, host: Host, root: str = "/") -> None:
        self._host, self._root = host, root

    @abstractmethod
    def refresh(self) -> str:
        """Fetch every repository's metadata, and skip those that fail. Returns the complaints."""

    @abstractmethod
    def fault_of(self, repositories: Sequence[str]) -> str:
        """Why these cannot be used, or nothing."""

    @abstractmethod
    def trust(self, key_url: str) -> str:
        """Have rpm accept a repository's key. Returns the error."""

    @abstractmethod
    def available(self, names: Sequence[str]) -> list[Rpm]:
        """In any module stream. Oldest first."""

    @abstractmethod
    def simulate(self, verb: str, requests: Sequence[str]) -> Simulation:
        """The verbs are install, remove, replace (which may remove what is in its way) and update (from the cache)."""

    @abstractmethod
    def tells_security(self) -> bool:
        """Whether any repository has advisories."""

    @abstractmethod
    def simulate_update(self, kept: Sequence[str], *, security_only: bool) -> Simulation:
        """Of the whole system, less what needs a package that matches one of `kept`. Only for a scratch copy."""

    @abstractmethod
    def carry_out(self, verb: str, requests: Sequence[str]) -> Completed: ...

    @abstractmethod
    def prefetch(self, requests: Sequence[str]) -> Completed:
        """What an install would fetch, to the cache in which that install looks first."""

    @abstractmethod
    def download(self, requests: Sequence[str], directory: str) -> Completed:
        """What an install would fetch, with its signatures checked, to somewhere below `directory`."""

    @abstractmethod
    def automatic(self) -> Collection[str]:
        """The installed packages that came only as dependencies."""

    @abstractmethod
    def mark_automatic(self, names: Sequence[str]) -> Completed: ...

    @abstractmethod
    def complaints(self, completed: Completed) -> str: ...
