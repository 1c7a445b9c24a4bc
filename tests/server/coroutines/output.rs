//! Coroutines that print to a client that does not keep up.

use test_support::{Endpoint, wait_until};

use super::{Serving, with_scripts};

const NO_SPOOL: (&str, &str) = ("RESPONSE_SPOOL_MAX_BYTES", "1");
const BLOCK: usize = 300_000;
const BLOCKS: usize = 30;

#[test]
fn siblings_never_tear_each_others_output() {
    let code = format!(
        "isset($_GET['buffered']) && ob_start(null, 100_000);
         all(3, function ($i) {{
             for ($n = 0; $n < {BLOCKS}; $n++) {{
                 echo str_repeat($i, {BLOCK});
                 flush();
                 $n % 2 ? Co::sleep(0.0001) : go(fn () => print(str_repeat(3, {BLOCK})));
             }}
         }});"
    );
    for serving in Serving::ALL {
        let server = serving.start(
            with_scripts(&[("a.php", &code)]).env(NO_SPOOL.0, NO_SPOOL.1),
            "",
        );
        for target in ["/a.php", "/a.php?buffered"] {
            let request = server.request(target).arg("--limit-rate").arg("100M");
            let body = request.send().text().into_bytes();
            assert_eq!(body.len(), BLOCK * (BLOCKS * 3 + BLOCKS * 3 / 2));
            for block in body.chunks(BLOCK) {
                assert!(block == vec![block[0]; BLOCK], "a torn block");
            }
        }
    }
}

#[test]
fn a_request_that_waits_for_its_client_delays_no_other_borrower() {
    let stalled = "global $pool;
        go(fn () => $pool->put($pool->pop()));
        for ($i = 1; true; $i++) {
            mark('sent', $i);
            echo str_repeat('x', 100_000);
            oxphp_stream_flush();
        }";
    let holder = "global $pool; $loans = [$pool->pop(), $pool->pop()];
        park_at_gate('return');
        array_map($pool->put(...), $loans);
        $pool->put($pool->pop());
        echo 'served';";
    let builder = with_scripts(&[
        ("stalled.php", stalled),
        ("holder.php", holder),
        ("empty.php", ""),
    ]);
    let server = Serving::Worker.start(
        builder.env(NO_SPOOL.0, NO_SPOOL.1),
        "$pool = new FakePool(2);",
    );
    let holder = server.request("/holder.php").spawn();
    server.site().wait_for_arrival("return");
    let mut client = server.connect();
    client.send_head("GET /stalled.php", &[]).read_head();
    // The worker takes another request only while the stream waits.
    wait_until("the stream to stall", || {
        let before = server.site().mark("sent");
        server.get("/empty.php").assert_status(200);
        server.site().mark("sent") == before
    });
    server.site().open_gate("return");
    assert_eq!(holder.finish().text(), "served");
}
