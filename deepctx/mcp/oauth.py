"""OAuth for HTTP servers. A browser opens only for `/mcp login`, never because a server asks for it."""

import asyncio
import time
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from deepctx.mcp.browser import open_browser
from deepctx.settings.oauth_records import OAuthRecord, read_oauth_records, replace_oauth_record
from deepctx.settings.schema import McpServer
from deepctx.util.errors import DeepctxError

LOGIN_TIMEOUT_SECONDS = 300.0


class ServerLogin:
    """The stored login for one server's URL. It outlives connections, because it keeps the last challenge."""

    def __init__(self, name: str, config: McpServer, add_secrets: Callable[[Iterable[str]], None]) -> None:
        self._name = name
        self._config = config
        self._store = _TokenStore(add_secrets)
        self._challenge: Challenge | None = None  # names the scopes that the next login must request

    @property
    def is_applicable(self) -> bool:
        """Whether the server is an HTTP server whose settings hold no credentials that a token would replace."""
        has_authorization_header = any(name.lower() == "authorization" for name in self._config.headers)
        return bool(self._config.url) and not has_authorization_header and not urlsplit(self._config.url).username

    async def create_auth(self, *, may_discover: bool = False) -> UserAuth:
        """Return the `httpx2.Auth` that sends and refreshes the stored token."""
        oauth = self._config.oauth
        issuer = oauth.issuer
        if oauth.client_id and not issuer:
            auth = self._build_auth("")
            if may_discover:
                issuer = (await auth.discover()).authorization_server.issuer
            elif tokens := await auth.get_tokens():
                issuer = tokens.authorization_server.issuer
        return self._build_auth(issuer)

    async def log_in(self, show_url: Callable[[str], object]) -> None:
        """Run the authorization code flow, and store the tokens. Raise DeepctxError with the reason if it fails."""

        async def open_url(url: str) -> None:
            show_url(url)
            open_browser(url)

        try:
            auth = await self.create_auth(may_discover=True)
            await authorize_in_browser(auth, self._challenge, open_url=open_url, timeout=LOGIN_TIMEOUT_SECONDS)
        except OAuthError as error:
            raise DeepctxError(self.record_error(error)) from None

    async def log_out(self) -> None:
        """Delete the tokens, and revoke them if the authorization server supports that."""
        try:
            await (await self.create_auth()).delete_tokens()
        except OAuthError as error:
            raise DeepctxError(self.record_error(error)) from None

    def record_error(self, error: OAuthError) -> str:
        """Keep the challenge of `error` for the next login, and return a sentence for the user."""
        if isinstance(error, AuthorizationRequiredError):
            self._challenge = error.challenge or self._challenge
            if error.reason == "insufficient_scope":
                problem = "It needs more permissions"
            elif self._store.has_tokens:
                problem = "Its login has expired"
            else:
                problem = "It needs a login"
            return f"{problem}: run /mcp login {self._name}."
        if isinstance(error, PreRegistrationRequiredError):
            return f"{error.issuer} does not register clients itself: set oauth.clientId, or an Authorization header."
        if error.reason == "access_denied":
            return "Access was denied."
        cause = error.__cause__ if isinstance(error.__cause__, DeepctxError) else error
        return str(cause).rstrip(".") + "."

    def _build_auth(self, issuer: str) -> UserAuth:
        oauth = self._config.oauth
        client = None
        if oauth.client_id and issuer:
            client = RegisteredClient(
                issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret or None
            )
        settings = ServerSettings(
            client=client,
            issuer=issuer or None,
            scopes=oauth.scopes.split() or None,
            redirect_uri=f"http://localhost:{oauth.callback_port}/callback" if oauth.callback_port else None,
            allow_fixed_redirect_uri=bool(oauth.callback_port),
        )
        app = OAuthApp("deepctx", store=self._store, server_settings={self._config.url: settings})
        return app.auth(self._config.url, user_id="local")


class _TokenStore:
    """The SDK's `OAuthStore`. Unlike its own, the file lists the secrets, so they are masked without the SDK."""

    def __init__(self, add_secrets: Callable[[Iterable[str]], None]) -> None:
        self.has_tokens = False  # at the last read
        self._add_secrets = add_secrets

    async def get(self, key: StoreKey) -> str | None:
        record = (await asyncio.to_thread(read_oauth_records)).get(str(key))
        if key.kind == "tokens":
            self.has_tokens = bool(record and record.secrets)
        if record is None:
            return None
        self._add_secrets(record.secrets)  # another process may have refreshed them
        return record.value

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        record = None
        if value is not None:
            secrets = _list_secrets(value) if key.kind == "tokens" else ()
            self._add_secrets(secrets)
            record = OAuthRecord(value, secrets, None if ttl is None else time.time() + ttl)
        return await asyncio.to_thread(replace_oauth_record, str(key), expected, record)


def _list_secrets(value: str) -> tuple[str, ...]:
    tokens = StoredTokens.model_validate_json(value).tokens
    if tokens is None:
        return ()
    client_secret = tokens.client.client_secret if tokens.client else None
    secrets = (tokens.access_token, tokens.refresh_token, tokens.extra.get("id_token"), client_secret)
    return tuple(secret for secret in secrets if isinstance(secret, str))
