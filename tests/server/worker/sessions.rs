//! PHP sessions in a process that outlives them.

use std::fs;

use test_support::{assert_all, json};

use super::stage::{PHP_ERROR, begin, failing, output, park, resident, run};

#[test]
fn open_session_is_saved_and_unlocked_and_the_next_visitor_starts_empty() {
    let server = resident("").start();
    let id = output(
        &server,
        "session_start(); $_SESSION['user'] = 'ann'; echo session_id();",
    );
    let stranger = run(
        &server,
        "$before = [session_id(), isset($_SESSION)]; session_start();
        reply([$before, $_SESSION, session_id()]);",
    );
    let seen = stranger.json();
    assert_eq!([&seen[0], &seen[1]], [&json!(["", false]), &json!([])]);
    let new_id = seen[2].as_str().unwrap();
    assert_ne!(new_id, id);
    assert!(stranger.header("set-cookie").unwrap().contains(new_id));

    let file = server.site().dir().join(format!("sessions/sess_{id}"));
    assert_eq!(fs::read_to_string(&file).unwrap(), r#"user|s:3:"ann";"#);
    let lock = format!("reply(flock(fopen({file:?}, 'r'), LOCK_EX | LOCK_NB));");
    assert_eq!(output(&server, &lock), "true");
}

#[test]
fn session_is_saved_however_its_request_ends() {
    let server = failing("").start();
    let endings = [
        "exit;",
        "throw new Exception();",
        "fatal();",
        "exhaust_memory();",
        "time_out();",
    ];
    assert_all(endings.into_iter().enumerate(), "saved", |(id, ending)| {
        let start = format!("session_id('id{id}'); session_start();");
        run(
            &server,
            &format!("{start} $_SESSION['x'] = 'saved'; {ending}"),
        );
        output(&server, &format!("{start} echo $_SESSION['x'];"))
    });
}

#[test]
fn auto_start_gives_each_request_its_own_session() {
    let server = resident("").ini("session.auto_start = 1").start();
    let code = "$before = $_SESSION; $_SESSION['x'] = 1; PARK; reply([$before, session_id()]);";
    let seen = [park(&server, code), park(&server, code)].map(|parked| parked.resume().json());
    assert_eq!([&seen[0][0], &seen[1][0]], [&json!([]); 2]);
    assert_ne!(seen[0][1], seen[1][1]);
}

#[test]
fn id_and_data_stay_readable_after_the_session_is_closed() {
    let server = resident("").start();
    let code = "session_id('own'); session_start(); $_SESSION['x'] = 1; session_write_close();
        PARK; reply([session_id(), $_SESSION]);";
    let parked = park(&server, code);
    output(&server, "session_start(); $_SESSION['x'] = 2;");
    assert_eq!(parked.resume().json(), json!(["own", {"x": 1}]));
}

/// Keeps sessions in a static array, under settings of its own.
const STORE: &str = "
    class Store implements SessionHandlerInterface {
        public static $rows = [];
        function open($path, $name): bool { return true; }
        function close(): bool { return true; }
        function read($id): string { return self::$rows[$id] ?? ''; }
        function write($id, $data): bool { self::$rows[$id] = $data; return true; }
        function destroy($id): bool { return true; }
        function gc($lifetime): int { return 0; }
        function create_sid(): string { return bin2hex(random_bytes(16)); }
        function validateId($id): bool { return true; }
    }
    function install_store() {
        ini_set('session.name', 'SHOP');
        ini_set('session.serialize_handler', 'php_serialize');
        session_set_save_handler(new Store());
    }";

#[test]
fn save_handler_installed_once_serves_the_hundredth_request() {
    for (boot, first_request) in [("install_store();", ""), ("", "install_store();")] {
        let server = resident(&format!("{STORE} {boot}")).start();
        let count = "session_id('own'); session_start();
            echo session_name(), $_SESSION['count'] = ($_SESSION['count'] ?? 0) + 1;";
        assert_eq!(
            output(&server, &format!("{first_request} {count}")),
            "SHOP1"
        );
        for turn in 2..=100 {
            assert_eq!(output(&server, count), format!("SHOP{turn}"));
        }
        let stored = output(&server, "echo Store::$rows['own'];");
        assert_eq!(stored, r#"a:1:{s:5:"count";i:100;}"#);
        assert_eq!(server.log().count(PHP_ERROR), 0, "{}", server.log());
    }
}

#[test]
fn session_is_written_by_the_handler_and_serializer_that_opened_it() {
    let server = resident(STORE).start();
    let open = |id| format!("session_id('{id}'); session_start(); $_SESSION['x'] = 1; PARK;");
    let in_file = park(&server, &open("file"));
    let in_store = park(&server, &format!("install_store(); {}", open("store")));
    in_store.resume().assert_status(200);
    in_file.resume().assert_status(200);
    let stored = run(&server, "reply(Store::$rows);").json();
    assert_eq!(stored, json!({"store": r#"a:1:{s:1:"x";i:1;}"#}));
    let file = server.site().dir().join("sessions/sess_file");
    assert_eq!(fs::read_to_string(file).unwrap(), "x|i:1;");
}

#[test]
fn save_handler_may_park_while_it_reads_and_writes() {
    let boot = format!(
        "{STORE} session_set_save_handler(new class extends Store {{
            function read($id): string {{ park_at_gate(\"read-$id\"); return parent::read($id); }}
            function write($id, $data): bool {{ park_at_gate(\"write-$id\"); return parent::write($id, $data); }}
        }}, false);"
    );
    let server = resident(&boot).start();
    let code = |id| format!("session_id('{id}'); session_start(); $_SESSION['{id}'] = 1;");
    let requests = ["a", "b"].map(|id| begin(&server, &code(id)));
    for gates in [["read-a", "read-b"], ["write-a", "write-b"]] {
        for gate in gates {
            server.site().wait_for_arrival(gate);
        }
        gates.iter().for_each(|gate| server.site().open_gate(gate));
    }
    for mut request in requests {
        request.read_response().assert_status(200);
    }
    let code = "while (count(Store::$rows) < 2) oxphp_usleep(1000); reply(Store::$rows);";
    assert_eq!(
        run(&server, code).json(),
        json!({"a": "a|i:1;", "b": "b|i:1;"})
    );
}

#[test]
fn ten_sessions_can_be_open_at_once() {
    let server = resident("").start();
    let start = |id: usize| format!("session_id('id{id}'); session_start();");
    let open = |id| {
        park(
            &server,
            &format!("{} $_SESSION['x'] = {id}; PARK;", start(id)),
        )
    };
    for parked in (0..10).map(open).collect::<Vec<_>>() {
        parked.resume().assert_status(200);
    }
    for id in 0..10 {
        let saved = output(&server, &format!("{} echo $_SESSION['x'];", start(id)));
        assert_eq!(saved, id.to_string());
    }
}

#[test]
fn requests_with_one_session_id_take_turns_in_any_process() {
    let code = "session_id('shared'); session_start(); $count = $_SESSION['count'] ?? 0;
        oxphp_usleep(10_000); echo $_SESSION['count'] = $count + 1;";
    for processes in [1, 2] {
        let server = resident("").workers(processes).start();
        let requests: Vec<_> = (0..10).map(|_| begin(&server, code)).collect();
        let mut counts: Vec<u32> = (requests.into_iter())
            .map(|mut request| request.read_response().text().parse().unwrap())
            .collect();
        counts.sort_unstable();
        assert_eq!(counts, Vec::from_iter(1..=10));
    }
}

#[test]
fn waiting_for_a_session_ends_at_the_deadline() {
    let server = failing("").start();
    let start = "session_id('shared'); session_start();";
    let holder = park(&server, &format!("{start} PARK; $_SESSION['x'] = 'kept';"));
    run(&server, &format!("set_time_limit(1); {start}")).assert_status(504);
    holder.resume().assert_status(200);
    assert_eq!(
        output(&server, &format!("{start} echo $_SESSION['x'];")),
        "kept"
    );
}
