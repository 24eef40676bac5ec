#!/usr/bin/env bash
# follow_readme.sh FOLDER: runs the README's commands as a newcomer would, and checks its hash.
# FOLDER stands in for the home folder as the place of the installation and of the store.
set -euo pipefail
cd "$(dirname "$0")/../.."
home=$(cd "$1" && pwd)
export PATH=$home/.local/bin:$PATH XDG_DATA_HOME=$home/data
# The demo's model stands in for the default one, whose download alone can take ten minutes.
export KVGRAFT_MODEL=HuggingFaceTB/SmolLM2-360M-Instruct

# scripts/test is a step of its own. Installing goes first, as it must work with nothing built.
commands() { sed -n '/^```sh$/,/^```$/p' README.md | grep -Ev '^(```|#|$|scripts/test)'; }
{ commands | grep '^scripts/install' && commands | grep -v '^scripts/install'; } >"$home/commands"

while IFS= read -r command; do
  echo "$SECONDS s \$ $command"
  bash -c "${command//\~/$home}" </dev/null | tee -a "$home/output"
done <"$home/commands"

hashes() { grep -Eo '^ +logits [0-9a-f]{64}' "$1"; }
diff <(hashes README.md) <(hashes "$home/output")
