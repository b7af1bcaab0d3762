"""Which values are masked, which stay readable, and how masks behave in edits and streams."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepctx.util import secret_files
from deepctx.util.redaction import Redactor, find_masks
from deepctx.util.secret_files import SecretFile

TOKEN = "q8Zr2LmX9vTb4KpW7yNc"
OTHER_TOKEN = "Hd3Fs6Gj1Ue5Ri0Ao8Pl"
PASSWORD = "hunter2!x"
PEM_LINES = [
    "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj",
    "/MzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dV==",
]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----"])
ESCAPED_PEM = PEM.replace("\n", "\\n")
INDENTED_PEM = PEM.replace("\n", "\n    ")

SECRET_FILES = [
    (".env", f"API_KEY={TOKEN}\nDB_PASSWORD={PASSWORD}\n", [TOKEN, PASSWORD]),
    (".env", f"export API_KEY='{TOKEN}' # mine\r\nDB_PASS = \"{PASSWORD}\"\r\n", [TOKEN, PASSWORD]),
    (".env", f"DB_PASSWORD={PASSWORD} # comment\n# OLD_KEY={TOKEN}\n", [TOKEN, PASSWORD]),
    (".env", f"STRIPE={TOKEN}\nMAIL=sk_live_abcdefghijklmn\n", [TOKEN, "sk_live_abcdefghijklmn"]),
    (".env", "JWT_SECRET=correct horse battery staple\n", ["correct horse battery staple"]),
    (".env", "SECRET_KEY=django-insecure-a#b$c(d)e=f\n", ["django-insecure-a#b$c(d)e=f"]),
    (".env", "DB_PASSWORD=swordfish\nADMIN_PIN=4821\n", ["swordfish", "4821"]),
    (".env", "DB_PASSWORD=pa'ss\"w0rd\n", ["pa'ss\"w0rd"]),
    (".env", "PASSWORD=пароль-Секрет42\n", ["пароль-Секрет42"]),
    (".env.local", f"DATABASE_URL=postgres://app:{PASSWORD}@db:5432/app\n", [PASSWORD]),
    (
        ".env.local",
        f"HOOK=https://hooks.example/services/T01/{TOKEN}\nDSN=https://{OTHER_TOKEN}@o.example/1",
        [TOKEN, OTHER_TOKEN],
    ),
    (
        ".env.local",
        f'DB="Server=db;User Id=sa;Password={PASSWORD};"\nU=https://a.example/?token=abc123x',
        [PASSWORD, "abc123x"],
    ),
    ("prod.env", f'SIGNING="{PEM}"\n', PEM_LINES),
    ("prod.env", f'SIGNING="{ESCAPED_PEM}"\n', PEM_LINES),
    (
        "prod.env",
        f"""ACCOUNT='{{"type": "service", "private_key": "{ESCAPED_PEM}"}}'\n""",
        [line.rstrip("=") for line in PEM_LINES],
    ),
    ("services/api/.envrc", f"export GITHUB_TOKEN={TOKEN}\n", [TOKEN]),
    (
        "config/secrets.yaml",
        f"db:\n  primary: {PASSWORD}\nkeys:\n  - {TOKEN}\n  - 'a1b2c3d'\n",
        [PASSWORD, TOKEN, "a1b2c3d"],
    ),
    ("secrets.yml", f"tls: |\n    {INDENTED_PEM}\ndb: {{user: app, password: {PASSWORD}}}\n", [*PEM_LINES, PASSWORD]),
    (
        "secrets.json",
        f'{{"a":{{"b":["{TOKEN}","{OTHER_TOKEN}"]}},"db password":"{PASSWORD}"}}',
        [TOKEN, OTHER_TOKEN, PASSWORD],
    ),
    (
        "credentials.json",
        f'{{\n  "private_key": "{ESCAPED_PEM}",\n  "secret": "a\\"b\\u00e91x"\n',
        [*PEM_LINES, "u00e91x"],
    ),
    (".streamlit/secrets.toml", f'[db]\npassword = "{PASSWORD}"\nkeys = [\n  "{TOKEN}",\n]\n', [PASSWORD, TOKEN]),
    (".npmrc", f"//registry.example/:_authToken={PASSWORD}\n", [PASSWORD]),
    (".pypirc", f"[pypi]\nusername = __token__\npassword = {PASSWORD}\n", [PASSWORD]),
    (".netrc", f"machine a.example login me password {PASSWORD}\n", [PASSWORD]),
    (".pgpass", f"localhost:5432:*:app:{PASSWORD}\n", [PASSWORD]),
    (".git-credentials", f"https://me:{PASSWORD}@a.example\n", [PASSWORD]),
    (
        ".aws/credentials",
        "[default]\naws_secret_access_key = /JalrXUtnFEMI/K7MDENG/bPxRf1CY8Ex4mPl3KeY\n",
        ["JalrXUtnFEMI"],
    ),
    ("certs/server.key", PEM, PEM_LINES),
    ("config/master.key", "0f3a9c41d27be85566a0c1d9e4b7f280", ["0f3a9c41d27be85566a0c1d9e4b7f280"]),
]
ORDINARY_ENV = """\
# Copy this file, and keep the password somewhere safe
DEBUG=true
HOST=localhost
PORT=5432
NODE_ENV=production
AWS_REGION=us-east-1
MODEL=claude-sonnet-4-5-20250929
BUCKET=my-app-uploads-2024
APP_NAME="My Shop"
ADMIN_EMAIL=admin@shop.example
API_URL=https://api.shop.example/v1/orders
REDIS_URL=redis://localhost:6379/0
DATABASE_URL=postgres://postgres:postgres@localhost/shop
SSL_KEY=/etc/ssl/private/shop.key
GOOGLE_APPLICATION_CREDENTIALS=./service-account.json
POSTGRES_PASSWORD=postgres
API_KEY=your-api-key-here
SECRET_KEY=${OTHER_VARIABLE}
TOKEN_TTL=86400000
AUTH_ENABLED=false
AUTH_PROVIDER=keycloak
SECRET=
"""


@pytest.fixture
def redactor(project):
    return Redactor(cwd=project)


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def feed_chunks(stream, data, chunk_size):
    chunks = [stream.feed(data[start : start + chunk_size]) for start in range(0, len(data), chunk_size)]
    return b"".join([*chunks, stream.flush()]).decode()


def run_git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True).stdout


@pytest.mark.parametrize(("name", "content", "secrets"), SECRET_FILES, ids=[row[0] for row in SECRET_FILES])
def test_secrets_are_masked_in_every_format_and_can_be_restored(redactor, project, name, content, secrets):
    write_file(project / name, content)
    redactor.refresh()
    redacted = redactor.redact(content)
    assert [secret for secret in secrets if secret in redacted] == []
    assert redacted.count("\n") == content.count("\n")
    assert redactor.redact(redacted) == redacted
    assert redactor.restore(redacted, content) == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_secrets_file_with_a_bom_is_read(redactor, project, encoding):
    (project / ".env").write_bytes(f"PASSWORD={PASSWORD}\r\n".encode(encoding))
    redactor.refresh()
    assert redactor.redact(PASSWORD) == redactor.get_mask(PASSWORD)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", ORDINARY_ENV),
        (".env.example", f"API_KEY={TOKEN}\n"),
        ("secrets.yaml", "db:\n  host: db1.shop.example\n  port: 5432\n  user: app_user1\n  ssl: true\n"),
        ("ca.pem", PEM.replace("PRIVATE KEY", "CERTIFICATE")),
    ],
    ids=lambda value: value[:12],
)
def test_ordinary_values_stay_readable(redactor, project, name, content):
    write_file(project / name, content)
    redactor.refresh()
    assert redactor.redact(content) == content


def test_password_that_is_a_word_is_masked_only_beside_its_name(redactor, project):
    write_file(project / ".env", "DB_PASSWORD=sunshine\n")
    redactor.refresh()
    assert redactor.redact("DB_PASSWORD=sunshine") == f"DB_PASSWORD={redactor.get_mask('sunshine')}"
    assert redactor.redact("def sunshine(): ...") == "def sunshine(): ..."


def test_only_secret_environment_variables_are_masked(redactor, monkeypatch):
    secret = {"GITHUB_TOKEN": TOKEN, "PGPASSWORD": PASSWORD, "MY_DB": f"mysql://app:{OTHER_TOKEN}@db/app"}
    ordinary = {
        "GIT_COMMIT": "0f3a9c41d27be85566a0c1d9e4b7f280",
        "GIT_AUTHOR_NAME": "Test Author 1",
        "SSH_AUTH_SOCK": "/tmp/ssh-a1B2c3D4e5/agent.1",
        "PWD": "/srv/a1B2c3D4e5",
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_THINKING_TOKENS": "32000",
    }
    for name, value in (secret | ordinary).items():
        monkeypatch.setenv(name, value)
    redactor.refresh()
    assert len(find_masks(redactor.redact(" ".join(secret.values())))) == 3
    text = "\n".join(f"{name}={value}" for name, value in ordinary.items())
    assert redactor.redact(text) == text


def test_new_and_changed_files_are_found_and_old_values_stay_masked(redactor, project):
    write_file(project / "a/b/.env", f"KEY={TOKEN}\n")
    redactor.refresh()
    write_file(project / "a/b/.env", f"KEY={OTHER_TOKEN}\n")
    write_file(project / "a/c/d/secrets.toml", f'db = "{PASSWORD}"\n')
    redactor.refresh()
    assert len(find_masks(redactor.redact(f"{TOKEN} {OTHER_TOKEN} {PASSWORD}"))) == 3


def test_recent_search_is_reused_but_known_files_and_their_directories_are_checked(redactor, project):
    write_file(project / "a/b/.env", "")
    redactor.refresh()
    write_file(project / "a/b/.env", f"KEY={TOKEN}\n")
    write_file(project / "a/b/.env.local", f"KEY={OTHER_TOKEN}\n")
    redactor.refresh(max_age_seconds=3600)
    assert len(find_masks(redactor.redact(f"{TOKEN} {OTHER_TOKEN}"))) == 2


def test_secrets_elsewhere_in_the_repository_are_found_from_a_subdirectory(project):
    write_file(project / "server/.env", f"KEY={TOKEN}\n")
    (project / "client").mkdir()
    redactor = Redactor(cwd=project / "client")
    redactor.refresh()
    assert TOKEN not in redactor.redact(TOKEN)


def test_scan_is_bounded_and_survives_pipes_and_symlink_loops(redactor, project, monkeypatch):
    monkeypatch.setattr(secret_files, "MAX_SCANNED_DIRECTORIES", 3)
    os.mkfifo(project / ".env")
    (project / "loop").symlink_to(project)
    write_file(project / "a/b/.env", f"KEY={TOKEN}\n")
    write_file(project / "a/b/c/.env", f"KEY={OTHER_TOKEN}\n")
    redactor.refresh()
    assert redactor.redact(f"{TOKEN} {OTHER_TOKEN}") == f"{redactor.get_mask(TOKEN)} {OTHER_TOKEN}"


def test_mask_is_not_restored_in_a_file_that_lacks_its_value():
    redactor = Redactor([TOKEN, OTHER_TOKEN])
    edited = redactor.redact(f"{TOKEN} {OTHER_TOKEN}")
    assert redactor.restore(edited, original=f"key = {TOKEN}") == f"{TOKEN} {redactor.get_mask(OTHER_TOKEN)}"


@pytest.mark.parametrize("command", ["diff HEAD~1", "log -p", "show", "show HEAD~1:secrets.yaml"])
def test_values_that_only_git_history_has_are_masked(project, command):
    run_git("init")
    for token in (TOKEN, OTHER_TOKEN):
        write_file(project / "secrets.yaml", f"api: {token}\n")
        write_file(project / "version.py", f"build = 'v1.{len(set(token))}-beta'\n")
        run_git("add", ".")
        run_git("commit", "-m", "Rotate the key, take 2")
    output = run_git(*command.split())
    assert TOKEN.encode() in output
    for chunk_size in (1, 7, len(output)):
        redactor = Redactor(cwd=project)
        redacted = feed_chunks(redactor.create_stream(f"git {command}"), output, chunk_size)
        expected = output.decode()
        for token in (TOKEN, OTHER_TOKEN):
            expected = expected.replace(token, redactor.get_mask(token))
        assert redacted == expected


def test_output_after_the_diff_of_a_secrets_file_stays_readable():
    redactor = Redactor()
    diff = f"diff --git a/secrets.yaml b/secrets.yaml\n@@ -1,2 +1 @@ a: {TOKEN}\n-b: {PASSWORD}\n c: 1\n"
    code = "    total: compute_total(prices)\n"
    redacted = redactor.redact(diff + code)
    assert len(find_masks(redacted)) == 2
    assert redacted.endswith(code)


@given(
    parts=st.lists(st.sampled_from([TOKEN, TOKEN[:9], TOKEN + "x2", "PIN=", "PIN=4821\n", "é", "\n", " "])),
    chunk_size=st.integers(1, 30),
)
def test_stream_output_does_not_depend_on_chunk_boundaries(parts, chunk_size):
    redactor = Redactor([TOKEN, TOKEN + "x2", "1" + OTHER_TOKEN])
    redactor.add_file(SecretFile(".env", "PIN=4821"))
    text = "".join(parts)
    assert feed_chunks(redactor.create_stream(), text.encode(), chunk_size) == redactor.redact(text)


def test_saved_output_is_redacted_again_after_a_late_discovery(redactor, project, tmp_path):
    stream = redactor.create_stream()
    path = tmp_path / "output.txt"
    path.write_bytes(stream.feed(f"generated {TOKEN}\n".encode()) + stream.flush())
    write_file(project / ".env", f"KEY={TOKEN}\n")
    stream.redact_file(path)
    assert path.read_text() == f"generated {redactor.get_mask(TOKEN)}\n"


@pytest.mark.parametrize("unit", ["a", "a=", '"', "'\\", "a:", "://", "-", "{,", "Aa", "/", "x ", "-----BEGIN "])
def test_pathological_secrets_file_is_scanned_in_linear_time(redactor, project, unit):
    write_file(project / "secrets.yaml", f"key: {TOKEN}\n" + f"key: {unit * (16_000 // len(unit))}!\n{unit * 100_000}")
    redactor.refresh()
    assert TOKEN not in redactor.redact(TOKEN)


def test_identifiers_that_look_random_stay_readable():
    redactor = Redactor()
    readable = "GIT_COMMIT=a1b2c3d4e5f6a7b8\nMODEL=gpt4oMini2024\nS3_BUCKET=myapp2024prod01\n"
    masked = "SECRET_TAG=Zq81LmPx77Kd0\nAPP_NAME=ghp_a8Hs72Kd91Lq0Zx\nSTRIPE=a8Hs72Kd91Lq0Zy\n"
    redactor.add_file(SecretFile(".env", readable + masked))
    assert redactor.redact(readable) == readable
    assert len(find_masks(redactor.redact(masked))) == 3
