#!/bin/sh
# MariaDB or MySQL for one view: `start PORT` or `ready PORT`. Each user has every privilege.
set -eu
PATH=$PATH:/usr/sbin:/usr/libexec
server=$(command -v mariadbd || command -v mysqld) || { echo "there is no mariadbd or mysqld on the PATH"; exit 127; }
data=${TMPDIR:-/tmp}/mysql-$2
MYSQL_PWD=${MYSQL_ROOT_PASSWORD:-${MARIADB_ROOT_PASSWORD:-}}
if [ "$1" = ready ]; then
    client=$(command -v mariadb || command -v mysql) || { echo "there is no client, mariadb or mysql, on the PATH"; exit 127; }
    export MYSQL_PWD
    exec "$client" --no-defaults --protocol=tcp --host=127.0.0.1 --port="$2" --user=root --execute="DO 1"
fi

text() { printf "'%s'" "$(printf %s "$1" | sed "s/\\\\/&&/g; s/'/''/g")"; }
add_user() {
    for host in localhost 127.0.0.1 %; do
        account=$(text "$1")@$(text "$host")
        echo "CREATE USER IF NOT EXISTS $account;"
        echo "ALTER USER $account IDENTIFIED BY $(text "$2");"
        echo "GRANT ALL ON *.* TO $account WITH GRANT OPTION;"
    done
}

port=$2
set -- --no-defaults --datadir="$data" --tmpdir="${TMPDIR:-/tmp}" --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0
case $server in
*mariadbd) set -- "$@" --innodb-log-file-size=8M ;;
*) set -- "$@" --innodb-redo-log-capacity=8M --mysqlx=OFF --skip-log-bin ;;
esac
if [ ! -d "$data/mysql" ]; then
    case $server in
    *mariadbd) mariadb-install-db "$@" --auth-root-authentication-method=normal --skip-test-db --skip-name-resolve ;;
    *) "$server" "$@" --initialize-insecure ;;
    esac
    user=${MYSQL_USER:-${MARIADB_USER:-}}
    database=${MYSQL_DATABASE:-${MARIADB_DATABASE:-}}
    {
        add_user root "$MYSQL_PWD"
        [ -z "$user" ] || add_user "$user" "${MYSQL_PASSWORD:-${MARIADB_PASSWORD:-}}"
        [ -z "$database" ] || echo "CREATE DATABASE \`$(printf %s "$database" | sed 's/`/``/g')\`;"
    } >"$data.sql"
    set -- "$@" --init-file="$data.sql"
fi
exec "$server" "$@" --port="$port" --bind-address=127.0.0.1 --socket="$data.sock" --character-set-server=utf8mb4
