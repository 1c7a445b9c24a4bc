//! The arguments of `oxphp`, and the scripts that it runs without a server.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use test_support::{Endpoint, Server, Site, Value, is_root, json};

use crate::privileges::Installation;

const PRINT_ARGV: &str = "echo json_encode($argv);";

/// How a command ended.
#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// The output of a command that must have succeeded without complaint.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!((self.code, &*self.stderr), (Some(0), ""), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.text();
        text.parse().unwrap_or_else(|_| panic!("not JSON: {text}"))
    }

    #[track_caller]
    pub fn assert_fails(&self, code: i32, complaint: &str) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(self.stderr.contains(complaint), "{self:?}");
    }
}

fn command(site: &Site, arguments: &[&str]) -> Command {
    let mut command = Server::builder().command(site);
    command.args(arguments);
    command
}

fn oxphp_in(site: &Site, arguments: &[&str]) -> Ended {
    Ended::of(&mut command(site, arguments))
}

fn oxphp(arguments: &[&str]) -> Ended {
    oxphp_in(&Site::builder().build(), arguments)
}

/// The script is `a.php` in the working directory.
fn site_with_script(code: &str) -> Site {
    let script = format!("<?php {code}");
    Site::builder().file("../a.php", script).build()
}

#[test]
fn help_and_version_go_to_standard_output() {
    for arguments in [&["-h"][..], &["--help"], &["serve", "-h"], &["run", "-h"]] {
        assert!(oxphp(arguments).text().contains("--user=SPEC"));
    }
    assert!(oxphp(&["config", "--help"]).text().contains("config: OK"));
    let expected = format!("oxphp {}\nfeatures: ", env!("CARGO_PKG_VERSION"));
    for flag in ["-v", "--version"] {
        assert!(oxphp(&[flag]).text().starts_with(&expected));
    }
}

#[test]
fn a_bad_command_line_is_explained_and_runs_nothing() {
    let site = site_with_script("echo 'ran';");
    for (arguments, complaint) in [
        (&["--bogus", "a.php"][..], "--bogus"),
        (&["-S", "a.php"], "-S"),
        (&["serve", ".", "a.php"], "a.php"),
        (&["serve", "-n"], "-n"),
        (&["config"], "--check"),
        (&["config", "--check", "more"], "more"),
        (&["run"], "needs a script"),
        (&["-n"], "need a script"),
        (&["-d", "a=1"], "need a script"),
        (&["-c", "."], "need a script"),
        (&["-r"], "-r"),
        (&["-r", "echo 1;", "-r", "echo 2;"], "only once"),
        (&["-f", "a.php", "-r", "echo 2;"], "only once"),
        (&["--user=", "a.php"], "name:group"),
        (&["--user=a:", "a.php"], "name:group"),
        (&["serve", "--user=a:b:c"], "name:group"),
        (&["-d"], "-d"),
        (&["-d", "=1", "a.php"], "-d takes"),
        (&["-d=1", "a.php"], "-d takes"),
        (&["-d", "a=1\nb=2", "a.php"], "-d takes"),
        (&["-d", "a=b(", "a.php"], "ini syntax"),
        (&["-d", "a=\"b", "a.php"], "ini syntax"),
    ] {
        let ended = oxphp_in(&site, arguments);
        ended.assert_fails(2, complaint);
        assert_eq!(ended.stdout, "", "{arguments:?}");
    }
}

#[test]
fn config_check_gives_its_verdict_in_the_exit_code() {
    let site = Site::builder().build();
    let mut check = command(&site, &["config", "--check"]);
    assert!(Ended::of(&mut check).text().starts_with("config: OK\n"));
    let ended = Ended::of(check.env("PHP_WORKERS", "bad"));
    assert_eq!(ended.code, Some(1));
    assert!(ended.stdout.starts_with("config: INVALID\n"), "{ended:?}");
}

#[test]
fn serve_may_be_spelled_out() {
    let builder = Server::builder().file("a.php", "<?php echo PHP_SAPI;");
    assert_eq!(builder.arg("serve").start().get("/a.php").text(), "oxphp");
}

