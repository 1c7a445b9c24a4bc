//! A preset changes speed and nothing else, whatever the boot does.

mod laravel;
mod observations;
mod requests;
mod server_array;
mod symfony;

use test_support::assert_all;

use crate::twins::{AFTER_BOOT, Stand, Twins, Visit, get, post};

/// They differ in all that a script can see of a request.
fn visits() -> [Visit; 3] {
    let form = "application/x-www-form-urlencoded";
    [
        get("/?name=ann")
            .header("X-Tag: red")
            .header("Cookie: name=cy"),
        post("/shop?name=bob", form, "name=di").host("other.test"),
        Visit::upload("/", "ed", "a letter")
            .header("X-Tag: blue")
            .header("Authorization: Basic YW5uOnNlY3JldA=="),
    ]
}

/// Runs each boot of a small site. Its last line observes, or the one that ends in `// here`, and
/// the other text begins what `/__workers` says of that. If that is empty, nothing observes.
fn for_each_boot(twins: &Twins, rows: &[(&str, &str)], check: impl Fn()) {
    assert_all(rows, (), |&(boot, stopped_by)| {
        twins.install_boot(boot);
        let marked = boot.lines().find(|line| line.ends_with("// here"));
        let stand = match stopped_by {
            "" => AFTER_BOOT,
            _ => Stand::at(
                "/boot.php",
                marked.or(boot.lines().last()).unwrap(),
                stopped_by,
            ),
        };
        stand.check(&twins.ours);
        check();
    });
}

/// Each boot must lead to the answers that PHP-FPM gives.
fn compare_boots(twins: &Twins, rows: &[(&str, &str)]) {
    for_each_boot(twins, rows, || {
        for response in twins.resume(&visits()) {
            assert_ne!(response.status, 500, "the boot is broken");
        }
    });
}
