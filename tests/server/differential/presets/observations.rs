//! The snapshot stops before each kind of observation, and before nothing else.

use test_support::{Endpoint, Redis, Server};

use super::{compare_boots, for_each_boot};
use crate::twins::{Stand, Twins, get, post, small_site};

fn twins() -> Twins {
    Twins::start("laravel", &small_site(""))
}

#[test]
fn a_boot_that_reads_the_request_gets_each_one() {
    #[rustfmt::skip]
    compare_boots(&twins(), &[
        ("$seen = $_GET;", "the request, through $_GET"),
        ("$seen = $_POST['name'] ?? 'none';", "the request, through $_POST"),
        ("$seen = isset($_COOKIE['name']);", "the request, through $_COOKIE"),
        ("$seen = array_map(fn ($it) => file_get_contents($it['tmp_name']), $_FILES);", "the request, through $_FILES"),
        ("$seen = $_REQUEST;", "the request, through $_REQUEST"),
        ("$_GET['name'] ??= 'guest'; $seen = $_GET;", "the request, through $_GET"),
        ("$seen = file_get_contents('php://input');", "the outside, through file_get_contents()"),
        ("$seen = $GLOBALS['_COOKIE'];", "the request, through $_COOKIE"),
        ("$all = $GLOBALS; $seen = $all['_GET'];", "the request, through $GLOBALS"),
        ("$name = strtoupper('_post');\n$seen = $$name;", "the request, through $_POST"),
        ("$seen = get_defined_vars()['_GET'];", "the request, through get_defined_vars()"),
        ("$seen = getenv('HTTP_X_TAG');", "the request, through getenv()"),
        ("$name = new class { function __toString() { return 'REQUEST_URI'; } };\n$seen = getenv($name);", "the request, through getenv()"),
        ("$seen = [filter_input(INPUT_GET, 'name'), filter_input(INPUT_SERVER, 'HTTP_X_TAG')];", "the request, through filter_input()"),
        ("$seen = getallheaders()['X-Tag'] ?? null;", "the request, through getallheaders()"),
    ]);
}

#[test]
fn a_boot_that_begins_the_response_does_so_for_each_request() {
    let site = small_site("")
        .ini("display_errors = 1")
        .ini("log_errors = 0")
        .ini("expose_php = 1");
    #[rustfmt::skip]
    compare_boots(&Twins::start("laravel", &site), &[
        ("header('X-Boot: 1'); $seen = headers_list();", "the request, through header()"),
        ("header_remove('X-Powered-By');", "the request, through header_remove()"),
        ("setcookie('seen', 'yes');", "the request, through setcookie()"),
        ("http_response_code(418);", "the request, through http_response_code()"),
        ("ob_start(fn ($text) => strrev($text)); $seen = ob_get_level();", "the request, through ob_start()"),
        ("echo 'first ';", "the output, through echo"),
        ("?>stray <?php", "the output, through echo"),
        ("printf('%5d ', 7);", "the output, through printf()"),
        ("exit('closed');", "the output, through exit"),
        ("$seen = $missing;", "the output, through the message \"Undefined variable $missing\""),
        ("trigger_error('careful', E_USER_WARNING);", "the output, through the message \"careful\""),
        ("@trigger_error('quiet'); $later = fn () => error_get_last()['message'];", ""),
        ("set_error_handler(function ($level, $text) use (&$seen) { $seen = $text; }); $copy = $missing;", ""),
        ("ini_set('default_charset', 'ISO-8859-1'); ini_set('default_mimetype', 'text/plain');", ""),
    ]);
}

