# Every job of a chaos run. It keeps its own account of what happened to it, in files that Muster never touches.
# A plain job uses only builtins, so that it costs one process.
batch=$NAME
[ -n "$MEMBER" ] && NAME=$NAME-$MUSTER_JOB_INDEX
trace="$LAB/traces/$NAME"
copy="$LAB/printed/$NAME.$MUSTER_JOB_ATTEMPT"
stdout_bytes=0
stderr_bytes=0

# All attempts of a job append to one file, so the order of its lines is the order of events.
note() {
  read -r uptime _ </proc/uptime
  echo "$uptime $MUSTER_JOB_ATTEMPT $$ $stdout_bytes $stderr_bytes $*" >>"$trace"
}

# Copied first and counted last: wherever a kill falls, the log lies between the count and the copy.
print_lines() {
  line="$NAME attempt $MUSTER_JOB_ATTEMPT at $stdout_bytes"
  printf '%s\377\000\n' "$line" >>"$copy.stdout"
  printf '%s\377\000\n' "$line" && stdout_bytes=$((stdout_bytes + ${#line} + 3))
  printf '%s\r' "$line" >>"$copy.stderr"
  printf '%s\r' "$line" >&3 && stderr_bytes=$((stderr_bytes + ${#line} + 1))
}

print_noise() {
  head -c "$NOISE" /dev/urandom >noise
  cat noise >>"$copy.stdout"
  cat noise && stdout_bytes=$((stdout_bytes + NOISE))
  cat noise >>"$copy.stderr"
  cat noise >&3 && stderr_bytes=$((stderr_bytes + NOISE))
}

finish() {
  trap '' TERM
  note end "$1"
  exit "$1"
}

tick_for_ever() {
  while note "$1"; do sleep 0.2; done
}

on_signal() {
  note signal
  [ "$ON_SIGNAL" = ignore ] && tick_for_ever tick
  finish "$ON_SIGNAL"
}

call() {
  answer=$(curl -qs --noproxy '*' --max-time 2 -w ' %{http_code}' -H 'content-type: application/json' \
    -H "authorization: Bearer $MUSTER_JOB_TOKEN" -d "$2" "$MUSTER_JOB_URL/muster.v1.$1")
  note call "$1" "${answer##* }" "$(printf %s "${answer% *}" | tr -d '\n' | cut -c 1-200)"
}

try_token() {
  note token "$MUSTER_JOB_TOKEN"
  call TokenService/WhoAmI '{}'
  call JobService/ListJobs '{}'
  call JobService/CancelJobs "{\"ids\":[\"$MUSTER_JOB_ID\"]}"
  call AgentService/Heartbeat '{"session":1,"sequence":1}'
}

wait_for_other_members() {
  while set -- "$LAB/traces/$batch"-*; [ $# -lt "$MUSTER_JOB_COUNT" ]; do
    note tick
    sleep 0.2
  done
}

[ "$1" = child ] && tick_for_ever child

# The shell's own remarks, such as "Terminated", would be output that has no copy.
exec 3>&2 2>/dev/null
trap on_signal TERM
for file in *.made; do [ -e "$file" ] && read -r maker <"$file" && makers="$makers,$maker"; done
note start "$MUSTER_JOB_ID" "$MUSTER_JOB_AGENT" "$CUDA_VISIBLE_DEVICES" "$makers"
[ -n "$SAVES" ] && echo "$NAME.$MUSTER_JOB_ATTEMPT" >"$NAME.made"
[ -n "$RENDEZVOUS" ] && wait_for_other_members
if [ -n "$CHILD" ]; then setsid sh "$0" child >/dev/null 3>&- & fi
[ -n "$TRY_TOKEN" ] && try_token
[ "$MUSTER_JOB_ATTEMPT" -gt 1 ] && TICKS=$RETRY_TICKS EXIT=$RETRY_EXIT

[ -z "$SILENT" ] && print_lines
while [ "$TICKS" != 0 ] && [ ! -e "$trace.release" ]; do
  [ "$NOISE" != 0 ] && print_noise
  note tick
  sleep 0.2
  print_lines
  TICKS=$((TICKS - 1))
done
finish "$EXIT"
