//! The directory, which users keep.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use test_support::{Endpoint, Value, json, program, wait_until};

use super::{TRIGGER, listed, profile, profiling, route, run_of};

fn names(directory: &Path) -> BTreeSet<String> {
    let name =
        |file: std::io::Result<fs::DirEntry>| file.unwrap().file_name().into_string().unwrap();
    fs::read_dir(directory).unwrap().map(name).collect()
}

fn index(directory: &Path) -> Vec<Value> {
    let index = fs::read_to_string(directory.join("index.json")).unwrap();
    index
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_run_is_private_files_and_a_line_that_outlast_the_server() {
    let (parent, builder) = profiling(&[("a", "twice(); http_response_code(201);")]);
    let directory = parent.path().join("new");
    let builder = builder.env("PROFILER_OUTPUT_DIR", &directory);
    let server = builder.start();
    let agent = format!("User-Agent: {}", "é".repeat(400));
    let request =
        server
            .request("/a.php?card=1")
            .headers(&[TRIGGER, "X-Request-ID: ..a.b-c.defg", &agent]);
    let run = run_of(&server, &request.method("PUT").send());
    let (id, mut entry) = (run.id().to_owned(), run.entry.clone());
    assert_eq!((&id[13..23], id.len()), ("-__a_b-c_-", 27));
    assert_eq!(index(&directory), [entry.clone()]);
    let mut take = |key| entry.as_object_mut().unwrap().remove(key).unwrap();
    assert!(take("timestamp_ms").as_u64() <= id[..13].parse().ok() && take("duration_ms").is_u64());
    let agent = take("user_agent").as_str().unwrap().to_owned();
    assert!(
        agent.len() <= 512 && agent.ends_with("é…(truncated)"),
        "{agent}"
    );
    let expected = json!({
        "run_id": id, "request_id": "..a.b-c.defg", "trace_id": "", "method": "PUT", "url": "/a.php",
        "status": 201, "client_ip": "127.0.0.1", "source": "Header", "span_count": 3, "event_count": 0,
        "error_count": 0, "leaked_count": 0, "truncated": false, "oxphp_version": env!("CARGO_PKG_VERSION"),
        "formats": ["xhprof.json", "speedscope.json"],
    });
    assert_eq!(entry, expected);
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&directory), names(&directory).len()), (0o700, 3));
    names(&directory)
        .iter()
        .for_each(|name| assert_eq!(mode(&directory.join(name)), 0o600));
    let xhprof = run.fetch("xhprof.json").body;
    server.wait_for_metric(
        "oxphp_profiler_bytes_written_total{format=\"xhprof\"}",
        xhprof.len() as u64,
    );
    drop(server);

    let server = builder.start();
    let ask = |suffix: &str| route(&server, &format!("runs/{id}{suffix}"));
    assert_eq!(ask("").send().json()["run_id"], id);
    assert_eq!(ask(".xhprof.json").send().body, xhprof);
    ask(".pprof").send().assert_status(404);
    ask("").method("DELETE").send().assert_status(204);
    ask("").method("DELETE").send().assert_status(404);
    assert_eq!(
        (names(&directory), index(&directory)),
        (["index.json".into()].into(), vec![])
    );
}

/// Each folder was written by that release, and must never be changed.
#[test]
fn directories_of_released_versions_still_open() {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stored-profiles");
    assert!(names(&releases).contains("0.1.0"));
    for stored in names(&releases).iter().map(|name| releases.join(name)) {
        let (directory, builder) = profiling(&[("a", "")]);
        for name in names(&stored) {
            let copy = directory.path().join(&name);
            fs::copy(stored.join(&name), &copy).unwrap();
            // As if the server's account owned it.
            fs::set_permissions(copy, PermissionsExt::from_mode(0o666)).unwrap();
        }
        let orphan = directory.path().join("1-a-0000.pprof");
        fs::write(&orphan, "").unwrap();
        let (server, old) = (builder.start(), index(&stored).remove(0));
        let new = profile(&server, "/a.php").entry;
        wait_until("the clean-up", || !orphan.exists());

        assert_eq!(listed(&server), [new.clone(), old.clone()]);
        let path = format!("runs/{}", old["run_id"].as_str().unwrap());
        assert_eq!(route(&server, &path).send().json(), old);
        for name in names(&stored).iter().filter(|name| *name != "index.json") {
            let served = route(&server, &format!("runs/{name}")).send();
            assert_eq!(served.body, fs::read(stored.join(name)).unwrap(), "{name}");
        }
        route(&server, &path)
            .method("DELETE")
            .send()
            .assert_status(204);
        assert_eq!(
            (index(directory.path()), names(directory.path()).len()),
            (vec![new], 3)
        );
    }
}

