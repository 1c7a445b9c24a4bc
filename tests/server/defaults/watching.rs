//! `WATCH_PATHS` and the files that the application writes.

use std::thread::sleep;
use std::time::Duration;

use test_support::{Endpoint, wait_until};

use crate::scenes::running;

const WRITES: &str = r#"
    session_start();
    $_SESSION['count'] = ($_SESSION['count'] ?? 0) + 1;
    static $log;
    fwrite($log ??= fopen('../app.log', 'a'), "a line\n");
    error_log('another', 3, __DIR__ . '/../errors.log');
    @mkdir('../cache/deep', recursive: true);
    file_put_contents($draft = tempnam('../cache', 'draft'), '<?php return 1;');
    chmod($draft, 0644);
    rename($draft, '../cache/deep/view.php');
    touch('../cache/deep/view.php');
    copy('../cache/deep/view.php', '../cache/copy');
    unlink('../cache/copy');
    (new PDO('sqlite:../data.sqlite'))->exec('CREATE TABLE IF NOT EXISTS t (a); INSERT INTO t VALUES (1)');
    echo file_get_contents('../word');"#;

#[test]
fn what_php_writes_causes_no_reload_and_an_edit_does() {
    let builder = running(WRITES)
        .file("../word", "first")
        .env("WATCH_PATHS", ".");
    for server in builder.classic_and_resident() {
        for _ in 0..3 {
            assert_eq!(server.get("/test.php").text(), "first");
            // The time in which a reload would begin.
            sleep(Duration::from_millis(400));
        }
        assert_eq!(server.log().count("Reloading"), 0);
        server.site().write("../word", "second");
        wait_until("a reload, however busy PHP is", || {
            server.get("/test.php").assert_status(200);
            server.log().count("Reload complete") > 0
        });
    }
}
