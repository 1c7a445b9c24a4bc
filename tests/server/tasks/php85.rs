//! Closures in constant expressions, and the pipe operator, which PHP has from 8.5 on.

use test_support::Endpoint;

use super::{assert_rows, pool, script};

const CLASSES: &str = "<?php class Steps {
    const DOUBLE = static function (int $number) { return $number * 2; };
    static function with_default($step = static function () { return 'default'; }) { return run($step); }
}";

#[test]
fn pipes_travel_and_closures_in_constant_expressions_are_refused() {
    let main = script(
        "require_once 'classes.php';
        rows([
            [fn () => run(Steps::DOUBLE, 21), 'AsyncException: Cannot pass *constant expression*'],
            [fn () => run(fn () => (Steps::DOUBLE)(21)), 42],
            [fn () => Steps::with_default(), 'AsyncException: Cannot pass *constant expression*'],
            [fn () => run(fn () => 'abc' |> strtoupper(...) |> (fn ($it) => \"$it!\")), 'ABC!'],
        ]);",
    );
    for opcache in ["opcache.file_update_protection=0", "opcache.enable=0"] {
        let builder = pool().file("a.php", &*main).file("classes.php", CLASSES);
        for server in builder.ini(opcache).classic_and_resident() {
            assert_rows(&server.get("/a.php").text());
        }
    }
}
