//! What is stored, and for how long.

use super::*;

#[test]
fn a_marked_page_is_made_once_until_it_is_purged() {
    cached().in_every_mode(|server| {
        let first = server.get("/page.php?tags=a,b");
        let second = server.get("/page.php?tags=a,b");
        assert_eq!([outcome(&first), outcome(&second)], [STORED, HIT]);
        assert_eq!(first.text(), second.text());
        assert_ne!(first.header("x-request-id"), second.header("x-request-id"));
        assert!(second.header("age").is_some());
        for response in [first, second] {
            response.assert_header("cache-tag", None);
        }
        server.get("/page.php?tags=c");
        assert_eq!(server.get("/purge.php?tag%5B%5D=b").text(), "purged");
        assert_eq!(outcome(&server.get("/page.php?tags=a,b")), STORED);
        assert_eq!(outcome(&server.get("/page.php?tags=c")), HIT);
        server.get("/purge.php");
        assert_eq!(outcome(&server.get("/page.php?tags=c")), STORED);
    });
}
