//! Files that change, and scripts whose names clash, in a process that outlives them.

use test_support::{Endpoint, ServerBuilder, wait_until};

use super::{count, pool, script};

const CHANGED: &str = "has changed since";

fn with_and_without_opcache() -> [ServerBuilder; 2] {
    let cached = (pool().ini("opcache.file_update_protection=0")).ini("opcache.revalidate_freq=0");
    [cached, pool().ini("opcache.enable=0")]
}

#[test]
fn a_file_that_changed_after_its_dispatcher_compiled_it_is_an_error() {
    let main = script(
        "$task = require __DIR__ . '/task.php';
        file_put_contents(__DIR__ . '/task.php', str_replace('old', 'new', file_get_contents(__DIR__ . '/task.php')));
        opcache_invalidate(__DIR__ . '/task.php', true);
        echo attempt(fn () => run($task));",
    );
    for task in [
        "<?php return fn () => 'old';",
        "<?php function word() { return 'old'; } return fn () => word();",
        "<?php class Word { public $is = 'old'; } return fn () => new Word();",
    ] {
        for builder in with_and_without_opcache() {
            let server = builder.file("a.php", &*main).file("task.php", task).start();
            (server.get("/a.php").assert_contains(CHANGED)).assert_contains("task.php");
        }
    }
}

#[test]
fn a_changed_class_fails_the_task_that_loads_it() {
    let main = script(
        "require 'src/Circle.php';
        file_put_contents('src/Circle.php', '<?php namespace App; class Circle { public $new; }');
        echo run(fn () => 'unaffected; '), attempt(fn () => run(fn () => new App\\Circle()));",
    );
    let server = (pool().ini("opcache.enable=0").file("a.php", main)).start();
    let answer = server.get("/a.php").assert_contains("unaffected; ");
    answer.assert_contains(&format!("Circle.php {CHANGED}"));
}

#[test]
fn an_edit_reaches_the_tasks_of_the_next_classic_request() {
    let main = script("require 'word.php'; echo run(fn () => word());");
    for builder in with_and_without_opcache() {
        let server = (builder.file("a.php", &*main))
            .file(
                "forget.php",
                "<?php opcache_invalidate(__DIR__ . '/word.php', true);",
            )
            .start();
        for word in ["first", "second", "third"] {
            let source = format!("<?php function word() {{ return '{word}'; }}");
            server.site().write("word.php", source);
            server.get("/forget.php");
            assert_eq!(server.get("/a.php").text(), word);
        }
        assert_eq!(
            (count(&server, "completed"), count(&server, "failed")),
            (3, 0)
        );
    }
}

#[test]
fn scripts_that_declare_the_same_names_each_get_their_own() {
    let function = "function name() { return 'WORD'; } echo run(fn () => name());";
    let early = "class Name { const IS = 'WORD'; } echo run(fn () => constant('Name::IS'));";
    let late = early.replace("class Name", "class Name implements Stringable");
    let late = late.replace("const IS", "function __toString() {} const IS");
    for builder in with_and_without_opcache() {
        let server = builder.start();
        for (index, code) in [function, function, early, &late, &late, early, early]
            .iter()
            .enumerate()
        {
            let (word, path) = (format!("word {index}"), format!("{index}.php"));
            server
                .site()
                .write(&path, script(&code.replace("WORD", &word)));
            assert_eq!(server.get(&format!("/{path}")).text(), word);
        }
    }
}

#[test]
fn async_processes_do_not_keep_opcache_from_restarting() {
    let look = "echo json_encode([
        run(fn () => opcache_get_status(false)['opcache_enabled']),
        opcache_get_status(false)['opcache_statistics']['manual_restarts'],
    ]);";
    let builder =
        (pool().file("look.php", script(look))).file("reset.php", "<?php opcache_reset();");
    for server in builder.classic_and_resident() {
        assert_eq!(server.get("/look.php").text(), "[true,0]");
        server.get("/reset.php").assert_status(200);
        wait_until("tasks to use the restarted cache", || {
            server.get("/look.php").assert_status(200).text() == "[true,1]"
        });
    }
}