#[test]
fn arguments_reach_the_script_in_every_form() {
    let site = site_with_script(PRINT_ARGV);
    for name in ["-x", "serve"] {
        fs::copy(site.dir().join("a.php"), site.dir().join(name)).unwrap();
    }
    let code = "Standard input code";
    for (arguments, argv) in [
        (&["a.php"][..], &["a.php"][..]),
        (
            &["run", "a.php", "-h", "", "b c"],
            &["a.php", "-h", "", "b c"],
        ),
        (&["-n", "a.php", "--", "-d"], &["a.php", "--", "-d"]),
        (&["--", "-x", "--"], &["-x", "--"]),
        (&["run", "serve"], &["serve"]),
        (&["-f", "a.php", "-n", "b", "-n"], &["a.php", "b", "-n"]),
        (&["-f", "a.php", "--", "-n"], &["a.php", "-n"]),
        (&["-r", PRINT_ARGV, "b", "--"], &[code, "b", "--"]),
        (&["run", "-r", PRINT_ARGV, "--", "-v"], &[code, "-v"]),
    ] {
        assert_eq!(oxphp_in(&site, arguments).json(), json!(argv));
    }
}

#[test]
fn a_script_finds_itself_under_the_cli_sapi() {
    let script = "#!/usr/bin/env oxphp\n<?php echo json_encode([PHP_SAPI, php_sapi_name(), \
        getcwd(), __FILE__, $_SERVER['SCRIPT_NAME'], $_SERVER['SCRIPT_FILENAME'], \
        $_SERVER['argc'], getenv('OXPHP_RUN_PID') == getmypid()]);";
    let site = Site::builder().file("a.php", script).build();
    let file = site.root().join("a.php");
    symlink(&file, site.dir().join("link")).unwrap();
    assert_eq!(
        oxphp_in(&site, &["link"]).json(),
        json!(["cli", "cli", site.dir(), file, "link", "link", 1, true])
    );
    assert_eq!(oxphp(&["-r", "echo __FILE__;"]).text(), "Command line code");
}

#[test]
fn standard_streams_work_and_keep_their_order() {
    let site = site_with_script(
        "header('X: y'); echo 1; fwrite(STDOUT, fgets(STDIN)); echo 3; system('printf 4');
         fwrite(STDERR, 'a'); error_log('b');",
    );
    let input = File::open(site.write("input", "2")).unwrap();
    let ended = Ended::of(command(&site, &["a.php"]).stdin(input));
    assert_eq!((&*ended.stdout, &*ended.stderr), ("1234", "ab\n"));
}

#[test]
fn a_non_blocking_output_loses_nothing() {
    let code = "stream_set_blocking(STDOUT, false); echo str_repeat('x', 4 << 20);";
    assert_eq!(oxphp(&["-r", code]).text().len(), 4 << 20);
}

#[test]
fn the_script_path_ignores_include_path_and_open_basedir() {
    let site = site_with_script("echo 'ran';");
    let confined = oxphp_in(&site, &["-d", "open_basedir=/nowhere", "a.php"]);
    assert_eq!(confined.text(), "ran");
    // The first is on the include path, and the second is a directory.
    for path in ["helpers.php", "public"] {
        let complaint = format!("oxphp: Could not open input file: {path}\n");
        oxphp_in(&site, &[path]).assert_fails(1, &complaint);
    }
}

#[test]
fn fixed_settings_beat_ini_files_and_yield_to_d() {
    let fixed = [
        ("max_execution_time", "0", "7"),
        ("max_input_time", "-1", "7"),
        ("html_errors", "0", "1"),
        ("output_buffering", "0", "7"),
        ("implicit_flush", "1", "0"),
    ];
    for (name, value, other) in fixed {
        let setting = format!("{name}={other}");
        let site = Site::builder().ini(&setting).build();
        let code = format!("echo ini_get('{name}');");
        assert_eq!(oxphp_in(&site, &["-r", &code]).text(), value);
        assert_eq!(oxphp(&["-d", &setting, "-r", &code]).text(), other);
    }
}

