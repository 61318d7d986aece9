#!/usr/bin/env bash
# Turns the inputs of action.yml, which arrive as variables, into a command line.
set -euo pipefail

refuse() {
	echo "::error::$1"
	exit 2
}

args=()
# add PREFIX LINES makes an argument of each line that is not blank.
add() {
	local line
	while read -r line; do
		[[ -z $line ]] || args+=("$1$line")
	done < <(tr -d '\r' <<<"$2")
}

add --filename= "${INPUT_FILES:-}"
case ${INPUT_COMMAND:-} in
# Without files, it would turn to whatever cluster the job has credentials for.
diagnose) ((${#args[@]})) || refuse "diagnose needs the input files" ;;
drill) ;;
*) refuse "the input command must be diagnose or drill" ;;
esac
add --namespace= "${INPUT_NAMESPACE:-}"
add --output= "${INPUT_OUTPUT:-}"
add --platform= "${INPUT_PLATFORM:-}"
add --chart= "${INPUT_CHART:-}"
add --values= "${INPUT_VALUES:-}"
add --load-image= "${INPUT_LOAD_IMAGES:-}"
add --with= "${INPUT_WITH:-}"
add --from= "${INPUT_FROM:-}"
add --objects= "${INPUT_OBJECTS:-}"
add --fail-on= "${INPUT_FAIL_ON:-}"
add --kubernetes= "${INPUT_KUBERNETES:-}"
add --junit= "${INPUT_JUNIT:-}"
add --artifacts= "${INPUT_ARTIFACTS:-}"
add "" "${INPUT_ARGS:-}"

# The output quotes manifests and logs, which the runner must not take for commands.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
trap 'echo "::$token::"' EXIT

# One stream keeps the output between those two lines.
exec 2>&1
if [[ -n ${INPUT_OUTPUT_FILE:-} ]]; then
	mkdir -p -- "$(dirname -- "$INPUT_OUTPUT_FILE")"
	tenterhook "$INPUT_COMMAND" ${args[@]+"${args[@]}"} >"$INPUT_OUTPUT_FILE"
else
	tenterhook "$INPUT_COMMAND" ${args[@]+"${args[@]}"}
fi