#[test]
fn clocks_randomness_and_the_outside_are_asked_in_each_request() {
    let (twins, redis) = (twins(), Redis::start());
    let socket = format!(
        "$redis = stream_socket_client('tcp://{}'); fwrite($redis, \"INCR n\\r\\n\"); $seen = fgets($redis);",
        redis.addr
    );
    #[rustfmt::skip]
    let rows = [
        ("$seen = microtime();", "a clock, through microtime()"),
        ("$seen = hrtime(true);", "a clock, through hrtime()"),
        ("$seen = (new DateTime())->format('U.u');", "a clock, through DateTime::__construct()"),
        ("define('START', microtime(true));\n$seen = START;", "a clock, through START"),
        ("define('START', microtime(true));\n$seen = constant('START');", "a clock, through START"),
        ("define('START', microtime(true)); class Run { const SINCE = START; }\n$seen = Run::SINCE;", "a clock, through START"),
        ("define('START', microtime(true)); $later = fn () => START;", ""),
        ("$seen = [mt_rand(), mt_rand()];", "randomness, through mt_rand()"),
        ("$later = fn () => [mt_rand(), mt_rand()];", ""),
        ("$seen = bin2hex(random_bytes(8));", "randomness, through random_bytes()"),
        ("$seen = range(1, 30); shuffle($seen);", "randomness, through shuffle()"),
        ("$seen = uniqid();", "randomness, through uniqid()"),
        ("$seen = (new Random\\Randomizer())->nextInt();", "randomness, through Random\\Randomizer::__construct()"),
        (&socket, "the outside, through stream_socket_client()"),
        (
            "$db = new PDO('sqlite:' . __DIR__ . '/boots.sqlite'); // here
            $db->exec('PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS boots (n); INSERT INTO boots VALUES (1)');
            $seen = $db->lastInsertId();",
            "the outside, through PDO::__construct()",
        ),
        ("$seen = apcu_inc('boots');", "the outside, through apcu_inc()"),
        ("$seen = shell_exec('date +%s%N');", "the outside, through shell_exec()"),
        ("file_put_contents(__DIR__ . '/boots', '.', FILE_APPEND); $seen = filesize(__DIR__ . '/boots');", "the outside, through file_put_contents()"),
        ("$log = fopen(__DIR__ . '/boots', 'a'); fwrite($log, '.'); $seen = fstat($log)['size'];", "the outside, through fopen()"),
        ("$seen = bin2hex(file_get_contents('/dev/urandom', length: 8));", "the outside, through file_get_contents()"),
        ("$seen = file_get_contents('/proc/sys/kernel/random/uuid');", "the outside, through file_get_contents()"),
    ];
    for_each_boot(&twins, &rows, || twins.assert_never_repeats(&get("/")));
}

#[test]
fn an_observation_is_seen_however_it_is_reached() {
    #[rustfmt::skip]
    compare_boots(&twins(), &[
        ("$seen = array_map('getenv', ['REQUEST_URI', 'HTTP_X_TAG']);", "the request, through getenv()"),
        ("$seen = array_map('microtime', [true])[0] >= $_SERVER['REQUEST_TIME_FLOAT'];", "a clock, through microtime()"),
        ("$seen = call_user_func('time') >= $_SERVER['REQUEST_TIME'];", "a clock, through time()"),
        ("$read = getenv(...);\n$seen = $read(name: 'REQUEST_URI');", "the request, through getenv()"),
        ("$seen = (new ReflectionFunction('getenv'))->invoke('REQUEST_URI');", "the request, through getenv()"),
        ("namespace App;\n$seen = getmypid() === (int) readlink('/proc/self');", "the process, through getmypid()"),
        ("$seen = [3, 1, 2];\nusort($seen, fn ($a, $b) => isset($_GET['name']) ? $a - $b : $b - $a);", "the request, through $_GET"),
        ("$seen = preg_replace_callback('/\\w/', fn ($it) => $it[0] . count($_GET), 'a b c');", "the request, through $_GET"),
        ("function names() { yield 1; yield $_GET; yield 3; } // here\n$seen = [...names()];", "the request, through $_GET"),
        ("class Note { function __destruct() { $GLOBALS['seen'] = $_GET; } } // here\n$it = new Note(); $it->self = $it; unset($it); gc_collect_cycles();", "the request, through $_GET"),
        ("spl_autoload_register(fn ($name) => class_alias(get_class($_GET ? new class {} : new class { public $x; }), $name)); // here\n$seen = new Late();", "the request, through $_GET"),
        ("set_error_handler(function () use (&$seen) { $seen = $_GET; }); // here\n$copy = $missing;", "the request, through $_GET"),
        ("set_exception_handler(fn () => print(json_encode($_GET))); // here\nthrow new Exception();", "the request, through $_GET"),
        ("try { try { throw new Exception('on'); } finally { $seen = $_GET; } } catch (Exception $it) { $seen[] = $it->getMessage(); }", "the request, through $_GET"),
        ("$fiber = new Fiber(fn () => Fiber::suspend($_GET)); $seen = $fiber->start();", "the process, through Fiber::__construct()"),
    ]);
}