#[test]
fn d_sets_directives_of_every_class_in_ini_syntax() {
    let site = site_with_script(
        "echo json_encode([function_exists('exec'), ini_get('short_open_tag'),
            error_reporting() === (E_ALL & ~E_NOTICE), ini_get('user_agent')]);",
    );
    let arguments = [
        "-ddisable_functions=exec",
        "-dshort_open_tag",
        "-derror_reporting=E_ALL & ~E_NOTICE",
        "-duser_agent=first",
        "-duser_agent=/a=b;c",
        "a.php",
    ];
    let expected = json!([false, "1", true, "/a=b;c"]);
    assert_eq!(oxphp_in(&site, &arguments).json(), expected);
}

#[test]
fn n_and_c_choose_the_ini_files() {
    let site = Site::builder()
        .ini("precision=5")
        .file("php.ini", "user_agent=chosen\ndisplay_errors=stdout")
        .file(".user.ini", "precision=6")
        .file(
            "a.php",
            "<?php foreach (array_slice($argv, 1) as $key) echo ini_get($key), ' ';",
        )
        .build();
    let read = |options: &[&str]| {
        let script = ["public/a.php", "precision", "user_agent", "display_errors"];
        oxphp_in(&site, &[options, &script].concat()).text()
    };
    assert_eq!(read(&["-n"]), "14  stderr ");
    assert_eq!(read(&["-c", "public"]), "5 chosen stdout ");
    assert_eq!(read(&["-c", "public/php.ini"]), "5 chosen stdout ");
}

#[test]
fn the_exit_code_is_the_scripts_own_or_255() {
    for (code, status, complaint) in [
        ("exit(7);", 7, ""),
        ("register_shutdown_function(fn () => exit(9));", 9, ""),
        ("nothing();", 255, "undefined function"),
        ("throw new Exception('oops');", 255, "oops"),
        ("}", 255, "Parse error"),
        ("function strlen() {}", 255, "Cannot redeclare"),
    ] {
        let site = site_with_script(code);
        for arguments in [&["-n", "a.php"][..], &["-n", "-r", code]] {
            let ended = oxphp_in(&site, arguments);
            ended.assert_fails(status, complaint);
            assert_eq!(ended.stdout, "");
        }
    }
}

#[test]
fn an_error_that_is_both_logged_and_displayed_appears_once() {
    let ended = oxphp(&["-n", "-dlog_errors", "-r", "echo $unset;"]);
    assert_eq!(ended.stderr.matches("$unset").count(), 1, "{ended:?}");
}

#[test]
fn exhausted_memory_ends_the_script_with_phps_own_code() {
    let code = "random_bytes(1 << 28);";
    let ended = oxphp(&["-n", "-dmemory_limit=8M", "-r", code]);
    // Not every PHP has a hard limit.
    let probe = "echo json_encode(ini_get('memory_hard_limit_percent') !== false);";
    match oxphp(&["-r", probe]).json() == true {
        true => ended.assert_fails(137, "Hard memory limit"),
        false => ended.assert_fails(255, "Allowed memory size"),
    }
}

#[test]
fn unwritable_output_ends_the_script() {
    let site = site_with_script(
        "register_shutdown_function(fn () => fwrite(STDERR, 'shut down')); while (true) echo 'x';",
    );
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Ended::of(command(&site, &["a.php"]).stdout(writer)).assert_fails(255, "shut down");
}

#[test]
fn time_limits_work_when_asked_for() {
    for arguments in [
        &["-n", "-r", "set_time_limit(1); while (true);"][..],
        &["-n", "-dmax_execution_time=1", "-r", "while (true);"],
    ] {
        oxphp(arguments).assert_fails(255, "Maximum execution time of 1 second");
    }
}

