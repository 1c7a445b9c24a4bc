//! A decorator that is written where it cannot run is reported.

use test_support::{Endpoint, assert_table};

use super::{PRELUDE, running, site};

#[test]
fn a_trait_or_abstract_method_that_would_be_skipped_is_an_error() {
    let rows = [
        (
            "trait T { function a() {} private function b() {} } #[Note] class C { use T; }",
            "trait methods of C: a(), b()",
        ),
        (
            "trait T { function a() {} } $it = new #[Note] class { use T; };",
            "trait methods of class@anonymous: a()",
        ),
        (
            "interface I { #[Note] function a(); function b(); }",
            "abstract methods of I: a().",
        ),
        (
            "#[Note] interface I { function a(); }",
            "abstract methods of I: a()",
        ),
        (
            "abstract class C { #[Note] abstract function a(); }",
            "abstract methods of C: a()",
        ),
    ];
    let server = (site().ini("display_errors=1").ini("html_errors=0"))
        .ini("opcache.file_update_protection=0")
        .expect_error("cannot run")
        .start();
    let rows = rows.iter().enumerate().map(|row| (row, [true; 4]));
    assert_table(rows, |(index, (code, complaint))| {
        let site = server.site();
        site.write(&format!("{index}.inc"), format!("<?php {code}"));
        let load = format!("require '{index}.inc';");
        let orders = [format!("register(); {load}"), format!("{load} register();")];
        for (order, code) in orders.iter().enumerate() {
            let script = format!("<?php {PRELUDE} {code} echo 'went on';");
            site.write(&format!("{index}-{order}.php"), script);
        }
        [0, 1, 0, 1].map(|order| {
            let text = server.get(&format!("/{index}-{order}.php")).text();
            text.contains(&format!("Note cannot run for {complaint}")) && !text.contains("went on")
        })
    });
}

#[test]
fn a_resident_process_does_not_go_on_with_such_a_class() {
    let declared = "trait T { function a() {} } #[Note] class C { use T; }";
    let server = (running(declared, "(new C())->a();").worker_for_scripts(""))
        .expect_error("cannot run")
        .start();
    for _ in 0..2 {
        server.get("/a.php").assert_status(500);
    }
}

#[test]
fn inherited_public_methods_that_are_left_out_get_one_warning() {
    let declared = "class P { function a() {} protected function b() {} function c() {} }
        #[Note] class C extends P { function c() {} }";
    let server = running(
        declared,
        "(new C())->c(); echo Seen::take(); error_log($_GET['n']);",
    )
    .start();
    for request in ["first-request", "last-request"] {
        assert_eq!(server.get(&format!("/a.php?n={request}")).text(), "n( n)");
    }
    server.wait_for_log("last-request");
    let warning = "Note cannot run for inherited methods of C: a().";
    assert_eq!(server.wait_for_log(warning).level, "WARN");
    assert_eq!(server.log().count(warning), 1);
}