#[test]
fn what_a_boot_sets_up_without_observing_is_there_for_each_request() {
    let site = small_site("").file("../lines.txt", format!("{}\nsecond\n", "x".repeat(20_000)));
    #[rustfmt::skip]
    compare_boots(&Twins::start("laravel", &site), &[
        ("putenv('MODE=live'); $_ENV['MODE'] = getenv('MODE'); $later = fn () => [getenv('MODE'), $_ENV['MODE'], getenv('NONE')];", ""),
        ("$all = getenv(); $later = fn () => $all === getenv();", ""),
        ("umask(027); setlocale(LC_ALL, 'C.UTF-8'); date_default_timezone_set('Asia/Tokyo');
          $later = fn () => [umask(0), setlocale(LC_CTYPE, 0), setlocale(LC_ALL, 'C'), date('e')];", ""),
        ("set_time_limit(77); ignore_user_abort(true); $later = fn () => [ini_get('max_execution_time'), ignore_user_abort()];", ""),
        ("$file = fopen(__DIR__ . '/lines.txt', 'r'); fread($file, 10); $later = fn () => [strlen(fgets($file)), fgets($file), fclose($file)];", ""),
        ("$folder = opendir(__DIR__ . '/vendor'); $later = function () use ($folder) { for ($n = 0; readdir($folder) !== false; $n++); return $n; };", ""),
        ("$numbers = (function () { yield 1; yield 2; })(); $numbers->current(); $later = fn () => [$numbers->current(), $numbers->next()];", ""),
        ("$file = fopen(__DIR__ . '/lines.txt', 'r');
          $later = fn () => [flock($file, LOCK_SH), fclose($file), flock(fopen(__DIR__ . '/lines.txt', 'r'), LOCK_EX | LOCK_NB)];", ""),
        ("strtok('a b c', ' '); $later = fn () => strtok(' ');", ""),
        // PHP-FPM has stored the upload by then.
        ("ini_set('open_basedir', __DIR__ . '/public'); $later = fn () => array_column($_FILES, 'error');", "the request, through ini_set()"),
    ]);
}

#[test]
fn a_boot_that_computes_for_long_goes_on_in_each_request() {
    let boot =
        "$queue = range(1, 20000); $seen = 0; while ($queue) { $seen += array_pop($queue); }";
    compare_boots(&twins(), &[(boot, "a long computation")]);
}

#[test]
fn input_is_read_before_the_boot_lowers_the_memory_limit() {
    let boot = "@ini_set('memory_limit', '6M'); $later = fn () => strlen($_POST['text']);";
    let twins = Twins::start("laravel", &small_site(boot));
    let form = format!("text={}", "x".repeat(2_500_000));
    let visit = post("/", "application/x-www-form-urlencoded", &form);
    assert_eq!(twins.texts(&[visit]), ["2500000"]);
}

#[test]
fn a_function_of_an_unknown_extension_counts_as_observing() {
    let site = small_site("$seen = dice_roll();")
        .fixture("presets")
        .build();
    site.add_extension("dice");
    let twins = Twins::start_with(Server::builder(), "laravel", &site);
    Stand::at("/boot.php", "dice_roll", "the outside, through dice_roll()").check(&twins.ours);
    twins.assert_never_repeats(&get("/"));
}

/// PHP-FPM has no such thing, but its answers would be these.
#[test]
fn shared_state_is_read_in_each_request_and_the_log_names_the_line() {
    let site = small_site("\n$seen = OxPHP\\Shared\\Registry::counter('boots', fn () => new OxPHP\\Shared\\Counter())->add(1);").build();
    let server = Server::builder().snapshot().start_preset("laravel", &site);
    assert_eq!(
        [(); 4].map(|()| server.get("/").text()),
        ["1", "2", "3", "4"]
    );
    let message = "The snapshot holds a part of the boot";
    server.wait_for_log_count(message, 1);
    let line = server.wait_for_log(message);
    assert_eq!(
        line.field("file"),
        site.dir().join("boot.php").to_str().unwrap()
    );
    assert_eq!(line.field("line"), "3");
    assert!(
        line.field("stopped_by")
            .ends_with(r"through OxPHP\Shared\Registry::counter()"),
        "{}",
        line.raw
    );
}
