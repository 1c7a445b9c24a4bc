//! Visitors of every kind read the same pages at once, while a post is edited.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use test_support::{Connection, Endpoint, Load, WordPress};

use super::blog::{Blog, is_hit};

const PAGES: [&str; 3] = ["/hello-world/", "/locked/", "/"];
const EDITS: usize = 12;

#[test]
fn no_visitor_gets_anothers_page_or_an_old_one() {
    let blog = Blog::start();
    for action in ["protect", "add_reader", "edit"] {
        blog.act(action, 0);
    }
    let post = |target: &str, form: &[(&str, &str)]| {
        let referer = format!("Referer: {}", blog.server.url("/locked/"));
        let request = blog.server.request(target).header(&referer);
        WordPress::cookies_from(request.form(form))
    };
    let comment = [
        ("comment_post_ID", "1"),
        ("author", "MARK-commenter"),
        ("email", "reader@example.test"),
        ("comment", "Well said"),
        ("wp-comment-cookies-consent", "yes"),
    ];
    let login = [("log", "reader"), ("pwd", "sesame")];
    let password = [("post_password", "sesame")];
    let visitors = [
        (Some("MARK-user"), post("/wp-login.php", &login)),
        (
            Some("MARK-commenter"),
            post("/wp-comments-post.php", &comment),
        ),
        (
            Some("MARK-protected"),
            post("/wp-login.php?action=postpass", &password),
        ),
        (None, "Cookie: _ga=1".into()),
        (None, "Accept: */*".into()),
    ];

    let edition = AtomicUsize::new(0);
    let client = || {
        let mut connection = Connection::open(blog.server.addr());
        let (visitors, edition) = (&visitors, &edition);
        move |turn: usize| {
            let ((own, header), page) =
                (&visitors[turn % visitors.len()], PAGES[turn % PAGES.len()]);
            let oldest = edition.load(SeqCst);
            let answer = connection.visit(page, &[header]).assert_status(200);
            for mark in visitors.iter().flat_map(|it| it.0) {
                let is_shown = mark != "MARK-protected" || page != "/hello-world/";
                let is_due = *own == Some(mark) && is_shown;
                assert_eq!(
                    answer.text().contains(mark),
                    is_due,
                    "{mark} on {page} for {own:?}"
                );
            }
            if page != "/locked/" {
                let shown: usize = answer.between("Edition ", ".").parse().unwrap();
                assert!(
                    shown >= oldest,
                    "{page} shows edition {shown} after {oldest}"
                );
            }
            is_hit(&answer)
        }
    };
    let hits = Load::run(6, client, |load| {
        for number in 1..=EDITS {
            load.advance(45);
            blog.act("edit", number);
            edition.store(number, SeqCst);
        }
        load.advance(45);
    });
    let hits = hits.into_iter().filter(|&is_hit| is_hit).count();
    assert!(hits >= 3 * EDITS, "only {hits} hits");
}
