//! Property hooks and lazy objects, which PHP has from 8.4 on.

use test_support::Endpoint;

use super::{assert_rows, pool, script};

const CLASSES: &str = "<?php class Report {
    public int $base = 2;
    public int $total { get { $base = $this->base; return run(static fn () => $base * 21); } }
}";

#[test]
fn closures_in_hooks_travel_and_lazy_objects_are_refused_untouched() {
    let main = script(
        "require_once 'classes.php';
        $class = new ReflectionClass(Report::class);
        $lazy = $class->newLazyGhost(fn () => print 'initialized');
        rows([
            [fn () => new Report()->total, 42],
            [fn () => run(fn () => new Report()->base), 2],
            [fn () => run(fn ($it) => 1, $lazy), 'AsyncException: Cannot pass *'],
            [fn () => new OxPHP\\Shared\\Map()->set('a', $lazy), '*Exception: *'],
            [fn () => $class->isUninitializedLazyObject($lazy), true],
        ]);",
    );
    for opcache in ["opcache.file_update_protection=0", "opcache.enable=0"] {
        let builder = pool().file("a.php", &*main).file("classes.php", CLASSES);
        for server in builder.ini(opcache).classic_and_resident() {
            assert_rows(&server.get("/a.php").text());
        }
    }
}