#[test]
fn fibers_and_the_servers_functions_work_without_a_server() {
    let code = "$fiber = new Fiber(fn () => Fiber::suspend('parked'));
        ob_start(); echo '['; $flushed = oxphp_stream_flush(); fwrite(STDOUT, '0,');
        oxphp_usleep(1);
        echo json_encode([$fiber->start(), $flushed, oxphp_finish_request(), ob_get_level(),
            oxphp_request_id(), oxphp_worker_id(), oxphp_is_worker(), getallheaders(),
            oxphp_server_info()['request_time'] === $_SERVER['REQUEST_TIME_FLOAT']]), ']';";
    assert_eq!(
        oxphp(&["-r", code]).json(),
        json!([0, ["parked", true, false, 1, "", 0, false, [], true]])
    );
}

#[test]
fn opcache_follows_enable_cli() {
    let code = "echo json_encode(opcache_get_status(false) !== false);";
    let site = site_with_script(code);
    for (setting, on) in [
        ("opcache.enable_cli=0", false),
        ("opcache.enable_cli=1", true),
    ] {
        assert_eq!(oxphp_in(&site, &["-d", setting, "a.php"]).json(), on);
    }
}

#[test]
fn superglobals_enabled_only_decides_on_the_environment() {
    let site = site_with_script(
        "echo json_encode([oxphp_superglobals_enabled(), isset($_SERVER['PATH']),
            getenv('PATH') !== false, $_SERVER['PHP_SELF'], $_SERVER['argv']]);",
    );
    let with = |value| {
        let mut command = command(&site, &["a.php"]);
        command.env("PHP_WORKERS", "matters only to the server");
        Ended::of(command.env("SUPERGLOBALS_ENABLED", value))
    };
    assert_eq!(
        with("").json(),
        json!([true, true, true, "a.php", ["a.php"]])
    );
    assert_eq!(
        with("off").json(),
        json!([false, false, true, "a.php", ["a.php"]])
    );
    with("maybe").assert_fails(1, "SUPERGLOBALS_ENABLED");
}

#[test]
fn php_binary_runs_what_its_parent_script_pipes_to_it_as_the_same_user() {
    let site = site_with_script(
        r#"$child = proc_open([PHP_BINARY], [['pipe', 'r']], $pipes);
        fwrite($pipes[0], '<?php echo json_encode([$argv, posix_geteuid() === ' . posix_geteuid()
            . ', basename(PHP_BINARY)]);');
        fclose($pipes[0]);
        exit(proc_close($child));"#,
    );
    let mut command = command(&site, &[]);
    command.args(is_root().then_some("--user=root"));
    assert_eq!(
        Ended::of(command.arg("a.php")).json(),
        json!([["Standard input code"], true, "oxphp"])
    );
}

#[test]
fn a_bare_oxphp_serves_unless_its_parent_script_feeds_it() {
    // Only the server minds the bad value, and it then stops before it binds.
    let builder = Server::builder().env("PHP_WORKERS", "bad");
    let site = site_with_script("echo 'ran';");
    let script = site.dir().join("a.php");
    let parent = std::process::id();
    for (run_pid, stdin, expected) in [
        (parent, &*script, "ran"),
        (parent + 1, &*script, "PHP_WORKERS"),
        (parent, "/dev/null".as_ref(), "PHP_WORKERS"),
    ] {
        let mut command = builder.command(&site);
        command.env("OXPHP_RUN_PID", run_pid.to_string());
        let ended = Ended::of(command.stdin(File::open(stdin).unwrap()));
        assert!(ended.stdout.contains(expected), "{ended:?}");
    }
}

#[test]
fn a_missing_or_foreign_worker_executable_is_refused() {
    let installation = Installation::new();
    let site = Site::builder().build();
    let builder = installation.builder();
    let refused = |complaint| {
        Ended::of(builder.command(&site).args(["-r", ""])).assert_fails(1, complaint);
        builder.fail_to_start().expect("ERROR", complaint);
    };
    fs::remove_file(installation.worker()).unwrap();
    refused("must be installed beside oxphp");
    symlink(test_support::program("true"), installation.worker()).unwrap();
    refused("Install both from one build");
}
