//! `[[service]]`, and the host's own servers.

use std::net::TcpListener;

use crate::project::{BUGGY, Project, RIGHT, Ran, assert_says, has_overlay, is_alive};

/// A server of rows, which refuses one that it has. It keeps them in the file that its second argument names, if any.
const SERVER: &str = r#"import os, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
file = os.path.expandvars(sys.argv[2])
rows = open(file).read().split() if os.path.exists(file) else []
while True:
    client, _ = server.accept()
    row = client.recv(99).decode()
    if row == "die":
        sys.exit("told to die")
    client.sendall(b"old" if row in rows else b"new")
    rows.append(row)
    client.close()
    if file != "-":
        open(file, "w").write(" ".join(rows))
"#;
const CLIENT: &str = r#"import os, socket
def put(row):
    with socket.create_connection(("127.0.0.1", int(os.environ["ROWS_PORT"]))) as server:
        server.sendall(row.encode())
        return server.recv(9).decode()
"#;
const TESTS: &str = "import unittest\nfrom calc import add\nfrom client import put\n\nclass Rows(unittest.TestCase):\n    \
                     def test_rows(self):\n        self.assertEqual([put('table'), put('row')], ['old', 'new'])\n\n    \
                     def test_add(self):\n        self.assertEqual([add(2, 3), add(7, 1)], [5, 8])\n";
const SETTINGS: &str = "[test]\ncommand = [\"python\", \"-m\", \"unittest\"]\n";

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn with_rows(data: &str, port: u16) -> Project {
    let settings = format!(
        "{SETTINGS}[[service]]\ncommand = [\"python\", \"server.py\", \"{port}\", \"{data}\"]\nport = {port}\n\
         ready = [\"python\", \"-c\", \"import client; client.put('ping')\"]\nsetup = [\"python\", \"migrate.py\"]\n\
         env = {{ ROWS_PORT = \"{port}\" }}\n"
    );
    Project::quick(&[
        ("server.py", SERVER),
        ("client.py", CLIENT),
        ("schema.py", "TABLE = 'table'\n"),
        ("migrate.py", "import client, schema\nassert client.put(schema.TABLE) == 'new'\n"),
        ("calc.py", RIGHT),
        ("test_rows.py", TESTS),
        ("switchback.toml", &settings),
    ])
}

fn backends() -> impl Iterator<Item = &'static str> {
    ["portable", "overlay"].into_iter().take(1 + usize::from(has_overlay()))
}

