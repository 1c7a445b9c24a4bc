//! A request that begins at the snapshot reads its input, and ends, as under PHP-FPM.

use std::fs;

use test_support::{Server, assert_all, json};

use super::visits;
use crate::twins::{AFTER_BOOT, Stand, Twins, Visit, get, post, small_site};

#[test]
fn bodies_of_each_kind_and_size_are_read_alike() {
    let boot = "ini_set('display_errors', '1');
        set_error_handler(fn ($level, $text) => throw new ErrorException($text));
        $later = fn () => [
            $_SERVER['REQUEST_METHOD'], $_GET, $_POST, $_REQUEST, md5(file_get_contents('php://input')),
            array_map(fn ($it) => [$it['name'], $it['error'], $it['size'], is_uploaded_file($it['tmp_name'])], $_FILES),
            error_get_last()['message'] ?? null,
        ];";
    let site = small_site(boot)
        .ini("post_max_size = 200K\nupload_max_filesize = 100K\nmax_input_vars = 5")
        .ini("log_errors = 0");
    let twins = Twins::start("laravel", &site);
    AFTER_BOOT.check(&twins.ours);
    let form = "application/x-www-form-urlencoded";
    let text = |kib: usize| "x".repeat(kib << 10);
    let visits = [
        post("/?a=query", form, "a=body&list[]=1&list[]=2"),
        post("/", form, ""),
        post("/", form, &format!("a={}", text(90))),
        post("/", form, &format!("a={}", text(300))),
        post("/", form, "a=1&b=2&c=3&d=4&e=5&f=6&g=7"),
        post("/", "application/json", r#"{"a": 1}"#),
        post("/shop", form, "a=put").method("PUT"),
        post("/shop", "text/plain", &text(300)).method("PUT"),
        post("/", "multipart/form-data", "no boundary"),
        Visit::upload("/", "small", "a letter"),
        Visit::upload("/", "large", &text(150)),
        Visit::upload("/", "huge", &text(300)),
        Visit::upload("/shop", "patch", "a letter").method("PATCH"),
        get("/?a=head").method("HEAD"),
        get("/?a=1&b=2&c=3&d=4&e=5&f=6&g=7"),
        get("/"),
    ];
    assert_all(&visits, 200, |visit| {
        twins.resume(std::slice::from_ref(visit))[0].status
    });
    assert_eq!(
        fs::read_dir(twins.site().tmp()).unwrap().count(),
        0,
        "uploads are left"
    );
}

#[test]
fn the_boots_destructors_and_shutdown_functions_run_however_a_request_ends() {
    let boot = r"class Part { static $kept; public $self; function __construct(public $name) {} function __destruct() { echo ' ~', $this->name; } }
        $first = new Part('first');
        $cycle = new Part('cycle');
        $cycle->self = $cycle;
        Part::$kept = new Part('static');
        $pending = (function () { try { yield; } finally { echo ' finally'; } })();
        $pending->current();
        register_shutdown_function(fn () => print(' shutdown ' . substr(error_get_last()['message'] ?? '', 0, 18)));
        function nest($depth) { return $depth ? array_map('nest', [$depth - 1])[0] + 1 : 0; }
        function endless() { return endless() + 1; }
        $later = function () {
            $own = new Part('own');
            switch ($_GET['page']) {
                case 'exit': exit('left');
                case 'throw': throw new Exception('thrown');
                case 'fatal': eval('function nest() {}');
                case 'endless': ini_set('memory_limit', '16M'); endless();
                case 'deep': return nest(5000);
                case 'early': echo 'sent'; fastcgi_finish_request();
            }
        };";
    let twins = Twins::start("laravel", &small_site(boot).ini("log_errors = 0"));
    AFTER_BOOT.check(&twins.ours);
    let pages = [
        "plain", "exit", "throw", "fatal", "endless", "deep", "early", "plain",
    ];
    let texts = twins.texts(&pages.map(|page| get(&format!("/?page={page}"))));
    assert!(
        texts[0].contains("shutdown") && texts[0].contains("~static"),
        "{texts:?}"
    );
}

#[test]
fn a_time_limit_that_the_boot_sets_counts_from_each_request() {
    let boot = "set_time_limit(1);
        register_shutdown_function(fn () => print(' ' . connection_status()));
        $later = function () { while (isset($_GET['spin'])); return 'done'; };";
    let twins = Twins::start("laravel", &small_site(boot).ini("log_errors = 0"));
    AFTER_BOOT.check(&twins.ours);
    // Our status for a timeout is 504 in every mode, so only the bodies are compared.
    let texts = twins.resuming(2, || {
        twins.agree(|server| ["/?spin", "/"].map(|target| get(target).send(server).text()))
    });
    assert_eq!(texts, [" 2", "\"done\" 0"]);
}

#[cfg(php84)]
#[test]
fn recursion_past_the_end_of_the_stack_is_an_error() {
    let boot = "function nest() { return array_map('nest', [1]); }
        $later = function () { try { nest(); } catch (Error $it) { return substr($it->getMessage(), 0, 23); } };";
    let twins = Twins::start("laravel", &small_site(boot));
    AFTER_BOOT.check(&twins.ours);
    assert_eq!(
        twins.texts(&[get("/"), get("/")]),
        ["\"Maximum call stack size\""; 2]
    );
}

#[test]
fn a_script_that_observes_nothing_still_ends_in_each_request() {
    let site = small_site("").file(
        "index.php",
        "<?php register_shutdown_function(fn () => print(json_encode($_GET)));",
    );
    let twins = Twins::start("laravel", &site);
    assert_eq!(
        twins.texts(&[get("/?a=1"), get("/?b=2")]),
        [r#"{"a":"1"}"#, r#"{"b":"2"}"#]
    );
}

#[test]
fn settings_that_act_before_the_script_leave_no_snapshot() {
    let boot = "$later = fn () => [$_SESSION['name'] ?? null, $_SESSION['name'] = $_GET['name'], ob_list_handlers()];";
    for setting in ["session.auto_start", "zlib.output_compression"] {
        let twins = Twins::start("laravel", &small_site(boot).ini(&format!("{setting} = On")));
        Stand::nowhere(&format!("{setting} is on")).check(&twins.ours);
        (twins.ours.log()).expect("WARN", "There is no snapshot");
        let pages = twins.agree(|server| {
            let jar = Default::default();
            ["/?name=ann", "/?name=bob"].map(|target| {
                let request = server
                    .request(target)
                    .cookies(&jar)
                    .header("Accept-Encoding: gzip");
                request.arg("--compressed").send().assert_status(200).json()
            })
        });
        match setting {
            "session.auto_start" => assert_eq!(pages[1][0], "ann"),
            _ => assert!(pages[1][2].to_string().contains("zlib"), "{pages:?}"),
        }
    }
}

#[test]
fn phps_own_defaults_for_the_superglobals_are_honoured() {
    let boot = "$mode = $_ENV['MODE'] ?? null;
        $later = fn () => [$_SERVER['argv'], $_SERVER['argc'], $_REQUEST, $_SERVER['HTTP_X_TAG'] ?? null];";
    let ini =
        "register_argc_argv = On\nvariables_order = EGPCS\nrequest_order =\noutput_buffering = 0";
    let twins = Twins::start("laravel", &small_site(boot).ini(ini));
    AFTER_BOOT.check(&twins.ours);
    assert_eq!(twins.resume(&visits())[0].json()[0], json!(["name=ann"]));
}

#[test]
fn code_that_is_preloaded_or_compiled_to_machine_code_is_still_sensed() {
    let library = "<?php function sum($rounds) {
            for ($i = $sum = 0; $i < $rounds; $i++) {
                $sum += $i === 5000 ? strlen($_SERVER['REQUEST_URI']) : $i % 7;
            }
            return $sum;
        }";
    let report = "$later = fn () => [$sum, sum(6000), opcache_get_status(false)['jit']['on']];";
    for jit in ["tracing", "function"] {
        let site = small_site(&format!("$sum = sum(1000); {report}"))
            .file("../library.php", library)
            .ini(&format!(
                "opcache.jit = {jit}\nopcache.jit_buffer_size = 16M"
            ))
            .build();
        let preload = site.dir().join("library.php");
        let ini = format!(
            "opcache.preload = {}\nopcache.preload_user = www-data",
            preload.display()
        );
        site.write("../ini/preload.ini", ini);
        let twins = Twins::start_with(Server::builder(), "laravel", &site);
        AFTER_BOOT.check(&twins.ours);
        assert_eq!(twins.resume(&visits())[0].json()[2], true);

        // The loop is hot by now.
        site.edit("../boot.php", &format!("<?php $sum = sum(6000); {report}"));
        Stand::at(
            "/library.php",
            "REQUEST_URI",
            "the request, through $_SERVER['REQUEST_URI']",
        )
        .reach(&twins.ours, "/");
        twins.resume(&visits());
    }
}
