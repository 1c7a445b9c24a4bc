//! Streams, sockets, pipes and locks.

use test_support::assert_table;

use super::{builder, when_released};

const BULK: &str = "[8388608,true]";
const SELECTED: &str = r#"[1,["ours",7]]"#;

fn check(hooks: &str, rows: &[(&str, &str)]) {
    let server = builder(hooks).start();
    assert_table(rows.iter().copied(), |scene| {
        when_released(&server, "/released.php?", scene)
    });
}

#[test]
fn streams_alone_parks_reads_writes_selects_and_locks() {
    let rows = [
        ("tcp", "hi"),
        ("unix", "hi"),
        ("no-timeout", "hi"),
        ("write", BULK),
        ("write-no-timeout", BULK),
        ("select", SELECTED),
        ("select-2000", SELECTED),
        ("pipe-read", "hi"),
        ("pipe-write", BULK),
        ("shell_exec", "hi"),
        ("flock", "true"),
    ];
    check("streams", &rows);
}

#[test]
fn net_parks_every_other_wait_on_a_socket() {
    let rows = [
        ("pair", "hi"),
        ("exported", "hi"),
        ("udp", "hi"),
        ("udg", "hi"),
        ("recvfrom", "hi"),
        ("connect", "true"),
        ("connect-unix", "true"),
        ("accept", "hi"),
        ("own-fiber", r#"["hi in own-fiber",null,true]"#),
        ("socket_read", "hi"),
        ("socket_recv-all", "hi"),
        ("socket_recvmsg", "hi"),
        ("socket_write", BULK),
        ("socket_sendmsg", BULK),
        ("socket_select", "1"),
        ("socket_connect", "true"),
        ("socket_accept", "hi"),
        ("ftp_connect", r"FTP\Connection"),
    ];
    check("all", &rows);
}

#[test]
fn closing_what_a_request_waits_on_harms_nobody() {
    let rows = [
        ("fclose-under-accept", r#"["hi",false,false]"#),
        ("proc_close-under-read", r#"["hi",false]"#),
        (
            "socket_close-under-read",
            r#"[false,"Bad file descriptor"]"#,
        ),
        ("fclose-under-select", "false"),
    ];
    check("all", &rows);
}
