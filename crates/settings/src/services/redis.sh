#!/bin/sh
# Redis or Valkey for one view: `start PORT` or `ready PORT`.
set -eu
server=$(command -v redis-server || command -v valkey-server) || { echo "there is no redis-server on the PATH"; exit 127; }
if [ "$1" = ready ]; then
    [ -z "${REDIS_PASSWORD:-}" ] || export REDISCLI_AUTH="$REDIS_PASSWORD"
    answer=$("${server%server}cli" -h 127.0.0.1 -p "$2" ping)
    [ "$answer" = PONG ]
    exit
fi
data=${TMPDIR:-/tmp}/redis-$2
mkdir -p "$data"
# With a save point, it writes its data when it is asked to end.
exec "$server" --port "$2" --bind 127.0.0.1 --dir "$data" --save 86400 1 --requirepass "${REDIS_PASSWORD:-}"
