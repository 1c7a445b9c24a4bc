//! Objects that a request has left in a reference cycle.

use test_support::{Server, assert_all};

use super::stage::{output, park, resident, run};

const BOOT: &str = "class Leaky {
        public $self;
        function __destruct() {
            echo 'secret'; header('X-Secret: 1'); $_SESSION['user'] = 'ann'; $GLOBALS['destructed']++;
        }
    }
    class Late {
        function __construct(private Closure $act) {}
        function __destruct() { ($this->act)(); }
    }
    function leak() { $leaky = new Leaky(); $leaky->self = $leaky; }
    function litter($count = 30_000) {
        while ($count--) { $cycle = new stdClass(); $cycle->self = $cycle; }
    }
    $destructed = 0;";

/// Whether `collect` has run the destructor of another request's garbage. It must see none of it.
fn collects_unseen(server: &Server, collect: &str) -> bool {
    output(server, "gc_collect_cycles(); $GLOBALS['destructed'] = 0;");
    output(server, "leak();");
    let code = format!(
        "session_start(); ini_set('precision', '7'); echo 'a'; {collect};
         echo json_encode($_SESSION), ini_get('precision'), ' ', $GLOBALS['destructed'];"
    );
    let response = run(server, &code);
    assert_eq!(response.header("x-secret"), None);
    let text = response.text();
    assert!(text.starts_with("a[]7 "), "{text}");
    text.ends_with('1')
}

#[test]
fn garbage_of_one_request_is_not_destructed_into_another() {
    let server = resident(BOOT).start();
    let collections = [
        "litter()",
        "gc_collect_cycles()",
        "(new Fiber(gc_collect_cycles(...)))->start()",
        "new Late(litter(...))",
        "new Late(gc_collect_cycles(...))",
    ];
    assert_all(collections, true, |code| collects_unseen(&server, code));
}

#[test]
fn a_collection_is_put_off_where_the_request_cannot_step_aside() {
    let server = resident(BOOT).start();
    let places = [
        "ob_start(fn () => (string) !ACT()); ob_end_clean()",
        "spl_autoload_register($load = fn () => ACT()); class_exists('None'); spl_autoload_unregister($load)",
        "filter_input_array(INPUT_SERVER, ['REQUEST_URI' => ['filter' => FILTER_CALLBACK, 'options' => fn () => ACT()]])",
    ];
    for act in ["litter", "gc_collect_cycles"] {
        assert_all(places, (false, true), |place| {
            let code = place.replace("ACT", act);
            let at_once = collects_unseen(&server, &code);
            let later = "gc_collect_cycles(); echo $GLOBALS['destructed'];";
            (at_once, output(&server, later) == "1")
        });
    }
}

#[test]
fn a_request_collects_with_its_own_state_until_another_has_run() {
    let server = resident(BOOT).start();
    let own = "gc_collect_cycles(); leak(); gc_collect_cycles();";
    output(&server, "leak();");
    assert_eq!(output(&server, own), "secret");
    let parked = park(&server, "gc_collect_cycles(); PARK; gc_collect_cycles();");
    output(&server, "leak();");
    assert_eq!(parked.resume().assert_status(200).text(), "");
}
