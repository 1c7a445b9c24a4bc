//! What PHP 8.6 adds to a request's state.

use super::stage::{output, park, resident};

#[test]
fn stored_stream_errors_belong_to_the_request_that_caused_them() {
    let server = resident("").start();
    let fail = "fopen('/none/secret', 'r', context: stream_context_create(['stream' =>
        ['error_mode' => StreamErrorMode::Silent, 'error_store' => StreamErrorStore::All]]));";
    let show = "echo count(stream_last_errors());";
    let parked = park(&server, &format!("{fail} PARK; {show}"));
    assert_eq!(output(&server, show), "0");
    assert_eq!(parked.resume().text(), "1");
    assert_eq!(output(&server, &format!("{fail} {show}")), "1");
    assert_eq!(output(&server, show), "0");
}
