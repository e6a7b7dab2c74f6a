#!/bin/sh
# PostgreSQL for one view: `start PORT` or `ready PORT`. It takes any password.
set -eu
# Most packages keep the server's programs off the PATH. The last match is the newest.
programs=$(command -v initdb) || for program in /usr/lib/postgresql/?.?/bin/initdb /usr/lib/postgresql/??/bin/initdb \
    /usr/pgsql-*/bin/initdb /usr/local/opt/postgresql*/bin/initdb /opt/homebrew/opt/postgresql*/bin/initdb; do
    [ ! -x "$program" ] || programs=$program
done
[ -n "$programs" ] || { echo "there is no initdb on the PATH, or where packages put it"; exit 127; }
PATH=${programs%/*}:$PATH
user=${POSTGRES_USER:-postgres}
database=${POSTGRES_DB:-$user}
[ "$1" = start ] || exec pg_isready --host 127.0.0.1 --port "$2" --username "$user" --dbname postgres

data=${TMPDIR:-/tmp}/postgres-$2
if [ ! -e "$data/PG_VERSION" ]; then
    locale=$(locale -a 2>/dev/null | grep -ixE -m 1 'en_US\.utf-?8' || echo C.UTF-8)
    initdb --pgdata "$data" --username "$user" --auth trust --encoding UTF8 --locale "$locale" --no-sync --wal-segsize 1
    if [ "$database" != postgres ]; then
        printf 'CREATE DATABASE "%s"\n' "$(printf %s "$database" | sed 's/"/""/g')" |
            postgres --single -F -D "$data" -c exit_on_error=on postgres
    fi
fi
exec postgres -D "$data" -p "$2" -k "${TMPDIR:-/tmp}" -c listen_addresses=localhost -c shared_buffers=32MB \
    -c dynamic_shared_memory_type=mmap -c fsync=off -c full_page_writes=off -c synchronous_commit=off -c min_wal_size=2MB