#[test]
fn each_state_has_a_server_of_its_own_and_the_set_up_runs_once() {
    for (backend, data) in backends().zip(["rows.db", "${TMPDIR}/rows.db"]) {
        let port = free_port();
        let project = with_rows(data, port);
        project.edit("calc.py", "a + b", "b + a");
        let before = project.snapshot();
        let mut verify = project.switchback(&["-v", "--json", "--backend", backend, "verify"]);
        let ran = Ran::of(verify.env("TMPDIR", std::env::temp_dir()));
        assert_eq!(ran.json()["verdict"], "accepted", "{}", ran.text());
        assert_eq!(ran.stderr.matches("python migrate.py").count(), 1, "{}", ran.stderr);
        assert_eq!(project.snapshot(), before);
        assert!(!is_alive(&format!("server.py\0{port}")));
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_set_up_runs_again_where_a_change_touches_it() {
    for (backend, data) in backends().zip(["-", "rows.db"]) {
        let project = with_rows(data, free_port());
        let verify = |verdict| project.verify(&["--backend", backend], verdict);
        project.edit("schema.py", "'table'", "'other'");
        assert_says(&verify("rejected")["findings"], &["it breaks", "test_rows"]);
        project.write("schema.py", "TABLE = missing\n");
        assert_says(&verify("rejected")["findings"], &["migrate.py`, the set-up", "NameError"]);

        // What the base has broken is no fault of a change.
        project.commit();
        project.edit("calc.py", "a + b", "b + a");
        assert_says(&verify("error")["error"], &["the set-up", "NameError"]);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_bug_is_mended_beside_a_service() {
    let project = with_rows("rows.db", free_port());
    project.write("calc.py", BUGGY);
    project.write("../config/switchback/config.toml", "");
    let run = project.fix(&[], "fixed");
    assert_says(&run["patch"], &["+    return a + b"]);
    if has_overlay() {
        assert_says(&run["behaviour"], &["add("]);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_service_that_fails_gives_its_cause_and_no_verdict() {
    let port = free_port();
    let project = with_rows("rows.db", port);
    let good = project.read("switchback.toml");
    let error_with = |old: &str, new: &str, says: &[&str]| {
        project.write("switchback.toml", good.replace(old, new));
        project.commit();
        project.write("calc.py", format!("{}# More.\n", project.read("calc.py")));
        assert_says(&project.verify(&[], "error")["error"], says);
        assert!(!is_alive(&format!("server.py\0{port}")));
    };
    error_with("\"python\", \"server.py\"", "\"no-such-server\"", &["is not installed", "no-such-server"]);
    error_with(
        "client.put('ping')\"]",
        "1 / 0\"]\ntimeout = 1",
        &["not ready after 1s", "ZeroDivisionError", "`timeout`"],
    );
    error_with(
        "[[service]]",
        &format!("[[service]]\nname = \"redis\"\nport = {port}\n[[service]]"),
        &["both have the port"],
    );
    let twin = good[good.find("[[service]]").unwrap()..].replace("port = ", "# ").replace("setup", "# ");
    error_with("[[service]]", &format!("{twin}[[service]]"), &["already in use"]);

    // The same death is the patch's fault if only the patch brings it about.
    project.write("switchback.toml", &good);
    project.commit();
    project.write("calc.py", format!("import client, time\nclient.put('die')\ntime.sleep(1)\n{RIGHT}"));
    assert_says(&project.verify(&[], "rejected")["findings"], &["exited with status 1", "told to die"]);
    error_with("", "", &["exited with status 1", "told to die"]);
}

#[test]
#[ignore = "second tier: needs PostgreSQL, MariaDB and Redis"]
fn known_servers_need_only_a_name() {
    let [postgres, mysql, redis] = [(); 3].map(|()| free_port());
    let sql = format!("mariadb --no-defaults -h 127.0.0.1 -P {mysql} -u shop \"-pit's\" -N shop -e");
    let settings = format!(
        "[[service]]\nname = \"postgres\"\nport = {postgres}\nenv = {{ POSTGRES_USER = \"shop\" }}\n\
         setup = [\"psql\", \"-c\", \"create table t (id int primary key)\"]\n\
         [[service]]\nname = \"MariaDB\"\nport = {mysql}\nsetup = ['''{sql} \"create table t (id int primary key)\"''']\n\
         env = {{ MYSQL_USER = \"shop\", MYSQL_PASSWORD = \"it's\", MYSQL_DATABASE = \"shop\" }}\n\
         [[service]]\nname = \"redis\"\nport = {redis}\nsetup = [\"redis-cli -p {redis} set n 1\"]\n"
    );
    let test = format!(
        "set -e\n. ./value.sh\npsql -h ${{TMPDIR:-/tmp}} -c 'insert into t values (1)'\n{sql} 'insert into t values (1)'\n\
         [ $(redis-cli -p {redis} incr n) = $value ]\n"
    );
    let settings = format!("[test]\ncommand = [\"sh\", \"test.sh\"]\n{settings}");
    let project = Project::quick(&[("switchback.toml", &settings), ("test.sh", &test), ("value.sh", "value=2\n")]);
    project.write("value.sh", "value=$((1 + 1))\n");
    for backend in backends() {
        let verified = project.verify(&["--backend", backend], "accepted");
        assert_says(&verified["checked"], &["1 stayed green"]);
        assert!(!is_alive(&format!("postgres-{postgres}")) && !is_alive(&format!("mysql-{mysql}")));
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn runs_take_turns_at_a_server_of_the_host() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let test = format!(
        "import calc, socket, time, unittest\nclass Alone(unittest.TestCase):\n    def test_alone(self):\n        \
         with socket.create_connection(('127.0.0.1', {port})):\n            time.sleep(0.5)\n        assert calc.add(1, 2) == 3\n"
    );
    let settings = format!("{SETTINGS}[sandbox]\nhost_ports = [{port}]\n");
    let project = Project::quick(&[("calc.py", RIGHT), ("test_it.py", &test), ("switchback.toml", &settings)]);
    project.run(&["trust"]);
    project.edit("calc.py", "a + b", "b + a");
    let (sender, overlaps) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            std::thread::sleep(std::time::Duration::from_millis(300));
            server.set_nonblocking(true).unwrap();
            let _ = sender.send(server.accept().is_ok());
            server.set_nonblocking(false).unwrap();
            let _ = std::io::copy(&mut client, &mut std::io::sink());
        }
    });
    project.verify(&[], "accepted");
    let overlaps = Vec::from_iter(overlaps.try_iter());
    assert!(overlaps.len() >= 2 && !overlaps.contains(&true), "{overlaps:?}");
}
