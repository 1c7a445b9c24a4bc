//! What PHP 8.6 adds to a request's state.

use super::stage::{failing, output, park, resident, run};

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

#[test]
fn a_fatal_error_inside_a_stream_function_hides_no_later_warning() {
    let server = failing("class Broken { public $context; function stream_open() { eval('class A {} class A {}'); } }").start();
    let fail = "stream_wrapper_register('broken', 'Broken'); fopen('broken://', 'r');";
    let warn = "set_error_handler(fn ($kind, $text) => print 'warned'); fopen('/none', 'r');";
    for _ in 0..3 {
        run(&server, fail).assert_status(500);
        assert_eq!(output(&server, warn), "warned");
    }
}
