# `environment [EXTRAS]` makes .venv if need be, installs the project there, and puts it first on the PATH.
# It installs again only when pyproject.toml has changed. PYTHON names another interpreter, and VENV another folder.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

environment() {
    local venv="$root/${VENV:-.venv}" python=${PYTHON:-python$(<"$root/.python-version")}
    local stamp="$venv/installed-${1:-base}"
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        if [ ! -x "$venv/bin/pip" ] && ! "$python" -m venv "$venv"; then
            echo "Could not make $venv with $python. Install that, or name another as PYTHON." >&2
            exit 2
        fi
        echo "Installing askew in $venv. The first time takes a few minutes." >&2
        "$venv/bin/pip" install --quiet --editable "$root${1:+[$1]}"
        cp "$root/pyproject.toml" "$stamp"
    fi
    PATH="$venv/bin:$PATH"
}