#[test]
fn clean_up_removes_old_runs_and_orphans_and_follows_no_link() {
    let (directory, builder) = profiling(&[("a", "")]);
    let path = |name: &str| directory.path().join(name);
    let own = ["notes.txt", "1-a-0000.svg", "mine.collapsed"];
    for name in own
        .into_iter()
        .chain(["1-a-0000.pprof", "1-a-0000.pprof.tmp"])
    {
        fs::write(path(name), "kept").unwrap();
    }
    fs::write(
        path("index.json"),
        "{\"run_id\": \"2-b-0000\"}\n{\"run_id\": \"torn",
    )
    .unwrap();
    symlink(path("notes.txt"), path("2-b-0000.collapsed")).unwrap();
    symlink(path("notes.txt"), path("index.json.tmp")).unwrap();
    let server = (builder.env("PROFILER_RETENTION_COUNT", "2"))
        .env("PROFILER_OUTPUT_FORMATS", "pprof, svg")
        .start();
    assert_ne!(route(&server, "runs/2-b-0000.collapsed").send().status, 200);
    let runs = [(); 3].map(|()| profile(&server, "/a.php"));
    let kept = runs[1..].iter().map(|run| format!("{}.pprof", run.id()));
    let expected: BTreeSet<_> = (own
        .into_iter()
        .chain(["index.json"])
        .map(String::from)
        .chain(kept))
    .collect();
    wait_until("the clean-up", || {
        names(directory.path()) == expected && index(directory.path()).len() == 2
    });
    assert_eq!(
        listed(&server),
        [runs[2].entry.clone(), runs[1].entry.clone()]
    );
    assert_eq!(server.metric("oxphp_profiler_in_memory_runs"), 2);
    assert_eq!(fs::read_to_string(path("notes.txt")).unwrap(), "kept");
}

#[test]
fn a_run_that_is_not_written_is_counted_and_stays_in_memory() {
    let (directory, builder) = profiling(&[("a", "leaf();")]);
    let server = builder
        .clone()
        .env("PROFILER_DISK_MAX_PER_SEC", "0")
        .start();
    let run = profile(&server, "/a.php");
    assert_eq!(
        (&*run.outline(), &run.entry["formats"]),
        ("leaf", &json!([]))
    );
    assert_eq!(server.metric("oxphp_profiler_disk_drops_total"), 1);
    assert_eq!(names(directory.path()), [].into());

    let server = builder.env("PROFILER_OUTPUT_FORMATS", "none").start();
    let run = profile(&server, "/a.php");
    assert_eq!(
        (names(directory.path()).len(), index(directory.path())),
        (1, vec![run.entry])
    );

    fs::remove_dir_all(directory.path()).unwrap();
    fs::write(directory.path(), "in the way").unwrap();
    server
        .request("/a.php")
        .header(TRIGGER)
        .send()
        .assert_status(200);
    server.wait_for_log("Cannot write a profile");
    fs::remove_file(directory.path()).unwrap();
    let run = profile(&server, "/a.php");
    assert_eq!(index(directory.path()), [run.entry]);
}

#[test]
fn a_locked_index_delays_no_request_and_refuses_a_deletion() {
    let (directory, builder) = profiling(&[("a", "")]);
    let server = builder.start();
    let path = format!("runs/{}", profile(&server, "/a.php").id());
    // It holds the lock until its input ends.
    let mut holder = (Command::new(program("flock")).arg(directory.path()))
        .args(["sh", "-c", "echo; cat"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    holder
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    server
        .request("/a.php")
        .header(TRIGGER)
        .send()
        .assert_status(200);
    route(&server, &path)
        .method("DELETE")
        .send()
        .assert_status(503);
    holder.wait().unwrap();
    route(&server, &path)
        .method("DELETE")
        .send()
        .assert_status(204);
}
