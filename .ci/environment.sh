# `environment [EXTRAS]` makes .venv if need be, installs the project there, and puts it first on the PATH.
# It installs again only when pyproject.toml has changed.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

environment() {
    local stamp="$root/.venv/installed-${1:-base}"
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        [ -x "$root/.venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
        echo "Installing askew in $root/.venv. The first time takes a few minutes." >&2
        "$root/.venv/bin/pip" install --quiet --editable "$root${1:+[$1]}"
        cp "$root/pyproject.toml" "$stamp"
    fi
    PATH="$root/.venv/bin:$PATH"
}
