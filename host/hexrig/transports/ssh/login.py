"""Logs in with keys, the agent or a password. Secrets stay in memory and appear in no message."""

import getpass
import os
import sys
from contextlib import suppress

import paramiko

from hexrig.transports.ssh.hosts import Host
from hexrig.transports.ssh.keys import Keys
from hexrig_toolchain.errors import DeviceError, TransientError
from hexrig_toolchain.progress import progress

_TYPING_SECONDS = 120
# Each method with the setting that turns it off.
_METHODS = {
    "publickey": "pubkeyauthentication",
    "password": "passwordauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
}


class Login:
    """Logs in to one host.

    It remembers what was typed and which keys were refused, so that a new connection repeats neither.
    """

    def __init__(self, host: Host) -> None:
        self.host = host
        self._typed: dict[str, str] = {}
        self._refused: dict[bytes, str] = {}
        self._notes: list[str] = []

    def log_in(self, session: paramiko.Transport) -> None:
        """Authenticate on a session whose host key has been checked, or raise an error that lists what was tried."""
        self._notes = []
        try:
            session.auth_none(self.host.user)  # many boards come with no password
            return
        except paramiko.BadAuthenticationType as refusal:
            offered = list(refusal.allowed_types)
        settings = self.host.settings
        if self._can_ask():
            session.auth_timeout = _TYPING_SECONDS
        preferred = settings.get("preferredauthentications", ",".join(_METHODS)).split(",")
        untried = [method for method in preferred if method in _METHODS and settings.is_on(_METHODS[method], True)]
        if barred := [method for method in offered if method in _METHODS and method not in untried]:
            self._notes.append(f"The ssh settings rule out {' and '.join(barred)}.")
        # A server that wants several methods names the next when it has accepted one.
        while session.is_active() and (method := next((each for each in untried if each in offered), None)):
            untried.remove(method)
            more = self._try_keys(session) if method == "publickey" else self._try_password(session, method)
            if session.is_authenticated():
                return
            offered = more or offered
        notes = [*(f"It refused {source}." for source in self._refused.values()), *dict.fromkeys(self._notes)]
        self._typed.clear()
        self._refused.clear()
        raise DeviceError(
            f"{self.host} refused the login. It takes: {', '.join(offered)}. {' '.join(notes) or 'No key was found.'} "
            "Check `user`, name a key with `key`, or install yours with ssh-copy-id."
        )

    def _try_keys(self, session: paramiko.Transport) -> list[str]:
        more: list[str] = []
        tried = set(self._refused)
        for key in Keys(self.host, self._ask, self._notes.append):
            if key.asbytes() in tried:
                continue
            tried.add(key.asbytes())
            try:
                more = session.auth_publickey(self.host.user, key)
            except paramiko.AuthenticationException:
                if not session.is_active():
                    # sshd does so after six failures. The next connection goes on from this key.
                    sources = ", ".join([*self._refused.values(), key.source])
                    raise TransientError(f"{self.host} hung up after it was offered {sources}.") from None
                self._refused[key.asbytes()] = key.source
            else:
                if "publickey" not in more:
                    break
        return more

    def _try_password(self, session: paramiko.Transport, method: str) -> list[str]:
        variable, user = self.host.entry.password_env, self.host.user
        given = os.environ.get(variable or "")
        if not (given or self._can_ask()):
            self._notes.append(
                "The variable that `password_env` names is not set."
                if variable
                else "For a password, run in a terminal or name a variable with `password_env`."
            )
            return []

        def answer(prompt: str) -> str:
            if "password" in prompt.lower():
                return given or self._ask(f"Password for {self.host}: ") or ""
            # A one-time code is of no use to the next connection.
            question = f"{self.host}: {''.join(filter(str.isprintable, prompt))}"
            self._typed.pop(question, None)
            return self._ask(question) or given or ""

        try:
            if method == "password":
                return session.auth_password(user, answer(method), fallback=False)
            return session.auth_interactive(user, lambda title, text, asked: [answer(prompt) for prompt, _ in asked])
        except paramiko.AuthenticationException:
            self._notes.append("It refused the password.")
            return []

    def _can_ask(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty()) and not self.host.settings.is_on("batchmode")

    def _ask(self, prompt: str) -> str | None:
        if prompt not in self._typed and self._can_ask():
            # A spinner would overwrite the prompt, so it is given the same words.
            with suppress(EOFError), progress(prompt):
                self._typed[prompt] = getpass.getpass(prompt)
        return self._typed.get(prompt)
